//! Numbers as people and their spreadsheets write them.

use super::checks;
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

/// A position or a length in pixels. `name` is that of its field.
pub(super) fn coordinate(text: &str, name: &str) -> Result<f64, Finding> {
    let message = || format!("{} is {}, which is not a finite number", quoted(name), quoted(text));
    let value = number(text.trim()).ok_or_else(|| Finding::error(Code::LabelNumber, message(), "write pixels"))?;
    check_comma(text)?;
    checks::coordinates(&[value]).map(|()| value)
}

/// Whether the text is `true`, `yes`, or a number other than 0.
pub(super) fn flag(text: &str) -> bool {
    let text = text.trim();
    number(text).is_some_and(|value| value != 0.0) || ["true", "yes"].iter().any(|yes| text.eq_ignore_ascii_case(yes))
}
