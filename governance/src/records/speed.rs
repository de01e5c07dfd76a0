//! The record of a speed claim: two commands, where they ran, and every run in its order.

use super::band::Environment;
use super::scalars::{Date, Format, keywords};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

pub const PAIR_COUNTS: RangeInclusive<usize> = 2..=1000;

keywords! {
    /// One of the two commands.
    Arm { A = "a", B = "b" }
}

impl Arm {
    pub const BOTH: [Self; 2] = [Self::A, Self::B];

    pub fn letter(self) -> &'static str {
        ["A", "B"][self as usize]
    }

    /// A, B, B, A, and so on: a machine that warms up or slows down favours neither.
    pub fn order(pairs: usize) -> impl Iterator<Item = Self> {
        [Self::A, Self::B, Self::B, Self::A].into_iter().cycle().take(2 * pairs)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpeedRecord {
    pub format: Format,
    pub date: Date,
    /// `None` outside a repository.
    pub commit: Option<String>,
    /// Whether the files differed from that commit.
    pub modified: bool,
    pub machine: Environment,
    pub commands: [String; 2],
    /// The printed metric that is compared, or `None` for wall time.
    pub metric: Option<String>,
    /// Pairs that ran first, and were not kept.
    pub warmup: u32,
    pub runs: Vec<TimedRun>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TimedRun {
    pub arm: Arm,
    pub seconds: f64,
    /// The metric, or the seconds again.
    pub value: f64,
    /// The peaks of memory that it printed.
    pub memory: BTreeMap<String, f64>,
    /// The SHA-256 of each named output.
    pub outputs: BTreeMap<String, String>,
}

impl SpeedRecord {
    pub fn of(&self, arm: Arm) -> impl Iterator<Item = &TimedRun> {
        self.runs.iter().filter(move |run| run.arm == arm)
    }

    /// Why nothing can be concluded from a record that came in a file.
    pub fn fault(&self) -> Option<&'static str> {
        let pairs = self.runs.len() / 2;
        if !PAIR_COUNTS.contains(&pairs) || !self.runs.iter().map(|run| run.arm).eq(Arm::order(pairs)) {
            return Some("the runs are not 2 to 1,000 pairs in the order a, b, b, a");
        }
        self.runs.iter().any(|run| run.value <= 0.0).then_some("a value is not positive, so there is no ratio")
    }
}
