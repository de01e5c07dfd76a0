//! Which tests a step ran, from JUnit XML or from `test NAME ... ok` lines.

use crate::records::tier_run::Outcome;
use crate::text::pattern;
use std::collections::BTreeMap;

pub type Tests = BTreeMap<String, Outcome>;

/// Of two results under one name, the worse stands.
pub fn merge(tests: &mut Tests, more: impl IntoIterator<Item = (String, Outcome)>) {
    for (name, outcome) in more {
        tests.entry(name).and_modify(|known| *known = outcome.max(*known)).or_insert(outcome);
    }
}

pub fn from_junit(xml: &str) -> Result<Tests, roxmltree::Error> {
    let document = roxmltree::Document::parse(xml)?;
    let mut tests = Tests::new();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase")).map(|case| {
        let has = |tags: &[&str]| case.children().any(|child| tags.contains(&child.tag_name().name()));
        let outcome = match () {
            () if has(&["failure", "error"]) => Outcome::Failed,
            () if has(&["skipped"]) || case.attribute("status") == Some("notrun") => Outcome::Skipped,
            () => Outcome::Passed,
        };
        let parts = ["file", "classname", "name"].into_iter().filter_map(|attribute| case.attribute(attribute));
        (crate::text::list_with(parts, "::"), outcome)
    });
    merge(&mut tests, cases);
    Ok(tests)
}

pub fn from_lines(output: &str) -> Tests {
    let mut tests = Tests::new();
    let lines = pattern!(r"(?m)^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)").captures_iter(output);
    merge(
        &mut tests,
        lines.map(|line| {
            let outcome = match &line[2] {
                "ok" => Outcome::Passed,
                "ignored" => Outcome::Skipped,
                _ => Outcome::Failed,
            };
            (line[1].to_owned(), outcome)
        }),
    );
    tests
}
