//! DOTA rows: `x1 y1 x2 y2 x3 y3 x4 y4 name difficult`, in pixels.

use super::rows::Row;
use crate::Code;
use crate::dataset::classes::Classes;
use crate::dataset::numbers::{check_comma, number};
use crate::dataset::report::quoted;
use crate::dataset::{Object, checks};
use crate::geometry::Shape;
use plumbline_findings::Finding;

const HELP: &str = "write a DOTA row: `x1 y1 x2 y2 x3 y3 x4 y4 name difficult`, where difficult is 0 or 1";

pub(super) struct Label {
    pub name: String,
    shape: Shape,
    difficult: bool,
}

pub(super) fn object(row: &Row, classes: &Classes) -> Result<Object, Finding> {
    let Label { name, shape, difficult } = parse(row)?;
    // Some exports write the class id instead of the name. A number in the last field is not taken for an id, since it
    // could be the difficult flag of a row that has lost its name.
    let by_id = || classes.by_id(name.parse().ok().filter(|_| row.fields.len() > 9)?).ok();
    let class = classes.by_name(&name).or_else(|unknown| by_id().ok_or(unknown))?;
    Ok(Object { difficult, ..Object::new(class, shape) })
}

pub(super) fn parse(row: &Row) -> Result<Label, Finding> {
    let malformed = |message: String| Finding::error(Code::LabelRow, message, HELP);
    // A name of several words must be followed by the flag. Otherwise a mistyped flag would become part of the name.
    let (words, difficult) = match row.fields.get(8..).unwrap_or_default() {
        [] => return Err(malformed(format!("the row has {} fields, not 9 or 10", row.fields.len()))),
        name @ [_] => (name, Some(false)),
        [words @ .., last] => (words, flag(last)),
    };
    let numbers: [f64; 8] = row.numbers(0)?;
    let last = quoted(row.fields[row.fields.len() - 1]);
    let difficult =
        difficult.ok_or_else(|| malformed(format!("the row ends in {last}, which is not a difficult flag")))?;
    if number(words[0]).is_some_and(|value| value.fract() != 0.0 || words.len() > 1) {
        return Err(malformed(format!("the row has the number {} where its class name belongs", quoted(words[0]))));
    }
    row.fields[..8].iter().try_for_each(|field| check_comma(field))?;
    checks::coordinates(&numbers)?;
    let shape = Shape::Quad(std::array::from_fn(|corner| [numbers[2 * corner], numbers[2 * corner + 1]]));
    Ok(Label { name: words.join(" "), shape, difficult })
}

/// Tools that cut tiles write 2 for an object that a tile's edge cuts.
fn flag(field: &str) -> Option<bool> {
    match number(field) {
        Some(value) => [0.0, 1.0, 2.0].contains(&value).then_some(value != 0.0),
        None => field.to_lowercase().parse().ok(),
    }
}
