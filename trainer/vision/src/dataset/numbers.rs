//! Numbers as people and their spreadsheets write them.

use super::report::quoted;
use crate::Code;
use plumbline_findings::Finding;

/// A finite number, with a point or a comma for its decimal mark.
pub(super) fn number(field: &str) -> Option<f64> {
    let value = field.parse().or_else(|_| field.replace(',', ".").replace('−', "-").parse());
    value.ok().filter(|value: &f64| value.is_finite())
}

/// Refuses a value in pixels such as `1,200`.
pub(super) fn check_comma(field: &str) -> Result<(), Finding> {
    let parts = field.trim_start_matches('-').split_once(',');
    if parts.is_some_and(|(whole, rest)| (1..=2).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3) {
        let message = format!("the comma in {} could mark thousands or decimals", quoted(field));
        return Err(Finding::error(
            Code::LabelNumber,
            message,
            "write a point for decimals, and nothing between thousands",
        ));
    }
    Ok(())
}
