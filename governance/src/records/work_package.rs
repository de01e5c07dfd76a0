//! A work package: one unit of work, its state, and the receipts that closed it.

use super::document::Document;
use super::imported::Imported;
use super::markdown::{DONE, SCOPE, inline, literal};
use super::policy::{DEFAULT_TIER, Policy};
use super::scalars::{Date, Format, RowId, WpId, keywords};
use super::uid::{Link, Uid};
use crate::text::{digest, json, short};
use serde::{Deserialize, Serialize};

pub const PRINCIPAL_TAG: &str = "principal";

pub type WorkPackage = Document<WpId, Front>;

keywords! {
    /// Where a work package stands.
    Status {
        Planned = "planned",
        Open = "open",
        Blocked = "blocked",
        Deferred = "deferred",
        Dropped = "dropped",
        Unverified = "unverified",
        Done = "done",
    }
}

impl Status {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Unverified)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Front {
    #[serde(default)]
    pub format: Format,
    pub title: String,
    pub status: Status,
    /// Absent in a file that was written by hand, or by version 0.1.
    pub uid: Option<Uid>,
    /// The number under which it was written, if it had to be renumbered.
    pub formerly: Option<WpId>,
    #[serde(default, alias = "deps")]
    pub dependencies: Vec<WpId>,
    /// The identity of each dependency that has one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub tests: Vec<String>,
    /// The sources, assumptions and decisions that the work rests on.
    #[serde(default)]
    pub cites: Vec<RowId>,
    /// Why work began before its dependencies were finished.
    pub started_early: Option<String>,
    /// Why it is blocked, deferred, dropped or open again.
    pub reason: Option<String>,
    /// The tiers that have yet to run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owes: Vec<String>,
    pub imported: Option<Imported>,
    #[serde(default, rename = "receipt", skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<Receipt>,
}

/// The record that one tier was green on one content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub tier: String,
    pub content: String,
    pub date: Date,
    /// Those of the work package's named tests that passed.
    #[serde(default)]
    pub tests: Vec<String>,
    /// The revisions of its assumptions that were in force.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<RowId>,
    /// Ties the receipt to its work package, so that it stays valid when a squash or rebase changes the content.
    pub checksum: Option<String>,
}

impl Receipt {
    /// The checksum that `wp close` gives this receipt in `wp`.
    pub fn checksum_in(&self, wp: &WorkPackage) -> String {
        short(&digest(json(&(wp.identity(), &self.tier, &self.content, self.date)))).to_owned()
    }

    /// Whether both record the same run. Their tests may have been renamed since.
    pub fn is_same_run(&self, other: &Self) -> bool {
        (&self.tier, &self.content, self.tests.len()) == (&other.tier, &other.content, other.tests.len())
    }
}

impl WorkPackage {
    /// The number under which it was first written.
    pub fn written_as(&self) -> WpId {
        self.front.formerly.unwrap_or(self.id)
    }

    /// A key that renumbering does not change.
    pub fn identity(&self) -> String {
        self.front.uid.map_or_else(|| self.written_as().to_string(), |uid| uid.to_string())
    }

    /// How a signed request names it: readable, and never the name of another work package.
    pub fn label(&self) -> String {
        let uid = self.front.uid.map(|uid| format!(" ({uid})")).unwrap_or_default();
        format!("{}{uid}", self.written_as())
    }

    /// The identity that a dependency had when it was added, if that is known.
    pub fn link_to(&self, dependency: WpId) -> Option<Uid> {
        self.front.links.iter().find(|link| link.id == dependency).map(|link| link.uid)
    }
}

impl Front {
    pub fn new(title: String, status: Status) -> Self {
        let (dependencies, tags, tests, cites, started_early, reason, owes, imported, receipts) = Default::default();
        Self {
            format: Format,
            title,
            status,
            uid: Some(Uid::new()),
            formerly: None,
            dependencies,
            links: Vec::new(),
            tags,
            tests,
            cites,
            started_early,
            reason,
            owes,
            imported,
            receipts,
        }
    }

    /// Whether it is a placeholder, which a later import may replace with the real work package.
    pub fn is_stub(&self) -> bool {
        let is_bare = self.dependencies.is_empty() && self.tags.is_empty() && self.tests.is_empty();
        self.imported.as_ref().is_some_and(|imported| imported.stub) && self.status == Status::Deferred && is_bare
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own.trim().eq_ignore_ascii_case(tag))
    }

    /// The default tier, and each tier that a tag names.
    pub fn required_tiers<'a>(&self, policy: &'a Policy) -> Vec<&'a str> {
        policy.tiers().into_iter().filter(|tier| *tier == DEFAULT_TIER || self.has_tag(tier)).collect()
    }
}

/// The body of a new work package. What is not given is left as a prompt, which counts as unfilled.
pub fn template(title: &str, scope: Option<&str>, done: Option<&str>) -> String {
    let scope = scope.map_or("<!-- What changes, and what is left out. -->".into(), inline);
    let done = done.map_or("<!-- What anyone can check once the work is finished. -->".into(), inline);
    format!("# {}\n\n## {SCOPE}\n\n{scope}\n\n## {DONE}\n\n{done}\n", literal(title))
}
