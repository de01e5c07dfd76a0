//! Whether a test of some name exists in a tree, in whatever language.

use crate::records::Records;
use crate::repo::store::Snapshot;
use crate::text::{file_name, list_with, pattern};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

/// Remembers where each test was last found, since a search of the whole tree for every commit would be slow.
#[derive(Default)]
pub struct Finder(RefCell<HashMap<String, String>>);

impl Finder {
    /// Whether `name` is a file, a golden, a step, or a test that some source file defines. `likely` is searched first.
    pub fn exists(&self, name: &str, records: &Records, files: Snapshot<'_>, likely: &[&str]) -> bool {
        whole_text(name, records, files, false).is_some() || self.file_of(name, records, files, likely).is_some()
    }

    /// The source file that defines a test.
    fn file_of(&self, name: &str, records: &Records, files: Snapshot<'_>, likely: &[&str]) -> Option<String> {
        let (plain, test) = (without_parameters(name), last_part(name));
        let defined_in = |path: &str| files.text(path).is_some_and(|text| definition(&text, test).is_some());
        if let Some((file, _)) = plain.split_once("::").filter(|(file, _)| file.contains(['/', '.'])) {
            return defined_in(file).then(|| file.to_owned());
        }
        let is_source = |path: &&str| {
            records.policy.is_content(path)
                && !pattern!(r"(?i)\.(md|rst|txt|json|lock|toml|ya?ml|csv|png|jpe?g)$").is_match(path)
        };
        // In `test_net.py`, what follows the dot is no test's name.
        if test.is_empty() || pattern!(r"\.(py|rs|js|ts|go|sh|json|md)$").is_match(plain) {
            return None;
        }
        let remembered = self.0.borrow().get(test).cloned();
        let mut likely = remembered.as_deref().into_iter().chain(likely.iter().copied()).filter(is_source);
        let found = likely.find(|path| defined_in(path)).map(str::to_owned).or_else(|| {
            let mut all = files.files();
            all.retain(|(path, _)| is_source(&&**path));
            all.sort_by_key(|(path, _)| !path.contains("test"));
            let defines = |blob| files.store.text(blob).is_some_and(|text| definition(&text, test).is_some());
            all.into_iter().find(|(_, blob)| defines(*blob)).map(|(path, _)| path)
        })?;
        self.0.borrow_mut().insert(test.to_owned(), found.clone());
        Some(found)
    }
}

fn without_parameters(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}

/// The name of the test itself, without its file, module or class.
fn last_part(name: &str) -> &str {
    let plain = without_parameters(name);
    let dotted = || plain.rsplit_once('.').filter(|_| !plain.contains(['/', ' ']));
    plain.rsplit_once("::").or_else(dotted).map_or(plain, |(_, test)| test)
}

/// If `name` is a step, a golden, a file or a folder: its text, or an empty one unless it is `wanted`.
fn whole_text(name: &str, records: &Records, files: Snapshot<'_>, wanted: bool) -> Option<String> {
    let path = name.trim_start_matches("./");
    if !name.trim_matches('/').is_empty() && files.has(path) {
        return Some(wanted.then(|| files.text(path)).flatten().unwrap_or_default());
    }
    let step = records.policy.steps.iter().find(|step| step.name == name).map(|step| step.run.clone());
    step.or_else(|| records.all_goldens().find(|golden| golden.answers_to(name)).map(|golden| golden.text.clone()))
}

/// The records and the files of one tree.
pub type Tree<'a> = (&'a Records, Snapshot<'a>);

/// The share of words that a test has to keep to count as the same test under a new name.
const KEPT_SHARE: f64 = 0.6;

/// Whether the test `old` has become `new`: there was no `new` before, and its text is much like that of `old`.
pub fn is_renamed(old: &str, before: Tree<'_>, new: &str, after: Tree<'_>) -> bool {
    let is_moved = last_part(old) == last_part(new) && old != new;
    // A move may have landed before the work package follows it.
    let Some(was) = source(old, before).or_else(|| source(new, before).filter(|_| is_moved)) else { return false };
    let Some(is) = source(new, after) else { return false };
    let is_new_name = source(new, before).is_none();
    let words = |text: &str, name: &str| -> HashSet<String> {
        let all = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        all.filter(|word| !word.is_empty() && *word != last_part(name)).map(str::to_owned).collect()
    };
    let (was, is) = (words(&was, old), words(&is, new));
    (is_moved || is_new_name) && was.intersection(&is).count() as f64 >= KEPT_SHARE * was.len() as f64
}

/// The text of a test: its definition, or the file that has its name.
fn source(name: &str, (records, files): Tree<'_>) -> Option<String> {
    if let Some(text) = whole_text(name, records, files, true) {
        return Some(text);
    }
    if let Some(text) = Finder::default().file_of(name, records, files, &[]).and_then(|path| files.text(&path)) {
        let mut lines = text[definition(&text, last_part(name))?..].lines();
        let indent = |line: &str| line.len() - line.trim_start().len();
        let first = lines.next()?;
        let body = lines.take_while(|line| line.trim().is_empty() || indent(line) > indent(first));
        return Some(list_with([first].into_iter().chain(body), "\n"));
    }
    let is_named = |path: &str| file_name(path) == name || file_name(path).split('.').next() == Some(name);
    let (_, blob) = files.files().into_iter().find(|(path, _)| is_named(path))?;
    files.store.text(blob)
}

/// The start of the line that defines a test. There its name follows a keyword, stands alone in quotes, or begins a
/// shell function or make target.
fn definition(text: &str, name: &str) -> Option<usize> {
    text.match_indices(name).find_map(|(at, _)| {
        let (before, after) = (&text[text[..at].rfind('\n').map_or(0, |end| end + 1)..at], &text[at + name.len()..]);
        let keyword =
            pattern!(r"(?-u:\b)(?:fn|def|func|function|class|mod|void|sub) +$|TEST[A-Z_]*\([A-Za-z0-9_]+, *$");
        let quoted = before.ends_with(['"', '\'', '`']) && after.trim_start_matches('\\').starts_with(['"', '\'', '`']);
        let commented = ["#", "//"].iter().any(|mark| before.trim_start().starts_with(mark))
            && !before.trim_start().starts_with("#[");
        let whole = !after.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        let is_target = before.is_empty() && (after.starts_with("()") || after.starts_with(':'));
        (whole && !commented && (quoted || keyword.is_match(before) || is_target)).then_some(at - before.len())
    })
}
