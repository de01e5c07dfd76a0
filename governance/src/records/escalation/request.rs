//! What an escalation asks for, and what each of its options would allow.

use crate::records::golden::{Metrics, Terms};
use crate::records::scalars::{RowId, stored_as_text};
use crate::text::{list, short};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// The option that grants an entry's request.
pub const GRANT: u32 = 1;
/// The option of a trigger-4 entry that removes the goldens instead.
pub const REMOVE: u32 = 2;
/// The option of a trigger-4 entry that turns single values into a band.
pub const AS_BAND: u32 = 4;

/// What an entry asks for, in a form that the rules can compare with later changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// Trigger 1: the revisions that were tried.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<RowId>,
    /// Trigger 2: the denylisted sources.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// Trigger 3: the two passages that conflict.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passages: Vec<String>,
    /// Trigger 5: the hours to add to the budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_hours: Option<f64>,
    /// Trigger 5: the budget that they are added to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weakenings: Vec<String>,
    /// Permission to work on a `principal` work package.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub authorize: bool,
    /// The version that the waivers of release findings apply to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waive: Vec<Waiver>,
    /// What the waivers are about, in a form that survives a rebase or a renumbering.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub identities: Vec<String>,
    /// Trigger 4, in an imported entry whose options are its own: the one that reseals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reseal_option: Option<u32>,
    /// Trigger 4.
    #[serde(rename = "golden", skip_serializing_if = "Vec::is_empty")]
    pub goldens: Vec<GoldenChange>,
    /// Trigger 4: the same goldens, as the option of a band would leave them.
    #[serde(rename = "as_band", skip_serializing_if = "Vec::is_empty")]
    pub as_bands: Vec<GoldenChange>,
}

impl Request {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The standard option that has the same effect as this entry's `option`, if any has.
    fn standard(&self, option: u32) -> Option<u32> {
        self.reseal_option.map_or(Some(option), |reseal| (reseal == option).then_some(GRANT))
    }

    /// Whether an option removes the goldens.
    pub fn removes(&self, option: u32) -> bool {
        self.standard(option) == Some(REMOVE)
    }

    /// The goldens that an option changes or removes.
    pub fn changes(&self, option: u32) -> &[GoldenChange] {
        match self.standard(option) {
            Some(GRANT | REMOVE) => &self.goldens,
            Some(AS_BAND) => &self.as_bands,
            _ => &[],
        }
    }

    /// What an option would allow, in words.
    pub fn effects(&self, option: u32) -> Vec<String> {
        match (self.standard(option), self.changes(option)) {
            (Some(GRANT), _) => self.grants(),
            (Some(REMOVE), changes @ [_, ..]) => {
                vec![format!("remove {}", list(changes.iter().map(|change| &change.name)))]
            }
            (_, changes) => changes.iter().map(|change| format!("reseal {change}")).collect(),
        }
    }

    /// What option 1 would allow, in words.
    pub fn grants(&self) -> Vec<String> {
        let waivers = self.waive.iter().map(|waiver| match &self.release {
            Some(version) => format!("waive {waiver} for release {version}"),
            None => format!("waive {} on commit {}", waiver.code, short(&waiver.subject)),
        });
        let goldens = self.goldens.iter().map(|change| format!("reseal {change}"));
        (self.weakenings.iter().cloned().chain(waivers).chain(goldens))
            .chain(self.gpu_hours.map(|hours| format!("add {hours} GPU-hours to the budget")))
            .chain(self.authorize.then(|| "let this principal work package go ahead".to_owned()))
            .collect()
    }
}

/// `CODE@SUBJECT`: one finding on one commit, or about one thing in a release.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Waiver {
    pub code: String,
    pub subject: String,
}

impl fmt::Display for Waiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.code, self.subject)
    }
}

impl FromStr for Waiver {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let (code, subject) =
            text.split_once('@').ok_or_else(|| format!("`{text}` is not of the form CODE@SUBJECT"))?;
        Ok(Self { code: code.into(), subject: subject.into() })
    }
}
stored_as_text!(Waiver);

/// The change asked for in one golden.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GoldenChange {
    pub name: String,
    pub old_digest: String,
    pub new_digest: String,
    /// The digest of the file's last seal. A live copy has none.
    pub previous_seal: Option<String>,
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub old: Metrics,
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub new: Metrics,
    #[serde(default, skip_serializing_if = "Terms::is_empty")]
    pub terms: Terms,
}

impl fmt::Display for GoldenChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moves = self.new.iter().map(|(metric, new)| match self.old.get(metric) {
            Some(old) => format!("{metric} {old} -> {new}"),
            None => format!("{metric} {new}"),
        });
        let changes: Vec<_> = moves.chain(self.terms.describe()).collect();
        write!(f, "{} ({})", self.name, if changes.is_empty() { "unchanged".into() } else { list(changes) })
    }
}
