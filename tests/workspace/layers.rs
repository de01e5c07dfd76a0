//! The trainer's modules stand in the order in which `lib.rs` declares them, and each may use only those before it.
//! With one order for all modules there can be no circle.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// The unit tests' helpers. They are compiled only for tests, so any module may use them.
const TESTING: &str = "testing";

struct Layers {
    order: Vec<String>,
    /// The module that each public name comes from.
    exports: HashMap<String, String>,
}

fn identifier(text: &str) -> &str {
    let text = text.trim_start();
    &text[..text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len())]
}

/// The first name of each path at the start of `text`, which is one path or a list in braces.
fn first_names(text: &str) -> Vec<&str> {
    if !text.starts_with('{') {
        return vec![identifier(text)];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (offset, letter) in text.char_indices() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        if depth == 0 {
            break;
        }
        if depth == 1 && matches!(letter, '{' | ',') {
            names.push(identifier(&text[offset + 1..]));
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

fn without_comments(source: &str) -> String {
    source.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

impl Layers {
    fn of(lib: &str) -> Self {
        let (mut order, mut exports) = (Vec::new(), HashMap::new());
        for statement in without_comments(lib).split(';').map(str::trim) {
            if let Some(module) = statement.strip_prefix("pub mod ") {
                exports.insert(module.to_owned(), module.to_owned());
                order.push(module.to_owned());
            } else if let Some(module) = statement.strip_prefix("mod ") {
                order.push(module.to_owned());
            } else if let Some((module, names)) =
                statement.strip_prefix("pub use ").and_then(|path| path.rsplit_once("::"))
            {
                exports.extend(
                    first_names(names).into_iter().map(|name| (name.to_owned(), identifier(module).to_owned())),
                );
            }
        }
        Self { order, exports }
    }

    /// What the file at `path`, relative to `src`, uses and must not.
    fn violations(&self, path: &str, source: &str) -> Vec<String> {
        let position = |module: &str| self.order.iter().position(|known| known == module);
        let (own, source) = (identifier(path), without_comments(source));
        let own_position = position(own).unwrap_or_else(|| panic!("lib.rs does not declare `{own}`"));
        // Enough `super`s reach the crate's root too.
        let depth = path.trim_end_matches("/mod.rs").split('/').count();
        let mut found = Vec::new();
        for root in ["crate::".to_owned(), "super::".repeat(depth)] {
            for name in source.split(&root).skip(1).flat_map(first_names).filter(|&name| name != TESTING) {
                let module = self.exports.get(name).map_or(name, String::as_str);
                if position(module).is_some_and(|position| position > own_position) {
                    found.push(format!("{path} uses `{name}`, but `{module}` is a lower layer"));
                } else if own == "cli" && module != own && position(name).is_some() && !self.exports.contains_key(name)
                {
                    found.push(format!("{path} uses `{name}`, which is private"));
                }
            }
        }
        found
    }
}

#[test]
fn no_import_of_the_trainer_runs_against_the_order() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../trainer/src");
    let layers = Layers::of(&fs::read_to_string(sources.join("lib.rs")).unwrap());
    let expected = "config runtime graph model data loss tasks optim checkpoint infer train report fit diagnose cli";
    assert!(layers.order.join(" ").ends_with(expected), "{:?}", layers.order);

    let (mut files, mut violations) = (0, Vec::new());
    for entry in walkdir::WalkDir::new(&sources).into_iter().map(Result::unwrap) {
        let path = entry.path().strip_prefix(&sources).unwrap().to_str().unwrap();
        if path.ends_with(".rs") && !["lib", "main", TESTING].contains(&identifier(path)) {
            files += 1;
            violations.extend(layers.violations(path, &fs::read_to_string(entry.path()).unwrap()));
        }
    }
    assert!(files > layers.order.len());
    assert_eq!(violations, [""; 0]);
}

#[test]
fn each_way_of_writing_a_wrong_import_is_found() {
    let layers = Layers::of("mod low;\nmod high;\nmod cli;\npub use high::{Fit, Other};\npub use low::Config;");
    for (path, source, wrong) in [
        ("low.rs", "use crate::high::Thing;", 1),
        ("low.rs", "fn f() { crate::high::run() }", 1),
        ("low.rs", "use crate::{Config, low::{a, high}, Fit};", 1),
        ("low/a.rs", "use super::super::high::Thing;", 1),
        ("low/mod.rs", "use super::high::Thing;", 1),
        ("cli/a.rs", "use crate::low::Hidden;", 1),
        ("cli/a.rs", "use crate::{Config, Fit};", 0),
        ("high.rs", "use crate::low::Hidden;\n/// See [`crate::cli`].", 0),
    ] {
        assert_eq!(layers.violations(path, source).len(), wrong, "{path}: {source}");
    }
}
