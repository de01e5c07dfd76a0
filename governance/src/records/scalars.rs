//! Ids, dates and keywords: values that people type in many ways and that we write in one.

use serde::{Deserialize, Deserializer, Serialize, de};
use std::fmt;
use std::str::FromStr;

/// Stores a type as the text that it displays as and parses from.
macro_rules! stored_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::records::scalars::parse_scalar(deserializer)
            }
        }
    };
}
pub(crate) use stored_as_text;

/// An enum whose values are words, read in any letter case.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
        pub enum $name { $($(#[$each])* #[strum(serialize = $word)] $variant),+ }

        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                $crate::records::scalars::parse_keyword(text)
            }
        }
        $crate::records::scalars::stored_as_text!($name);
    };
}
pub(crate) use keywords;

/// The variant that displays as `text`. The error lists all of them, which strum's own does not.
pub fn parse_keyword<T: strum::VariantArray + fmt::Display + Copy>(text: &str) -> Result<T, String> {
    let found = T::VARIANTS.iter().find(|variant| variant.to_string().eq_ignore_ascii_case(text.trim()));
    found.copied().ok_or_else(|| format!("`{text}` is not one of {}", crate::text::list(T::VARIANTS)))
}

/// Reads a string, a bare number or a bare TOML date through `FromStr`.
pub fn parse_scalar<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(deserializer: D) -> Result<T, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text.parse(),
        other => other.to_string().parse(),
    }
    .map_err(de::Error::custom)
}

/// The version of a record's format. A file that omits it has version 1, the only one so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Format;

impl From<Format> for u32 {
    fn from(_: Format) -> u32 {
        1
    }
}

impl TryFrom<u32> for Format {
    type Error = String;
    fn try_from(version: u32) -> Result<Self, String> {
        (version == 1).then_some(Self).ok_or_else(|| format!("this plumb reads format 1, not {version}: upgrade it"))
    }
}

/// A day in UTC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Date(jiff::civil::Date);

impl Date {
    pub fn today() -> Self {
        Self(crate::text::today())
    }

    pub fn days_ago(self) -> i64 {
        Self::today().0.duration_since(self.0).as_hours() / 24
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Date {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse().map(Self).map_err(|_| format!("`{text}` is not a date such as 2026-01-31"))
    }
}
stored_as_text!(Date);

/// The number of an id after an optional `prefix` and dash, and whatever follows the number.
fn numbered(text: &str, prefix: &str) -> Option<(u32, String)> {
    let text = text.trim().to_lowercase();
    let rest = text.strip_prefix(prefix).map_or(&*text, |rest| rest.strip_prefix(['-', '_', ' ']).unwrap_or(rest));
    let (digits, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    // Nine digits leave room to count on without overflow.
    Some((digits.parse().ok().filter(|number| *number < 1_000_000_000)?, tail.to_owned()))
}

/// `WP-154b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WpId {
    pub number: u32,
    pub suffix: Option<char>,
}

impl fmt::Display for WpId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WP-{:03}{}", self.number, self.suffix.map(String::from).unwrap_or_default())
    }
}

impl FromStr for WpId {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        numbered(text, "wp")
            .filter(|(_, tail)| tail.len() <= 1 && tail.chars().all(|c| c.is_ascii_lowercase()))
            .map(|(number, tail)| Self { number, suffix: tail.chars().next() })
            .ok_or_else(|| format!("`{text}` is not a work package id such as 200 or WP-154b"))
    }
}
stored_as_text!(WpId);

/// `E-003`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId(pub u32);

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "E-{:03}", self.0)
    }
}

impl FromStr for EntryId {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        numbered(text, "e")
            .filter(|(_, tail)| tail.is_empty())
            .map(|(number, _)| Self(number))
            .ok_or_else(|| format!("`{text}` is not an escalation id such as 3 or E-003"))
    }
}
stored_as_text!(EntryId);

keywords! {
    /// One of the three tables.
    Register { Sources = "source", Assumptions = "assumption", Decisions = "decision" }
}

impl Register {
    pub const ALL: [Self; 3] = [Self::Sources, Self::Assumptions, Self::Decisions];

    fn letter(self) -> &'static str {
        ["r", "a", "d"][self as usize]
    }
}

/// `R1`, `D4` or `A32.2`. Only assumptions have revisions, and `A32` is `A32.1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowId {
    pub register: Register,
    pub number: u32,
    pub revision: u32,
}

impl RowId {
    /// The id without its revision.
    pub fn first(self) -> Self {
        Self { revision: 1, ..self }
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.register.letter().to_uppercase(), self.number)?;
        if self.revision > 1 { write!(f, ".{}", self.revision) } else { Ok(()) }
    }
}

impl FromStr for RowId {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let lower = text.trim().to_lowercase();
            let register = Register::ALL.into_iter().find(|register| lower.starts_with(register.letter()))?;
            let (number, tail) = numbered(&lower, register.letter())?;
            let revision = match (register, tail.as_bytes()) {
                // `D12a` cites a clause of D12.
                (_, []) | (Register::Decisions, [b'a'..=b'z']) => 1,
                (Register::Assumptions, [b'.', ..]) => tail[1..].parse::<u16>().ok().filter(|&n| n > 0)?.into(),
                _ => return None,
            };
            Some(Self { register, number, revision })
        };
        parse().ok_or_else(|| format!("`{text}` is not an id such as R1, A32.2 or D4"))
    }
}
stored_as_text!(RowId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_typed_and_written_one_way() {
        for (typed, written) in [("7", "WP-007"), ("WP-200", "WP-200"), ("wp-154B", "WP-154b"), ("wp007", "WP-007")] {
            assert_eq!(typed.parse::<WpId>().unwrap().to_string(), written);
        }
        for (typed, written) in [("a32.2", "A32.2"), ("A32.1", "A32"), ("D12a", "D12"), ("R01", "R1")] {
            assert_eq!(typed.parse::<RowId>().unwrap().to_string(), written);
        }
        assert_eq!("3".parse(), Ok(EntryId(3)));
        for wrong in ["", "-1", "../7", "7ab", "7é", "99999999999", "R1.2", "A1.0"] {
            assert!(wrong.parse::<WpId>().is_err() && wrong.parse::<RowId>().is_err(), "{wrong}");
        }
    }
}
