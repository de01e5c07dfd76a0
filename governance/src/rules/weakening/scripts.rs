//! The edits that make the script behind a step pass whatever the code does.
//!
//! No rule can tell in general whether an edited script checks less, so other edits are only pointed out for review.

use super::Weakening;
use crate::repo::store::Snapshot;
use crate::rules::{Change, Parent};
use crate::text::pattern;

enum Script<'a> {
    Shell(&'a str),
    Make(&'a str),
    Npm(&'a str),
}

pub fn find(change: &Change<'_, '_>, parent: &Parent<'_>) -> Vec<Weakening> {
    let mut found = Vec::new();
    for step in &parent.records.policy.steps {
        for script in scripts(&step.run).filter(|script| parent.edits.iter().any(|edit| edit.path == script.path())) {
            let Some((old, new)) = script.commands(parent.files).zip(script.commands(change.files)) else { continue };
            if !checks_nothing(&old) && (checks_nothing(&new) || ignored_failures(&new, &old) > 0) {
                let text = format!("let step {} pass whatever a command in {} finds", step.name, script.path());
                found.push(Weakening::new(script.path(), &step.name, text).since_format_2());
            }
        }
    }
    found
}

/// The scripts that a line of `sh` runs.
fn scripts(line: &str) -> impl Iterator<Item = Script<'_>> {
    line.split(['&', ';', '|', '\n']).filter_map(|command| {
        let words: Vec<&str> =
            command.split_whitespace().filter(|word| !word.starts_with('-') && !word.contains('=')).collect();
        match words[..] {
            ["sh" | "bash", path, ..] => Some(Script::Shell(path.trim_start_matches("./"))),
            ["make", target, ..] => Some(Script::Make(target)),
            ["npm" | "yarn" | "pnpm", "run", name, ..] | ["npm" | "yarn" | "pnpm", name, ..] => Some(Script::Npm(name)),
            [path, ..] if path.contains('/') => Some(Script::Shell(path.trim_start_matches("./"))),
            _ => None,
        }
    })
}

impl Script<'_> {
    fn path(&self) -> &str {
        match self {
            Self::Shell(path) => path,
            Self::Make(_) => "Makefile",
            Self::Npm(_) => "package.json",
        }
    }

    /// Its commands, without comments. The prerequisites of a make target count as commands.
    fn commands(&self, files: Snapshot<'_>) -> Option<Vec<String>> {
        let file = files.text(self.path())?;
        let text = match self {
            Self::Shell(_) => file,
            Self::Npm(name) => {
                serde_json::from_str::<serde_json::Value>(&file).ok()?["scripts"][name].as_str()?.to_owned()
            }
            Self::Make(target) => {
                let file = format!("\n{file}");
                let (_, rule) = file.split_once(&format!("\n{target}:"))?;
                let lines = rule.lines().enumerate().take_while(|(index, line)| *index == 0 || line.starts_with('\t'));
                crate::text::list_with(lines.map(|(_, line)| line), "\n")
            }
        };
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let commands = lines.flat_map(|line| line.split(';')).map(|command| command.trim().trim_start_matches('@'));
        Some(commands.filter(|command| !command.is_empty()).map(str::to_owned).collect())
    }
}

/// Whether the script ends before it runs any command that depends on the code.
fn checks_nothing(commands: &[String]) -> bool {
    let mut reached = commands.iter().take_while(|command| !pattern!(r"^exit( +[0-9]+)?$").is_match(command));
    reached.all(|command| pattern!(r"^(true|false|:|set .*|(echo|printf)\b[^|&$`]*)$").is_match(command))
}

/// How many of the old commands are still there, but with their failure ignored.
fn ignored_failures(new: &[String], old: &[String]) -> usize {
    let ignoring = pattern!(r"^-(.*)$|^(.*?) *\|\| *(?:true|:|exit 0)$");
    let inner = new.iter().filter(|command| !old.contains(command)).filter_map(|command| ignoring.captures(command));
    inner
        .filter(|found| found.iter().skip(1).flatten().any(|command| old.iter().any(|own| own == command.as_str())))
        .count()
}
