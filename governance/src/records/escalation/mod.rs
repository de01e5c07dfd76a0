//! An escalation: a question for the principal, the exact change that it asks for, and the answer.

mod request;

pub use request::{AS_BAND, GRANT, GoldenChange, Request, Waiver};

use super::document::Document;
use super::imported::Imported;
use super::markdown::{DECISION, FOLLOW_UPS, SYMPTOM, inline};
use super::scalars::{Date, EntryId, Format, WpId, keywords};
use super::uid::Uid;
use super::work_package::WorkPackage;
use crate::text::{digest, json, list_with, pattern};
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::ops::Deref;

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
