//! Whether a test of some name exists in a tree, in whatever language.

use crate::records::Records;
use crate::repo::store::Snapshot;
use crate::text::pattern;
use std::cell::RefCell;
use std::collections::HashMap;

/// Remembers where each test was last found, since a search of the whole tree for every commit would be slow.
#[derive(Default)]
pub struct Finder(RefCell<HashMap<String, String>>);

impl Finder {
    /// Whether `name` is a file, a golden, a step, or a test that some source file defines. `likely` is searched first.
    pub fn exists(&self, name: &str, records: &Records, files: Snapshot<'_>, likely: &[&str]) -> bool {
        let is_path = !name.trim_matches('/').is_empty() && files.has(name.trim_start_matches("./"));
        if is_path
            || records.policy.steps.iter().any(|step| step.name == name)
            || records.all_goldens().any(|golden| golden.answers_to(name))
        {
            return true;
        }
        let plain = name.split('[').next().unwrap_or(name);
        let (scope, test) = plain
            .rsplit_once("::")
            .or(plain.rsplit_once('.').filter(|_| !plain.contains(['/', ' '])))
            .unwrap_or(("", plain));
        let defined_in = |path: &str| files.text(path).is_some_and(|text| defines(&text, test));
        if let Some(file) = scope.split("::").next().filter(|file| plain.contains("::") && file.contains(['/', '.'])) {
            return defined_in(file);
        }
        let is_source = |path: &&str| {
            records.policy.is_content(path)
                && !pattern!(r"(?i)\.(md|rst|txt|json|lock|toml|ya?ml|csv|png|jpe?g)$").is_match(path)
        };
        // In `test_net.py`, what follows the dot is no test's name.
        if test.is_empty() || pattern!(r"\.(py|rs|js|ts|go|sh|json|md)$").is_match(plain) {
            return false;
        }
        let remembered = self.0.borrow().get(test).cloned();
        let found = remembered
            .as_deref()
            .into_iter()
            .chain(likely.iter().copied())
            .filter(is_source)
            .find(|path| defined_in(path))
            .map(str::to_owned);
        let found = found.or_else(|| {
            let mut all = files.files();
            all.retain(|(path, _)| is_source(&&**path));
            all.sort_by_key(|(path, _)| !path.contains("test"));
            all.into_iter()
                .find(|(_, blob)| files.store.text(*blob).is_some_and(|text| defines(&text, test)))
                .map(|(path, _)| path)
        });
        found.map(|path| self.0.borrow_mut().insert(test.to_owned(), path)).is_some()
    }
}

/// A definition is the name after a defining keyword, alone in quotes, or heading a shell function or make target.
fn defines(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        let (before, after) = (&text[text[..at].rfind('\n').map_or(0, |end| end + 1)..at], &text[at + name.len()..]);
        let keyword =
            pattern!(r"(?-u:\b)(?:fn|def|func|function|class|mod|void|sub) +$|TEST[A-Z_]*\([A-Za-z0-9_]+, *$");
        let quoted = before.ends_with(['"', '\'', '`']) && after.trim_start_matches('\\').starts_with(['"', '\'', '`']);
        let commented = ["#", "//"].iter().any(|mark| before.trim_start().starts_with(mark))
            && !before.trim_start().starts_with("#[");
        let whole = !after.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        whole
            && !commented
            && (quoted
                || keyword.is_match(before)
                || (before.is_empty() && (after.starts_with("()") || after.starts_with(':'))))
    })
}
