//! The manual against the crate.

use plumbline_vision::Code;
use std::collections::BTreeSet;
use strum::IntoEnumIterator;

#[test]
fn the_table_of_findings_lists_exactly_the_codes() {
    let page = include_str!("../../../../docs/trainer/data.md");
    let section = page.split("\n## ").find(|section| section.starts_with("Findings")).unwrap();
    let first_cells = section.lines().filter_map(|row| row.split('|').nth(1));
    let listed: BTreeSet<&str> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert_eq!(listed, Code::iter().map(<&str>::from).collect());
}
