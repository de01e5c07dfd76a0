//! An escalation: a question for the principal, the exact change that it asks for, and the answer.

use super::document::Document;
use super::golden::{Metrics, Terms};
use super::imported::Imported;
use super::markdown::{DECISION, FOLLOW_UPS, SYMPTOM, inline};
use super::scalars::{Date, EntryId, Format, RowId, WpId, keywords, stored_as_text};
use super::uid::Uid;
use super::work_package::WorkPackage;
use crate::text::{digest, json, list, list_with, pattern, short};
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::{fmt, ops::Deref, str::FromStr};

keywords! {
    /// Why an entry was opened.
    Trigger {
        Iterations = "1",
        Denylist = "2",
        Conflict = "3",
        Sealed = "4",
        Budget = "5",
        Policy = "policy",
        Other = "other",
    }
}

keywords! {
    /// Where an entry stands.
    Status { Pending = "pending", Resolved = "resolved", Withdrawn = "withdrawn" }
}

/// The option that grants an entry's request.
pub const GRANT: u32 = 1;
/// The option of a trigger-4 entry that removes the goldens instead.
pub const REMOVE: u32 = 2;
/// The option of a trigger-4 entry that turns single values into a band.
pub const AS_BAND: u32 = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Front {
    #[serde(default)]
    pub format: Format,
    pub title: String,
    pub date: Date,
    pub wp: Option<WpId>,
    /// The identity of that work package, if it has one. It decides where the number is in doubt.
    pub wp_uid: Option<Uid>,
    /// The number that the work package had when the entry was written, if it was renumbered since.
    pub wp_formerly: Option<WpId>,
    pub trigger: Trigger,
    pub status: Status,
    pub uid: Option<Uid>,
    /// The id under which the entry was written, if it had to be renumbered.
    pub formerly: Option<EntryId>,
    /// Why it was withdrawn.
    pub reason: Option<String>,
    pub imported: Option<Imported>,
    #[serde(default, skip_serializing_if = "Request::is_empty")]
    pub request: Request,
    pub resolution: Option<Resolution>,
}

impl Front {
    /// A pending entry that asks for nothing yet.
    pub fn new(title: String, trigger: Trigger) -> Self {
        Self {
            format: Format,
            title,
            date: Date::today(),
            wp: None,
            wp_uid: None,
            wp_formerly: None,
            trigger,
            status: Status::Pending,
            uid: Some(Uid::new()),
            formerly: None,
            reason: None,
            imported: None,
            request: Request::default(),
            resolution: None,
        }
    }
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resolution {
    pub option: u32,
    pub by: String,
    pub date: Date,
    pub note: Option<String>,
    /// The reseal may share a commit with code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub with_code: bool,
    /// The root commit of the repository that it was given in.
    pub repository: Option<String>,
    /// An SSH signature of the entry's statement, in base64.
    pub signature: Option<String>,
}

#[derive(Debug)]
pub struct Escalation {
    document: Document<EntryId, Front>,
    fingerprint: OnceCell<Option<String>>,
}

impl Deref for Escalation {
    type Target = Document<EntryId, Front>;
    fn deref(&self) -> &Self::Target {
        &self.document
    }
}

impl From<Document<EntryId, Front>> for Escalation {
    fn from(document: Document<EntryId, Front>) -> Self {
        Self { document, fingerprint: OnceCell::new() }
    }
}

impl Escalation {
    /// Whether it had been resolved in the ledger that it came from.
    pub fn was_imported_as_resolved(&self) -> bool {
        self.front.imported.as_ref().is_some_and(|imported| imported.answered)
    }

    /// The id that signatures and seals know the entry by.
    pub fn written_as(&self) -> EntryId {
        self.front.formerly.unwrap_or(self.id)
    }

    pub fn concerns(&self, wp: &WorkPackage) -> bool {
        match self.front.wp_uid {
            Some(uid) => wp.front.uid == Some(uid),
            None => self.front.wp == Some(wp.id),
        }
    }

    /// The goldens that it is about: those of its request or, if it was imported, those whose path its text gives.
    pub fn named_goldens(&self, records: &super::Records) -> Vec<String> {
        if self.front.imported.is_none() || !self.front.request.goldens.is_empty() {
            return self.front.request.goldens.iter().map(|change| change.name.clone()).collect();
        }
        let text = self.body().replace('\\', "");
        let mut names = Vec::new();
        for path in pattern!(r"[\w./+-]+\.json\b").find_iter(&text).map(|path| format!("/{}", path.as_str())) {
            let stem = path.trim_end_matches(".json");
            // `goldens/gpu/fit.json` is gpu/fit and not fit. A bare `fit.json` may be either.
            let exact =
                records.goldens.keys().filter(|name| stem.ends_with(&format!("/{name}"))).max_by_key(|name| name.len());
            let by_end = || records.goldens.keys().filter(|name| name.ends_with(stem)).min_by_key(|name| name.len());
            names.extend(exact.or_else(by_end).filter(|name| !names.contains(*name)).cloned());
        }
        names
    }

    /// Whether both are versions of one entry.
    pub fn is_version_of(&self, other: &Self) -> bool {
        let key = |entry: &Self| (entry.written_as(), entry.front.uid, entry.front.date, entry.front.title.clone());
        key(self) == key(other)
    }

    /// The number and text of each option under "Decision requested".
    pub fn options(&self) -> Vec<(u32, String)> {
        let text = self.outline().section(DECISION).map_or("", |section| &section.text);
        let items = pattern!(r"(?m)^[ \t]*\(?([0-9]{1,4})[.)][ \t]+(.*)$").captures_iter(text);
        items.filter_map(|item| Some((item[1].parse().ok()?, item[2].trim_end().to_owned()))).collect()
    }

    /// Exactly what a principal signs.
    pub fn statement(&self, resolution: &Resolution) -> String {
        let mut statement = serde_json::json!({
            "format": Format,
            "entry": self.written_as(),
            "title": self.front.title,
            "wp": self.front.wp_formerly.or(self.front.wp),
            "trigger": self.front.trigger,
            "request": self.front.request,
            // With no request, the question is in the prose alone.
            "symptom": self.front.request.is_empty().then(|| self.outline().words(SYMPTOM).join(" ")),
            "options": self.outline().words(DECISION).join(" "),
            "resolution": Resolution { signature: None, ..resolution.clone() },
        });
        // Left out where absent, so that entries without them keep their signatures.
        for (key, uid) in [("uid", self.front.uid), ("wp_uid", self.front.wp_uid)] {
            if let Some(uid) = uid {
                statement[key] = serde_json::json!(uid);
            }
        }
        json(&statement)
    }

    /// Identifies the resolution together with all that it answers, if the entry claims to be resolved.
    pub fn fingerprint(&self) -> Option<&str> {
        let compute = || {
            let resolution = self.front.resolution.as_ref().filter(|_| self.front.status == Status::Resolved)?;
            Some(digest(self.statement(resolution) + resolution.signature.as_deref().unwrap_or("")))
        };
        self.fingerprint.get_or_init(compute).as_deref()
    }

    /// The text of the Resolution section. It is made from the signed fields, so it cannot say anything else.
    pub fn resolution_text(&self, resolution: &Resolution) -> String {
        let Resolution { option, by, date, note, signature, .. } = resolution;
        let effect = match &self.front.request.effects(*option)[..] {
            _ if self.front.request.grants().is_empty() => String::new(),
            [] => " Nothing is granted.".into(),
            effects => format!(" Granted: {}.", list_with(effects, "; ")),
        };
        let signed = if signature.is_some() { "signed" } else { "unsigned" };
        inline(&format!("Option {option}, by {by} on {date} ({signed}).{effect} {}", note.as_deref().unwrap_or("")))
    }

    /// The text of each dated amendment.
    pub fn amendments(&self) -> Vec<&str> {
        let Some(section) = self.outline().section(FOLLOW_UPS) else { return Vec::new() };
        let dated = pattern!(r"(?im)^.{0,8}(?:amend|correct)[a-z]*.{0,6}[0-9]{4}-[0-9]{2}-[0-9]{2}");
        let starts: Vec<_> = dated.find_iter(&section.text).collect();
        let ends = starts.iter().skip(1).map(|next| next.start()).chain([section.text.len()]);
        starts.iter().zip(ends).map(|(label, end)| &section.text[label.end()..end]).collect()
    }
}
