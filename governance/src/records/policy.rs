//! `plumb.toml`: the steps, people, limits and sources that a repository has bound itself to.

use super::document::{malformed, parse_toml};
use super::scalars::{Format, Register, RowId, keywords};
use crate::text::{below, line_of, list_with, pattern};
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

pub const POLICY_FILE: &str = "plumb.toml";
pub const MANIFEST_FILE: &str = "plumb-manifest.json";
pub const RECEIPT_FILE: &str = "plumb-receipt.json";
pub const REPORT_FILE: &str = "plumb-report.html";
pub const DEFAULT_TIER: &str = "default";
pub const GPU_TIER: &str = "gpu";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub format: Format,
    pub paths: Paths,
    pub commits: Commits,
    pub limits: Limits,
    pub producers: Producers,
    #[serde(rename = "step", alias = "steps")]
    pub steps: Vec<Step>,
    #[serde(rename = "principal", alias = "principals")]
    pub principals: Vec<Principal>,
    #[serde(rename = "deny", alias = "denylist")]
    pub denylist: Vec<Denial>,
    #[serde(rename = "exempt")]
    pub exemptions: Vec<Exemption>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Paths {
    pub work_packages: String,
    pub ledgers: String,
    pub goldens: String,
}

impl Default for Paths {
    fn default() -> Self {
        Self { work_packages: "work_packages".into(), ledgers: "ledgers".into(), goldens: "goldens".into() }
    }
}

impl Paths {
    pub fn ledger(&self, name: &str) -> String {
        format!("{}/{name}", self.ledgers)
    }

    pub fn golden(&self, name: &str) -> String {
        format!("{}/{name}.json", self.goldens)
    }
}

keywords! {
    /// A commit trailer that the policy can require.
    Trailer { Wp = "wp", Provenance = "provenance", Assumptions = "assumptions", Gate = "gate" }
}

impl Trailer {
    pub const ALL: [Self; 4] = [Self::Wp, Self::Provenance, Self::Assumptions, Self::Gate];

    pub fn key(self) -> &'static str {
        ["WP", "Provenance", "Assumptions", "Gate"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Commits {
    pub trailers: Vec<Trailer>,
    pub conventional: bool,
    pub sign_off: bool,
    pub one_per_wp: bool,
    pub separate_reseals: bool,
}

impl Default for Commits {
    fn default() -> Self {
        let trailers = Trailer::ALL.into();
        Self { trailers, conventional: true, sign_off: false, one_per_wp: false, separate_reseals: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub gpu_hours: f64,
    pub iterations: u32,
    pub step_timeout_s: u32,
    pub producer_timeout_s: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { gpu_hours: 4.0, iterations: 2, step_timeout_s: 3600, producer_timeout_s: 600 }
    }
}

impl Limits {
    pub fn by_name(&self) -> [(&'static str, f64); 4] {
        [
            ("gpu_hours", self.gpu_hours),
            ("iterations", self.iterations.into()),
            ("step_timeout_s", self.step_timeout_s.into()),
            ("producer_timeout_s", self.producer_timeout_s.into()),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Producers {
    /// The line of `sh` for a producer of the form `module:function`.
    pub template: String,
}

impl Default for Producers {
    fn default() -> Self {
        Self { template: "python3 -c 'import json, {module} as m; print(json.dumps(m.{function}()))'".into() }
    }
}

impl Producers {
    /// The line of `sh` that a golden's producer stands for. Only plain names go into the template.
    pub fn command(&self, producer: &str) -> String {
        match pattern!(r"^([A-Za-z_][A-Za-z0-9_.]*):([A-Za-z_][A-Za-z0-9_.]*)$").captures(producer) {
            Some(names) => self.template.replace("{module}", &names[1]).replace("{function}", &names[2]),
            None => producer.to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub name: String,
    #[serde(alias = "command")]
    pub run: String,
    #[serde(default = "default_tier")]
    pub tier: String,
    pub junit: Option<String>,
    pub timeout_s: Option<u32>,
}

fn default_tier() -> String {
    DEFAULT_TIER.into()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Principal {
    pub name: String,
    /// An OpenSSH public key. Reading drops its comment.
    pub key: String,
}

/// The type and body of an OpenSSH public key.
pub fn public_key(text: &str) -> Option<String> {
    let key = list_with(text.split_whitespace().take(2), " ");
    pattern!(r"^(ssh|ecdsa|sk)-[a-z0-9@.-]+ AAAA[A-Za-z0-9+/=]+$").is_match(&key).then_some(key)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Denial {
    pub url: Option<String>,
    pub package: Option<String>,
    #[serde(default)]
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exemption {
    pub path: String,
    pub decision: RowId,
}

impl Exemption {
    pub fn covers(&self, path: &str) -> bool {
        below(path, self.path.trim_end_matches('/')).is_some() || wildcard_match(&self.path, path)
    }
}

/// Whether `text` fits `pattern`, in which `*` stands for anything.
pub fn wildcard_match(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let rest = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| middle.split('*').try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

impl Policy {
    pub fn parse(text: &str) -> Result<Self, Finding> {
        let mut policy: Self = parse_toml(POLICY_FILE, text, 0..text.len())?;
        policy.validate().map_err(|(near, message)| malformed(message).at(POLICY_FILE, line_of(text, &near)))?;
        Ok(policy)
    }

    /// Puts values in their one spelling. An error is the text at fault and what is wrong with it.
    fn validate(&mut self) -> Result<(), (String, String)> {
        let fault = |near: &str, message: &str| Err((near.to_owned(), format!("`{near}` {message}")));
        let Paths { work_packages, ledgers, goldens } = &mut self.paths;
        let mut folders: Vec<String> = Vec::new();
        for folder in [work_packages, ledgers, goldens] {
            *folder = folder.trim_start_matches("./").trim_end_matches('/').to_owned();
            let nested = |other: &String| other == folder || below(other, folder).or(below(folder, other)).is_some();
            if !stays_inside(folder) || folders.iter().any(nested) {
                return fault(folder, "must be a folder in the repository, apart from the other two");
            }
            folders.push(folder.clone());
        }
        for (name, limit) in self.limits.by_name() {
            if !limit.is_finite() || limit < 0.0 || (limit == 0.0 && name != "gpu_hours") {
                return fault(name, "must be a finite, positive number");
            }
        }
        if !["{module}", "{function}"].iter().all(|slot| self.producers.template.contains(slot)) {
            return fault("template", "must hold {module} and {function}");
        }
        let mut names = BTreeSet::new();
        for step in &mut self.steps {
            step.tier = step.tier.to_lowercase();
            if step.run.trim().is_empty() || !names.insert((step.tier.clone(), step.name.clone())) {
                return fault(&step.name, "needs a command, and a name that no other step of its tier has");
            }
            if let Some(junit) = step.junit.as_ref().filter(|path| !stays_inside(path) || !path.ends_with(".xml")) {
                return fault(junit, "must be the path of an .xml file in the repository");
            }
        }
        for principal in &mut self.principals {
            match public_key(&principal.key) {
                Some(key) => principal.key = key,
                None => return fault(&principal.name, "needs as `key` the line in an OpenSSH .pub file"),
            }
        }
        self.principals.sort();
        for denial in &self.denylist {
            if denial.url.is_none() && denial.package.is_none() {
                return fault("[[deny", "rows need a `url` or a `package`");
            }
            if let Some(url) = denial.url.as_ref().filter(|url| super::address::Address::parse(url).is_none()) {
                return fault(url, "is not an address such as example.org/owner");
            }
        }
        match self.exemptions.iter().find(|exemption| exemption.decision.register != Register::Decisions) {
            Some(exemption) => fault(&exemption.path, "needs the id of a decision, such as D1"),
            None => Ok(()),
        }
    }

    /// The default and accelerator tiers, and any other that a step names.
    pub fn tiers(&self) -> BTreeSet<&str> {
        self.steps.iter().map(|step| &*step.tier).chain([DEFAULT_TIER, GPU_TIER]).collect()
    }

    /// The files and folders that a receipt does not vouch for.
    pub fn outside_content(&self) -> Vec<&str> {
        let reports = self.steps.iter().filter_map(|step| step.junit.as_deref());
        reports
            .chain([&*self.paths.ledgers, &*self.paths.work_packages, MANIFEST_FILE, RECEIPT_FILE, REPORT_FILE])
            .collect()
    }

    /// Whether a receipt vouches for the file.
    pub fn is_content(&self, path: &str) -> bool {
        !self.outside_content().iter().any(|outside| path == *outside || below(path, outside).is_some())
    }
}

/// Whether a relative path names something in the working tree.
pub fn stays_inside(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | ".." | ".git") && !part.contains(['\\', '\0']))
}
