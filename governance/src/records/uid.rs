//! The identity of a record. Two branches can take the same number, but never the same identity.

use super::scalars::{WpId, stored_as_text};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;

/// 64 random bits, written as 16 hexadecimal digits. It never changes, also when the record is renumbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uid(u64);

impl Uid {
    pub fn new() -> Self {
        // The standard library seeds each `RandomState` from the operating system.
        Self(RandomState::new().hash_one(std::time::SystemTime::now()))
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for Uid {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let bits = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
        bits.map(Self).ok_or_else(|| format!("`{text}` is not a uid of 16 hexadecimal digits"))
    }
}
stored_as_text!(Uid);

/// `WP-007:UID`: which work package a number meant when it was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub id: WpId,
    pub uid: Uid,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.id, self.uid)
    }
}

impl FromStr for Link {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let (id, uid) = text.split_once(':').ok_or_else(|| format!("`{text}` is not of the form WP-007:UID"))?;
        Ok(Self { id: id.parse()?, uid: uid.parse()? })
    }
}
stored_as_text!(Link);
