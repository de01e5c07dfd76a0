//! `plumb.toml`: the steps, people, limits and sources that a repository has bound itself to.

mod parse;

use super::scalars::{RowId, keywords};
use crate::text::{below, list_with, pattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

pub const POLICY_FILE: &str = "plumb.toml";
pub const MANIFEST_FILE: &str = "plumb-manifest.json";
pub const RECEIPT_FILE: &str = "plumb-receipt.json";
pub const REPORT_FILE: &str = "plumb-report.html";
pub const DEFAULT_TIER: &str = "default";
pub const GPU_TIER: &str = "gpu";

/// The policy of a repository that `plumb` governs: `plumb.toml`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// 2 enforces every rule. Under 1, the rules that format 2 added give notes instead of errors.
    #[schemars(with = "u32", range(min = 1, max = 2))]
    pub format: PolicyFormat,
    /// While no principal is listed, accept resolutions and decisions that nobody has signed.
    pub unsigned_rulings: bool,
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

/// Selects the rules, so that commits made under the earlier ones keep their verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub enum PolicyFormat {
    #[default]
    One = 1,
    Two = 2,
}

impl From<PolicyFormat> for u32 {
    fn from(format: PolicyFormat) -> u32 {
        format as u32
    }
}

impl TryFrom<u32> for PolicyFormat {
    type Error = String;
    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1 => Ok(Self::One),
            2 => Ok(Self::Two),
            _ => Err(format!("this plumb reads policies of format 1 and 2, not {version}: upgrade it")),
        }
    }
}

/// The folders of the records, relative to the policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

/// What a commit has to say, and what it may hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Commits {
    /// The trailers that are required, of WP, Provenance, Assumptions and Gate.
    #[schemars(with = "Vec<String>")]
    pub trailers: Vec<Trailer>,
    /// Require a subject of the form `type(scope): summary`.
    pub conventional: bool,
    /// Require `Signed-off-by`.
    pub sign_off: bool,
    /// Allow each work package only one commit that changes code.
    pub one_per_wp: bool,
    /// Forbid a reseal in a commit with code, unless it was resolved `--with-code`.
    pub separate_reseals: bool,
    /// Authors whose messages are not checked, if they change only manifests, lock files and `bot_paths`.
    pub bots: Vec<String>,
    /// Other files that bots may change: a file, a folder or a pattern with `*`.
    pub bot_paths: Vec<String>,
}

impl Default for Commits {
    fn default() -> Self {
        Self {
            trailers: Trailer::ALL.into(),
            conventional: true,
            sign_off: false,
            one_per_wp: false,
            separate_reseals: false,
            bots: Vec::new(),
            bot_paths: Vec::new(),
        }
    }
}

/// How far a worker may go without the principal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The budget of each work package (trigger 5).
    pub gpu_hours: f64,
    /// How many attempts to fix a red gate may fail (trigger 1).
    pub iterations: u32,
    /// Seconds after which a step is stopped.
    pub step_timeout_s: u32,
    /// Seconds after which a producer is stopped.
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

/// How producers are run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

/// A command that the gate runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub name: String,
    /// A line of `sh`, run in the policy's folder.
    #[serde(alias = "command")]
    pub run: String,
    #[serde(default = "default_tier")]
    pub tier: String,
    /// The JUnit report that it writes, if it does not write to `$PLUMB_JUNIT`.
    pub junit: Option<String>,
    /// Replaces `step_timeout_s` for this step.
    pub timeout_s: Option<u32>,
    /// The only tracked files that its result depends on: files, folders or patterns with `*`. By default, all.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// Run it in every gate, also if nothing has changed since it passed.
    #[serde(default)]
    pub always: bool,
}

fn default_tier() -> String {
    DEFAULT_TIER.into()
}

/// A person who may decide.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Principal {
    pub name: String,
    /// The line in an OpenSSH `.pub` file.
    pub key: String,
}

impl Principal {
    /// `SHA256:…`, as `ssh-keygen -l` prints it, or `None` if the key is not valid.
    pub fn fingerprint(&self) -> Option<String> {
        Some(ssh_key::PublicKey::from_openssh(&self.key).ok()?.fingerprint(ssh_key::HashAlg::Sha256).to_string())
    }

    /// The key without its comment.
    pub fn new(name: String, key: &str) -> Self {
        Self { name, key: list_with(key.split_whitespace().take(2), " ") }
    }
}

/// A source that nobody may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Denial {
    /// This host or a subdomain, and everything under this path.
    pub url: Option<String>,
    /// A package's name, or a pattern with `*`.
    pub package: Option<String>,
    #[serde(default)]
    pub reason: String,
}

/// Files that may name denylisted addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exemption {
    /// A file, a folder or a pattern with `*`.
    pub path: String,
    /// The decision that allows it, such as D1.
    #[schemars(with = "String")]
    pub decision: RowId,
}

/// Whether `path` is the file, lies in the folder, or fits the pattern with `*`.
pub fn covers(pattern: &str, path: &str) -> bool {
    let pattern = pattern.trim_start_matches("./");
    below(path, pattern.trim_end_matches('/')).is_some() || wildcard_match(pattern, path)
}

/// Whether `text` fits `pattern`, in which `*` stands for anything.
pub fn wildcard_match(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let rest = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| middle.split('*').try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

impl Policy {
    /// Whether a ruling needs no signature while no principal is listed.
    pub fn accepts_unsigned(&self) -> bool {
        self.unsigned_rulings || self.format == PolicyFormat::One
    }

    /// The default and accelerator tiers, and any other that a step names.
    pub fn tiers(&self) -> BTreeSet<&str> {
        self.steps.iter().map(|step| &*step.tier).chain([DEFAULT_TIER, GPU_TIER]).collect()
    }

    /// The files and folders that a receipt does not cover.
    pub fn outside_content(&self) -> Vec<&str> {
        let reports = self.steps.iter().filter_map(|step| step.junit.as_deref());
        reports
            .chain([&*self.paths.ledgers, &*self.paths.work_packages, MANIFEST_FILE, RECEIPT_FILE, REPORT_FILE])
            .collect()
    }

    /// Whether a receipt covers the file.
    pub fn is_content(&self, path: &str) -> bool {
        !self.outside_content().iter().any(|outside| path == *outside || below(path, outside).is_some())
    }
}

/// Whether a relative path names something in the working tree.
pub fn stays_inside(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | ".." | ".git") && !part.contains(['\\', '\0']))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/schemas/plumb.json");
        let schema = crate::text::pretty_json(&schemars::schema_for!(super::Policy));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(path, &schema).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == schema, "run this test again with UPDATE_SCHEMAS=1");
    }
}
