//! Reading a JSON file entry by entry, so that each fault is reported at its own line.

use crate::Code;
use crate::dataset::numbers;
use crate::dataset::source::Lines;
use plumbline_findings::Finding;
use serde::de::{Deserialize, Deserializer, Error, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_with::{As, DisplayFromStr, PickFirst, Same};
use std::fmt;
use std::path::Path;

pub(super) struct Json<'a> {
    file: &'a Path,
    text: &'a str,
    lines: Lines<'a>,
}

impl<'a> Json<'a> {
    pub fn new(file: &'a Path, text: &'a str) -> Self {
        Self { file, text, lines: Lines::of(text) }
    }

    pub fn whole<T: Deserialize<'a>>(&self) -> Result<T, Finding> {
        serde_json::from_str(self.text).map_err(|error| {
            let help = "export the labels again; the file may be cut short or edited by hand";
            Finding::error(Code::LabelSyntax, format!("cannot read the JSON: {error}"), help)
                .at(self.file, error.line().max(1))
        })
    }

    /// `entry` must be part of this file. `what` is its name in a message, such as "image".
    pub fn entry<T: Deserialize<'a>>(&self, entry: &'a RawValue, what: &str) -> Result<T, Finding> {
        serde_json::from_str(entry.get()).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            let start = Vec::from_iter(entry.get().split_whitespace().take(120)).join(" ");
            let help = format!("correct or remove {}", crate::dataset::report::quoted(&start));
            let line = self.line(entry) + error.line().saturating_sub(1);
            super::malformed(format!("cannot read the {what}: {cause:.200}"), &help).at(self.file, line)
        })
    }

    pub fn line(&self, entry: &RawValue) -> usize {
        self.lines.at(entry.get().as_ptr().addr() - self.text.as_ptr().addr())
    }
}

/// A finite number, which converters also write in quotes.
#[derive(Clone, Copy)]
pub(super) struct Number(pub f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value: Result<f64, _> = As::<PickFirst<(Same, DisplayFromStr)>>::deserialize(deserializer);
        value.ok().filter(|value| value.is_finite()).map(Self).ok_or_else(|| D::Error::custom("expected a number"))
    }
}

/// `true` or `false`, which is also written as a number or in quotes.
#[derive(Clone, Copy)]
pub(super) struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Value::deserialize(deserializer)? {
            Value::String(text) => numbers::flag(&text),
            other => numbers::flag(&other.to_string()),
        }))
    }
}

/// An id or a name. `7`, `7.0` and `"7"` are the same.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Id {
    Number(u64),
    Text(String),
}

impl Id {
    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(_) => None,
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::Number(0))
    }
}

impl Visitor<'_> for Id {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number or a text")
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Self, E> {
        Ok(Self::Number(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Self, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Self, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        let number = text.parse().ok().filter(|number: &u64| number.to_string() == text);
        Ok(number.map_or_else(|| Self::Text(text.to_owned()), Self::Number))
    }
}

/// A count or an index, written in any of the ways of a [`Number`].
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "Number")]
pub(super) struct Whole(pub u32);

impl TryFrom<Number> for Whole {
    type Error = String;

    fn try_from(Number(value): Number) -> Result<Self, String> {
        let whole = value as u32;
        if f64::from(whole) == value { Ok(Self(whole)) } else { Err(format!("{value} is not a whole number from 0")) }
    }
}
