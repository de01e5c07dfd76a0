//! The two ledgers that only grow: seals and metered runs.

use super::band::Band;
use super::document::to_toml;
use super::golden::Metrics;
use super::scalars::{Date, EntryId, Format, WpId};
use super::uid::Uid;
use super::work_package::WorkPackage;
use crate::text::{digest, json};
use serde::{Deserialize, Serialize};

pub const SEALS_FILE: &str = "seals.toml";
/// Each run has a file here, so that runs on two branches never conflict.
pub const RUNS_FOLDER: &str = "runs";
/// Version 0.1 wrote all runs to this file, which is still read.
pub const RUNS_FILE: &str = "runs.toml";
pub const SEALS_HEADER: &str = "# Every seal and reseal of a golden. Entries are only ever appended.\nformat = 1\n";
const RUN_HEADER: &str = "# A metered run, at its start and at its end.\nformat = 1\n";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Seals {
    #[serde(rename = "format")]
    _format: Format,
    #[serde(rename = "seal")]
    pub entries: Vec<Seal>,
    #[serde(skip)]
    pub text: String,
}

/// One step in the life of a sealed golden: a first seal has no `from`, and a removal has no `to`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seal {
    pub golden: String,
    pub date: Date,
    pub from: Option<String>,
    pub to: Option<String>,
    pub escalation: Option<EntryId>,
    pub approver: Option<String>,
    pub signed: Option<bool>,
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub old: Metrics,
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub new: Metrics,
    /// The band that this step wrote. With no escalation, it is the first for its environment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub band: Option<Band>,
}

impl Seal {
    pub fn first(golden: &super::golden::Golden) -> Self {
        Self {
            golden: golden.name.clone(),
            date: Date::today(),
            from: None,
            to: Some(golden.digest()),
            escalation: None,
            approver: None,
            signed: None,
            old: Metrics::new(),
            new: golden.spec.values.clone(),
            band: golden.spec.bands.first().cloned(),
        }
    }

    /// Whether it claims to be the first seal of a band, in a golden that was sealed before.
    pub fn adds_band(&self) -> bool {
        self.from.is_some() && self.to.is_some() && self.escalation.is_none() && self.band.is_some()
    }

    pub fn digest(&self) -> String {
        digest(json(self))
    }
}

impl Seals {
    pub fn of<'a>(&'a self, golden: &'a str) -> impl DoubleEndedIterator<Item = &'a Seal> {
        self.entries.iter().filter(move |seal| seal.golden == golden)
    }

    /// The digest that a golden must have now, if it must exist.
    pub fn current<'a>(&'a self, golden: &'a str) -> Option<&'a str> {
        self.of(golden).next_back()?.to.as_deref()
    }

    pub fn line(&self, index: usize) -> usize {
        let header = self.text.match_indices("[[seal]]").nth(index);
        crate::text::line_at(&self.text, header.map_or(0, |(offset, _)| offset))
    }

    pub fn with(&self, seals: &[Seal]) -> anyhow::Result<String> {
        let old = if self.text.trim().is_empty() { SEALS_HEADER } else { &self.text };
        // Git's union merge shares the lines that two branches have in common, which would mix up their entries.
        // A comment that is unique to this write, on every line, keeps the entries whole.
        let mark = Uid::new().to_string();
        let new = appended("", "", "seal", seals)?;
        let lines = new
            .lines()
            .filter(|line| !line.is_empty())
            .map(|line| format!("{}{line} # {}\n", if line == "[[seal]]" { "\n" } else { "" }, &mark[..6]));
        Ok(format!("{}\n{}", old.trim_end(), lines.collect::<String>()))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runs {
    #[serde(rename = "format")]
    _format: Format,
    #[serde(rename = "run")]
    pub entries: Vec<Run>,
    #[serde(skip)]
    pub text: String,
}

/// A run is written twice under one `started`: first with its estimate, then with what it `used` as well.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    pub wp: WpId,
    pub wp_uid: Option<Uid>,
    pub started: String,
    pub command: String,
    pub devices: u32,
    pub estimate: Hours,
    pub used: Option<Hours>,
}

impl Run {
    /// A run that names no identity is charged under both numbers of a renumbered work package.
    pub fn is_for(&self, wp: &WorkPackage) -> bool {
        match self.wp_uid {
            Some(uid) => wp.front.uid == Some(uid),
            None => self.wp == wp.id || (wp.front.uid.is_none() && self.wp == wp.written_as()),
        }
    }

    /// Its file, below the folder of ledgers.
    pub fn file(&self) -> String {
        format!("{RUNS_FOLDER}/{}.toml", self.started.replace([':', '.'], "-"))
    }
}

/// GPU-hours: finite and not negative.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Hours(pub f64);

impl TryFrom<f64> for Hours {
    type Error = String;
    fn try_from(hours: f64) -> Result<Self, String> {
        (hours.is_finite() && hours >= 0.0).then_some(Self(hours)).ok_or(format!("{hours} is not a number of hours"))
    }
}

impl std::str::FromStr for Hours {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<f64>().map_err(|error| error.to_string())?.try_into()
    }
}

impl Runs {
    pub fn with(&self, run: &Run) -> anyhow::Result<String> {
        appended(&self.text, RUN_HEADER, "run", std::slice::from_ref(run))
    }
}

/// A TOML file with more entries in one array of tables, and its own text untouched.
pub fn appended(text: &str, header: &str, table: &str, entries: &[impl Serialize]) -> anyhow::Result<String> {
    let entries = to_toml(&std::collections::BTreeMap::from([(table, entries)]))?;
    Ok(format!("{}\n\n{entries}", if text.trim().is_empty() { header } else { text }.trim_end()))
}
