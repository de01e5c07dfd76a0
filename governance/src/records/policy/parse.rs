//! Reads a policy, and refuses one whose values make no sense.

use super::{POLICY_FILE, Paths, Policy, PolicyFormat, Principal, stays_inside};
use crate::records::address::Address;
use crate::records::document::{malformed, parse_toml};
use crate::records::scalars::Register;
use crate::text::{below, line_of, pattern};
use plumbline_findings::Finding;
use std::collections::BTreeSet;

impl Policy {
    pub fn parse(text: &str) -> Result<Self, Finding> {
        let mut policy: Self = parse_toml(POLICY_FILE, text, 0..text.len())?;
        policy.validate().map_err(|(near, message)| malformed(message).at(POLICY_FILE, line_of(text, &near)))?;
        Ok(policy)
    }

    /// Normalises the values. An error holds the text at fault, and what is wrong with it.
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
            *principal = Principal::new(principal.name.clone(), &principal.key);
            let is_valid = match self.format {
                // Format 1 checked only the shape, and a policy that was valid has to stay so.
                PolicyFormat::One => {
                    pattern!(r"^(ssh|ecdsa|sk)-[a-z0-9@.-]+ AAAA[A-Za-z0-9+/=]+$").is_match(&principal.key)
                }
                PolicyFormat::Two => principal.fingerprint().is_some(),
            };
            if !is_valid {
                return fault(&principal.name, "needs as `key` the line in an OpenSSH .pub file");
            }
        }
        self.principals.sort();
        for denial in &self.denylist {
            if denial.url.is_none() && denial.package.is_none() {
                return fault("[[deny", "rows need a `url` or a `package`");
            }
            if let Some(url) = denial.url.as_ref().filter(|url| Address::parse(url).is_none()) {
                return fault(url, "is not an address such as example.org/owner");
            }
        }
        match self.exemptions.iter().find(|exemption| exemption.decision.register != Register::Decisions) {
            Some(exemption) => fault(&exemption.path, "needs the id of a decision, such as D1"),
            None => Ok(()),
        }
    }
}
