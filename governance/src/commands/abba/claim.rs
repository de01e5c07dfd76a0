//! What a speed record shows, for the terminal, for programs and for a work package.

use crate::code::Code;
use crate::output::{self, Report};
use crate::records::band;
use crate::records::markdown::{self, literal};
use crate::records::speed::{Arm, SpeedRecord};
use crate::statistics::ratio::{Ratio, Spread};
use crate::text::{count, decimals, list, list_with, short};
use plumbline_findings::Finding;
use serde::Serialize;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

const ARMS: [&str; 5] = ["Arm", "Command", "Median", "Range", "Peak memory"];

pub struct Claim<'a> {
    record: &'a SpeedRecord,
    arms: [ArmSummary<'a>; 2],
    /// B over A.
    ratio: Ratio,
    outputs: BTreeMap<&'a str, Agreement>,
}

#[derive(Serialize)]
struct ArmSummary<'a> {
    command: &'a str,
    #[serde(flatten)]
    spread: Spread,
    /// The highest of all runs.
    peak_memory: BTreeMap<&'a str, f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Agreement {
    Match,
    Differ,
    /// A command does not even agree with itself.
    Unrepeatable,
}

impl<'a> Claim<'a> {
    pub fn of(record: &'a SpeedRecord) -> Self {
        let values = |arm| record.of(arm).map(|run| run.value).collect::<Vec<_>>();
        let summary = |arm: Arm| {
            let mut peak_memory = BTreeMap::new();
            for (key, &amount) in record.of(arm).flat_map(|run| &run.memory) {
                peak_memory.entry(&**key).and_modify(|peak| *peak = amount.max(*peak)).or_insert(amount);
            }
            ArmSummary { command: &record.commands[arm as usize], spread: Spread::of(values(arm)), peak_memory }
        };
        let agreement = |name: &'a String| {
            let [a, b] = Arm::BOTH.map(|arm| record.of(arm).map(|run| run.outputs.get(name)).collect::<BTreeSet<_>>());
            let agreement = match () {
                () if a.len() > 1 || b.len() > 1 => Agreement::Unrepeatable,
                () if a == b => Agreement::Match,
                () => Agreement::Differ,
            };
            (&**name, agreement)
        };
        let outputs = record.runs.iter().flat_map(|run| run.outputs.keys()).collect::<BTreeSet<_>>();
        Self {
            record,
            arms: Arm::BOTH.map(summary),
            ratio: Ratio::of(&values(Arm::B), &values(Arm::A)),
            outputs: outputs.into_iter().map(agreement).collect(),
        }
    }

    pub fn report(&self) -> Report {
        let text = [self.setting(), output::table(ARMS, self.arm_rows())].into_iter().chain(self.conclusions());
        let [a, b] = &self.arms;
        let json = json!({ "a": a, "b": b, "ratio": self.ratio, "outputs": self.outputs, "record": self.record });
        let unequal = self.outputs.iter().filter(|(_, agreement)| **agreement != Agreement::Match);
        let findings = unequal.map(|(name, agreement)| {
            let help = "the times are of different work; name only outputs that have to be the same";
            Finding::error(Code::OutputsDiffer, self.describe(name, *agreement), help)
        });
        Report::new(list_with(text, "\n"), json).with(findings.collect())
    }

    pub fn markdown(&self) -> String {
        let pairs = self.record.runs.chunks(2).zip(1..).map(|(pair, number)| {
            let [a, b] = Arm::BOTH.map(|arm| &pair[usize::from(pair[0].arm != arm)]);
            let [a, b, a_s, b_s] = [a.value, b.value, a.seconds, b.seconds].map(|number| decimals(number).to_string());
            [number.to_string(), pair[0].arm.letter().into(), a, b, a_s, b_s]
        });
        let head =
            [literal(&format!("On {}: {}", self.record.date, self.setting())), markdown::table(ARMS, self.arm_rows())];
        let raw = markdown::table(["Pair", "First", "A", "B", "Wall time of A, s", "Wall time of B, s"], pairs);
        list_with(head.into_iter().chain(self.conclusions().iter().map(|line| literal(line))).chain([raw]), "\n\n")
    }

    fn setting(&self) -> String {
        let SpeedRecord { commit, modified, machine, metric, warmup, runs, .. } = self.record;
        let commit = commit.as_ref().map_or("outside a repository".into(), |id| format!("at commit {}", short(id)));
        format!(
            "{} in {} pairs{}, {commit}{}, on {}.",
            metric.as_deref().unwrap_or("Wall time in seconds"),
            runs.len() / 2,
            if *warmup > 0 { format!(" after {}", count(*warmup as usize, "warm-up pair")) } else { String::new() },
            if *modified { " with uncommitted changes" } else { "" },
            band::describe(machine)
        )
    }

    fn arm_rows(&self) -> [[String; 5]; 2] {
        Arm::BOTH.map(|arm| {
            let ArmSummary { command, spread, peak_memory } = &self.arms[arm as usize];
            let [median, min, max] = [spread.median, spread.min, spread.max].map(decimals);
            let memory = list(peak_memory.iter().map(|(key, peak)| format!("{key} {peak}")));
            [arm.letter().into(), command.to_string(), median.to_string(), format!("{min} to {max}"), memory]
        })
    }

    fn conclusions(&self) -> Vec<String> {
        let Ratio { estimate, interval_95: [lower, upper] } = self.ratio;
        // A printed metric may be a time or a rate, so it is not for us to call a higher one better.
        let [less, more] = if self.record.metric.is_some() { ["lower", "higher"] } else { ["faster", "slower"] };
        let verdict = match () {
            () if upper < 1.0 => format!("B is {less}, by a factor of {:.3}", 1.0 / estimate),
            () if lower > 1.0 => format!("B is {more}, by a factor of {estimate:.3}"),
            () => "these runs cannot tell them apart".into(),
        };
        let ratio = format!("B / A = {estimate:.4}, 95% interval {lower:.4} to {upper:.4}: {verdict}.");
        let outputs =
            self.outputs.iter().map(|(name, agreement)| format!("Output {}.", self.describe(name, *agreement)));
        [ratio].into_iter().chain(outputs).collect()
    }

    fn describe(&self, name: &str, agreement: Agreement) -> String {
        match agreement {
            Agreement::Match => {
                format!("{name} matches in every run (SHA-256 {})", short(&self.record.runs[0].outputs[name]))
            }
            Agreement::Differ => format!("{name} differs between A and B"),
            Agreement::Unrepeatable => format!("{name} differs even between runs of one command"),
        }
    }
}
