//! The flags that say how a golden is judged.

use crate::records::band::SEED_COUNTS;
use crate::records::golden::{Terms, Tolerance};

#[derive(clap::Args)]
pub struct TermFlags {
    /// A line of `sh` that prints a JSON object of metrics
    #[arg(long, value_name = "COMMAND")]
    producer: Option<String>,
    /// How far a metric may lie from its value, such as map=0.002 or loss=5%; without one it is exact
    #[arg(long, value_name = "METRIC=T", value_parser = tolerance)]
    tolerance: Vec<(String, Tolerance)>,
    /// The least that a metric may be
    #[arg(long, value_name = "METRIC=F", value_parser = number)]
    floor: Vec<(String, f64)>,
    /// The most that a metric can be, such as map=1
    #[arg(long = "max", value_name = "METRIC=M", value_parser = number)]
    maximum: Vec<(String, f64)>,
    /// Hold the metrics that vary with PLUMB_SEED as a band of this many seeds [without N: 5]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "5", value_parser = seed_count)]
    pub seeds: Option<u32>,
    /// A line of `sh` that prints a fact which results depend on, such as the device; each has its own band
    #[arg(long, value_name = "FACT=COMMAND", value_parser = probe)]
    probe: Vec<(String, String)>,
    /// A metric to leave out
    #[arg(long, value_name = "METRIC")]
    drop: Vec<String>,
}

impl TermFlags {
    pub fn to_terms(&self) -> Terms {
        Terms {
            producer: self.producer.clone(),
            drop: self.drop.clone(),
            tolerances: self.tolerance.iter().cloned().collect(),
            floors: self.floor.iter().cloned().collect(),
            maxima: self.maximum.iter().cloned().collect(),
            probes: self.probe.iter().cloned().collect(),
            band: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.seeds.is_none() && self.to_terms().is_empty()
    }
}

pub fn seed_count(text: &str) -> Result<u32, String> {
    let (least, most) = (SEED_COUNTS.start(), SEED_COUNTS.end());
    let count = text.parse().ok().filter(|count| SEED_COUNTS.contains(&(*count as usize)));
    count.ok_or(format!("it takes at least {least} seeds to tell how noisy a metric is, and at most {most} are run"))
}

pub fn probe(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').map(|(fact, command)| (fact.trim().to_owned(), command.trim().to_owned()));
    pair.filter(|(fact, command)| !fact.is_empty() && !command.is_empty()).ok_or("write FACT=COMMAND".into())
}

pub fn number(text: &str) -> Result<(String, f64), String> {
    let pair =
        text.rsplit_once('=').and_then(|(metric, number)| Some((metric.to_owned(), number.parse::<f64>().ok()?)));
    pair.filter(|(_, number)| number.is_finite()).ok_or("write METRIC=NUMBER, with a finite number".into())
}

fn tolerance(text: &str) -> Result<(String, Tolerance), String> {
    let (metric, width) = number(text.trim_end_matches('%'))?;
    Ok((
        metric,
        if text.ends_with('%') { Tolerance::Relative { relative: width / 100.0 } } else { Tolerance::Absolute(width) },
    ))
}
