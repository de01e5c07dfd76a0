//! `init`: a policy that fits the repository, and empty ledgers.

mod steps;
mod team;

use crate::code::Code;
use crate::output::Report;
use crate::records::logs::{SEALS_FILE, SEALS_HEADER, appended};
use crate::records::policy::{POLICY_FILE, Policy};
use crate::records::scalars::Register;
use crate::repo::location::Location;
use crate::repo::writer::Writer;
use crate::text::{list, read};
use anyhow::{Context, Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Init {
    /// The person who may decide
    #[arg(long, value_name = "NAME", requires = "key", value_parser = super::stated)]
    principal: Option<String>,
    /// The principal's OpenSSH public key
    #[arg(long, value_name = "FILE.pub", requires = "principal")]
    key: Option<PathBuf>,
    /// Accept rulings that nobody has signed. Any worker can then approve its own requests
    #[arg(long, conflicts_with = "principal")]
    unsigned_rulings: bool,
    /// Also install a commit-msg hook that checks trailers
    #[arg(long)]
    hook: bool,
    #[command(flatten)]
    team: team::TeamFiles,
}

impl Init {
    pub fn run(self, program: &str) -> Result<Report> {
        let location = Location::around(&std::env::current_dir()?, true)?;
        let (root, writer) = (&location.root, Writer::lock(&location)?);
        let mut findings = Vec::new();
        let text = self.policy_text(root, &mut findings)?;
        let policy = Policy::parse(&text)?;
        let paths = &policy.paths;
        // Entries from two branches then merge side by side, and the gate reports a number that both took.
        let merged = Register::ALL.map(Register::file_name).into_iter().chain([SEALS_FILE]);
        let mut files = vec![
            (POLICY_FILE.to_owned(), text),
            (paths.ledger(SEALS_FILE), SEALS_HEADER.into()),
            (paths.ledger(".gitattributes"), merged.map(|name| format!("{name} merge=union\n")).collect()),
        ];
        files.extend(Register::ALL.map(|register| (paths.ledger(register.file_name()), register.template())));
        files.retain(|(path, _)| !root.join(path).exists());
        let mut written: Vec<String> = files.iter().map(|(path, _)| path.clone()).collect();
        if self.hook {
            written.push(super::hook::install(&location, program)?.display().to_string());
        }
        for folder in [&paths.ledger("escalations"), &paths.work_packages, &paths.goldens] {
            fs::create_dir_all(root.join(folder)).with_context(|| format!("cannot create {folder}"))?;
        }
        writer.write(files.into_iter().map(|(path, text)| (path, Some(text))).collect())?;
        written.extend(self.team.write(&location, paths)?);
        if policy.principals.is_empty() && !policy.accepts_unsigned() {
            let help =
                "best before you commit the policy, the principal runs:\nplumb principal add NAME --key FILE.pub";
            findings.push(
                Finding::note(Code::Setup, "no principal is listed, so nothing can be approved yet", help)
                    .in_file(POLICY_FILE),
            );
        }
        let scope = match &*location.prefix {
            "" => String::new(),
            folder => format!("The project is {folder}; the rest of the repository is not judged.\n"),
        };
        let text = match written.is_empty() {
            true => format!("{scope}Everything is in place already."),
            false => format!(
                "{scope}Wrote {}.\nThe rules apply to the commits after the one that adds the policy. Check with:",
                list(&written)
            ),
        };
        let next = (!written.is_empty()).then(|| "gate".into());
        Ok(Report::new(text, json!({ "written": written, "folder": location.prefix })).then(next).with(findings))
    }

    /// The policy that is there, or a new one.
    fn policy_text(&self, root: &Path, findings: &mut Vec<Finding>) -> Result<String> {
        let Ok(text) = read(&root.join(POLICY_FILE)) else {
            let template =
                include_str!("policy_template.toml").replace("{unsigned}", &self.unsigned_rulings.to_string());
            let text = template.replace("{steps}", &steps::steps(root, findings));
            let Some((name, key)) = self.principal.clone().zip(self.key.as_ref()) else { return Ok(text) };
            return appended(&text, "", "principal", &[super::principal::read(name, key)?]);
        };
        ensure!(
            self.principal.is_none() && !self.unsigned_rulings,
            "there is a policy already: edit it, or use `principal add`"
        );
        if Policy::parse(&text)?.steps.is_empty() {
            let found = steps::steps(root, findings);
            let warning = Finding::warning(Code::Setup, "the policy has no step", format!("add this to it:{found}"));
            findings.extend((!found.is_empty()).then(|| warning.in_file(POLICY_FILE)));
        }
        Ok(text)
    }
}
