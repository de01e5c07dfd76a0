//! The flags that say how a golden is judged.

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
    /// A metric to leave out
    #[arg(long, value_name = "METRIC")]
    drop: Vec<String>,
}

impl TermFlags {
    pub fn to_terms(&self) -> Terms {
        let (tolerances, floors) = (self.tolerance.iter().cloned().collect(), self.floor.iter().cloned().collect());
        Terms { producer: self.producer.clone(), drop: self.drop.clone(), tolerances, floors }
    }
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
