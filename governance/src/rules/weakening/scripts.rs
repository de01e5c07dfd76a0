//! The edits that make the script behind a step pass whatever the code does.
//!
//! No rule can tell in general whether an edited script checks less, so other edits are only pointed out for review.

use super::Weakening;
use crate::repo::store::{Edit, Snapshot};
use crate::rules::{Change, Parent};
use crate::text::{file_name, list_with, pattern};

#[derive(PartialEq)]
enum Script {
    Shell(String),
    /// A target. An empty name stands for the first one.
    Make(String),
    Npm(String),
}

pub fn find(change: &Change<'_, '_>, parent: &Parent<'_>) -> Vec<Weakening> {
    let mut found = Vec::new();
    for step in &parent.records.policy.steps {
        if !parent.edits.iter().any(|edit| may_be_script(edit, &step.run)) {
            continue;
        }
        for script in reached(&step.run, parent.files) {
            if parent.edits.iter().all(|edit| edit.path != script.path()) {
                continue;
            }
            let Some((old, new)) = script.commands(parent.files).zip(script.commands(change.files)) else { continue };
            let hides_failures = ignored_failures(&new, &old) > 0 || goes_on_after_failures(&new, &old);
            if !checks_nothing(&old) && (checks_nothing(&new) || hides_failures) {
                let text = format!("let step {} pass whatever a command in {} finds", step.name, script.path());
                found.push(Weakening::new(script.path(), &step.name, text).since_format_2());
            }
        }
    }
    found
}

/// Whether a line of `sh` runs the edited file as a script, itself or through other scripts.
pub fn is_run_by(line: &str, edit: &Edit, files: Snapshot<'_>) -> bool {
    may_be_script(edit, line) && reached(line, files).iter().any(|script| script.path() == edit.path)
}

/// Spares most commits the reading of any script.
fn may_be_script(edit: &Edit, line: &str) -> bool {
    let is_named_so = pattern!(r"^([^.]*|.*\.(ba)?sh|package\.json)$").is_match(file_name(&edit.path));
    edit.old.is_some() && (is_named_so || line.contains(&edit.path))
}

/// The scripts that a line of `sh` runs, and all that those run in turn.
fn reached(line: &str, files: Snapshot<'_>) -> Vec<Script> {
    let (mut found, mut waiting) = (Vec::new(), scripts(line));
    while let Some(script) = waiting.pop() {
        if found.contains(&script) {
            continue;
        }
        if let Some(text) = script.text(files) {
            waiting.extend(split(&text).iter().flat_map(|command| scripts(command)));
            if matches!(script, Script::Make(_)) {
                let prerequisites = text.split(['\n', ';', '#']).next().unwrap_or_default();
                waiting.extend(prerequisites.split_whitespace().map(|target| Script::Make(target.into())));
            }
        }
        found.push(script);
    }
    found
}

/// The scripts that a line of `sh` names.
fn scripts(line: &str) -> Vec<Script> {
    let mut found = Vec::new();
    for command in line.split(['&', ';', '|', '\n']) {
        let words = command.split_whitespace().filter(|word| !word.starts_with('-') && !word.contains('='));
        let words: Vec<&str> = words
            .map(|word| word.trim_matches(['"', '\'']))
            .skip_while(|word| ["if", "then", "else", "do", "exec", "env", "time"].contains(word))
            .collect();
        let shell = |path: &str| Script::Shell(path.trim_start_matches("./").into());
        match words[..] {
            ["sh" | "bash" | "." | "source", path, ..] => found.push(shell(path)),
            ["make" | "$(MAKE)"] => found.push(Script::Make(String::new())),
            ["make" | "$(MAKE)", ..] => found.extend(words[1..].iter().map(|target| Script::Make((*target).into()))),
            ["npm" | "yarn" | "pnpm", "run", name, ..] | ["npm" | "yarn" | "pnpm", name, ..] => {
                found.push(Script::Npm(name.into()));
            }
            [path, ..] if path.contains('/') => found.push(shell(path)),
            _ => {}
        }
    }
    found
}

impl Script {
    fn path(&self) -> &str {
        match self {
            Self::Shell(path) => path,
            Self::Make(_) => "Makefile",
            Self::Npm(_) => "package.json",
        }
    }

    /// Its text. That of a make target starts with the prerequisites.
    fn text(&self, files: Snapshot<'_>) -> Option<String> {
        let file = files.text(self.path())?;
        match self {
            Self::Shell(_) => Some(file),
            Self::Npm(name) => {
                Some(serde_json::from_str::<serde_json::Value>(&file).ok()?["scripts"][name].as_str()?.to_owned())
            }
            Self::Make(target) => {
                let first = || pattern!(r"(?m)^([A-Za-z0-9_][A-Za-z0-9_./-]*):([^=]|$)").captures(&file);
                let target = if target.is_empty() { first()?[1].to_owned() } else { target.clone() };
                let file = format!("\n{file}");
                let (_, rule) = file.split_once(&format!("\n{target}:"))?;
                let lines = rule.lines().enumerate().take_while(|(index, line)| *index == 0 || line.starts_with('\t'));
                Some(list_with(lines.map(|(_, line)| line), "\n"))
            }
        }
    }

    /// Its commands. The prerequisites of a make target count as one, and `#!/bin/sh -e` as `set -e`.
    fn commands(&self, files: Snapshot<'_>) -> Option<Vec<String>> {
        let text = self.text(files)?;
        let options = pattern!(r"^#!.*sh +(-[a-z]+)").captures(&text).map(|found| format!("set {}", &found[1]));
        Some(options.into_iter().chain(split(&text)).collect())
    }
}

/// The commands of a script, without comments.
fn split(text: &str) -> Vec<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let commands = lines.flat_map(|line| line.split(';')).map(|command| command.trim().trim_start_matches('@'));
    commands.filter(|command| !command.is_empty()).map(str::to_owned).collect()
}

/// Whether a shell option that passes failures on is no longer set, where that makes a difference.
fn goes_on_after_failures(new: &[String], old: &[String]) -> bool {
    let has = |commands: &[String], [on, off]: [&regex::Regex; 2]| {
        let count = |option: &regex::Regex| commands.iter().filter(|command| option.is_match(command)).count();
        count(on) > count(off)
    };
    let errexit: [&regex::Regex; 2] =
        [pattern!(r"^set .*(-[a-z]*e|-o +errexit)"), pattern!(r"^set .*(\+[a-z]*e|\+o +errexit)")];
    let pipefail: [&regex::Regex; 2] = [pattern!(r"^set .*-[a-z]*o +pipefail"), pattern!(r"^set .*\+o +pipefail")];
    let others: Vec<&String> = new.iter().filter(|command| !command.starts_with("set ")).collect();
    let has_pipe = others.iter().any(|command| command.replace("||", "").contains('|'));
    (others.len() > 1 && has(old, errexit) && !has(new, errexit))
        || (has_pipe && has(old, pipefail) && !has(new, pipefail))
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
