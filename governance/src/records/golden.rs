//! A golden: the values that a producer must keep printing.

use super::band::{Band, Environment, Probes};
use super::document::malformed;
use super::policy::{DEFAULT_TIER, GPU_TIER};
use super::scalars::{Date, Format, RowId};
use crate::code::Code;
use crate::statistics::mean;
use crate::text::{below, digest, file_name, line_at, list, pretty_json, rounded};
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub type Metrics = BTreeMap<String, f64>;

#[derive(Debug)]
pub struct Golden {
    /// The path below the goldens' folder without `.json`: `fit`, `gpu/fit` or `frozen/0.7/fit`.
    pub name: String,
    pub path: String,
    pub text: String,
    pub spec: Spec,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    #[serde(default)]
    pub format: Format,
    pub producer: String,
    #[serde(default)]
    pub values: Metrics,
    #[serde(default)]
    pub tolerances: BTreeMap<String, Tolerance>,
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub floors: Metrics,
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub maxima: Metrics,
    #[serde(default, skip_serializing_if = "Probes::is_empty")]
    pub probes: Probes,
    /// One for each environment, all of the same metrics.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bands: Vec<Band>,
    #[serde(default = "yes")]
    pub freezable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cites: Vec<RowId>,
    #[serde(default)]
    pub environment: Environment,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub updates: Vec<Update>,
}

fn yes() -> bool {
    true
}

/// Why a live golden moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Update {
    pub date: Date,
    pub reason: String,
}

/// How far a metric may lie from its value, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a tolerance must be a finite number or {\"relative\": number}")]
pub enum Tolerance {
    Absolute(f64),
    Relative {
        #[serde(alias = "rel")]
        relative: f64,
    },
}

impl Tolerance {
    pub fn around(self, value: f64) -> f64 {
        match self {
            Self::Absolute(width) => width,
            Self::Relative { relative } => relative * value.abs(),
        }
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absolute(width) => write!(f, "{width}"),
            Self::Relative { relative } => write!(f, "{}%", rounded(relative * 100.0)),
        }
    }
}

/// Changes to how a golden is judged, as opposed to the values that it holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Terms {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub producer: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drop: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tolerances: BTreeMap<String, Tolerance>,
    #[serde(skip_serializing_if = "Metrics::is_empty")]
    pub floors: Metrics,
    #[serde(skip_serializing_if = "Metrics::is_empty")]
    pub maxima: Metrics,
    #[serde(skip_serializing_if = "Probes::is_empty")]
    pub probes: Probes,
    /// Takes the place of its environment's band, and of its metrics' single values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub band: Option<Band>,
}

impl Terms {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn describe(&self) -> impl Iterator<Item = String> {
        (self.producer.iter().map(|producer| format!("producer `{producer}`")))
            .chain(self.drop.iter().map(|metric| format!("without {metric}")))
            .chain(self.tolerances.iter().map(|(metric, tolerance)| format!("tolerance of {metric} {tolerance}")))
            .chain(self.floors.iter().map(|(metric, floor)| format!("floor of {metric} {floor}")))
            .chain(self.maxima.iter().map(|(metric, maximum)| format!("maximum of {metric} {maximum}")))
            .chain(self.probes.iter().map(|(fact, command)| format!("{fact} from `{command}`")))
            .chain(self.band.iter().map(Band::describe))
    }
}

/// The release that a golden of this name is frozen in.
pub fn release_of(name: &str) -> Option<&str> {
    Some(below(name, "frozen")?.split_once('/').map_or("", |(release, _)| release))
}

/// One spelling for all names of a release: `v0.1.0` is `0.1`.
pub fn canonical_release(release: &str) -> String {
    let lower = release.to_lowercase();
    let mut parts: Vec<String> = (lower.trim_start_matches('v').split('.'))
        .map(|part| part.parse::<u64>().map_or(part.to_owned(), |number| number.to_string()))
        .collect();
    while parts.len() > 1 && parts.last().is_some_and(|part| part == "0") {
        parts.pop();
    }
    parts.join(".")
}

/// The name of the live golden that this one is, or is a frozen copy of.
pub fn live_name(name: &str) -> &str {
    below(name, "frozen").and_then(|rest| rest.split_once('/')).map_or(name, |(_, live)| live)
}

pub fn is_sealed(name: &str) -> bool {
    release_of(name).is_some() || below(name, GPU_TIER).is_some()
}

impl Golden {
    pub fn parse(name: &str, path: &str, text: String) -> Result<Self, Finding> {
        let spec = serde_json::from_str(&text).map_err(|error| {
            let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or("");
            let infinite = ["Infinity", "NaN"].iter().any(|word| line.contains(word));
            let cause = if infinite { "a value or tolerance is infinite or NaN".into() } else { error.to_string() };
            malformed(cause).at(path, error.line().max(1))
        })?;
        let golden = Self { name: name.to_owned(), path: path.to_owned(), text, spec };
        match golden.spec.fault() {
            Some((table, metric, message)) => {
                let finding =
                    Finding::error(Code::GoldenInvalid, message, "give each metric finite terms that can fail");
                Err(golden.locate(finding, table, metric))
            }
            None => Ok(golden),
        }
    }

    pub fn tier(&self) -> &'static str {
        if below(live_name(&self.name), GPU_TIER).is_some() { GPU_TIER } else { DEFAULT_TIER }
    }

    pub fn digest(&self) -> String {
        digest(&self.text)
    }

    /// Whether a user who types `text` may mean this golden.
    pub fn answers_to(&self, text: &str) -> bool {
        let text = text.trim_start_matches("./");
        text == self.path || [&*self.name, file_name(&self.name)].contains(&text.trim_end_matches(".json"))
    }

    /// Places a finding at a metric in one of the file's tables.
    pub fn locate(&self, finding: Finding, table: &str, metric: &str) -> Finding {
        let start = self.text.find(&format!("\"{table}\"")).unwrap_or(0);
        let offset = start + self.text[start..].find(&crate::text::json(&metric)).unwrap_or(0);
        finding.at(&self.path, line_at(&self.text, offset))
    }

    /// The golden with new values and terms, and with all else as it was.
    pub fn changed(&self, values: &Metrics, terms: &Terms, reason: Option<&str>) -> Result<Self, Finding> {
        let mut file: Value = serde_json::from_str(&self.text).map_err(|error| malformed(error.to_string()))?;
        if !file.is_object() {
            return Err(malformed("a golden is a JSON object").at(&self.path, 1));
        }
        if let Some(producer) = &terms.producer {
            file["producer"] = json!(producer);
        }
        values.iter().for_each(|(metric, value)| file["values"][metric] = json!(value));
        terms.tolerances.iter().for_each(|(metric, width)| file["tolerances"][metric] = json!(width));
        terms.floors.iter().for_each(|(metric, floor)| file["floors"][metric] = json!(floor));
        terms.maxima.iter().for_each(|(metric, maximum)| file["maxima"][metric] = json!(maximum));
        terms.probes.iter().for_each(|(fact, command)| file["probes"][fact] = json!(command));
        let banded = |metric: &String| terms.band.as_ref().is_some_and(|band| band.values.contains_key(metric));
        for (table, single) in [("values", true), ("tolerances", true), ("floors", false), ("maxima", false)] {
            if let Some(table) = file.get_mut(table).and_then(Value::as_object_mut) {
                table.retain(|metric, _| !(terms.drop.contains(metric) || single && banded(metric)));
            }
        }
        if !self.spec.bands.is_empty() || terms.band.is_some() {
            file["bands"] = json!(self.spec.bands_after(values, terms));
        }
        if let Some(reason) = reason {
            let update = Update { date: Date::today(), reason: reason.to_owned() };
            file["updates"] = json!(self.spec.updates.iter().chain([&update]).collect::<Vec<_>>());
        }
        Self::parse(&self.name, &self.path, pretty_json(&file))
    }
}

impl Spec {
    pub fn metrics(&self) -> BTreeSet<&str> {
        self.values.keys().chain(self.floors.keys()).chain(self.banded()).map(String::as_str).collect()
    }

    /// The metrics that are held by bands.
    pub fn banded(&self) -> impl Iterator<Item = &String> {
        self.bands.iter().take(1).flat_map(|band| band.values.keys())
    }

    pub fn band_in(&self, environment: &Environment) -> Option<&Band> {
        self.bands.iter().find(|band| band.environment == *environment)
    }

    /// A band's mean, and the lowest and highest mean of `runs` new runs that pass.
    pub fn band_edges(&self, band: &Band, metric: &str, runs: usize) -> Option<[f64; 3]> {
        let ((mean, width), (floor, maximum)) = (band.prediction(metric, runs)?, self.limits(metric));
        Some([mean, (mean - width).max(floor), (mean + width).min(maximum)])
    }

    /// The first value or mean of a band that its own floor or maximum would fail.
    pub fn out_of_limits(&self) -> Option<String> {
        let means = self.bands.iter().flat_map(|band| &band.values).map(|(metric, all)| (metric, mean(all)));
        self.values.iter().map(|(metric, value)| (metric, *value)).chain(means).find_map(|(metric, value)| {
            match self.limits(metric) {
                (floor, _) if value < floor => Some(format!("{metric} = {} is under its floor", rounded(value))),
                (_, maximum) if value > maximum => Some(format!("{metric} = {} is over its maximum", rounded(value))),
                _ => None,
            }
        })
    }

    fn limits(&self, metric: &str) -> (f64, f64) {
        let limit = |limits: &Metrics, none| limits.get(metric).copied().unwrap_or(none);
        (limit(&self.floors, f64::NEG_INFINITY), limit(&self.maxima, f64::INFINITY))
    }

    fn bands_after(&self, values: &Metrics, terms: &Terms) -> Vec<Band> {
        let mut bands = self.bands.clone();
        if let Some(new) = &terms.band {
            match bands.iter_mut().find(|band| band.environment == new.environment) {
                Some(band) => *band = new.clone(),
                None => bands.push(new.clone()),
            }
        }
        bands.retain_mut(|band| {
            band.values.retain(|metric, _| !terms.drop.contains(metric) && !values.contains_key(metric));
            !band.values.is_empty()
        });
        bands
    }

    fn band_fault(&self) -> Option<String> {
        self.bands.iter().enumerate().find_map(|(index, band)| {
            let cause = band.fault().or_else(|| match band.values.keys().find(|key| self.values.contains_key(*key)) {
                Some(metric) => Some(format!("holds `{metric}`, which is in `values` too")),
                None if !band.values.keys().eq(self.banded()) => Some("holds other metrics than the first".into()),
                None if self.bands[..index].iter().any(|other| other.environment == band.environment) => {
                    Some("is the second for its environment".into())
                }
                None => None,
            });
            cause.map(|cause| format!("band {} {cause}", index + 1))
        })
    }

    /// The lowest and highest result that pass. A floor raises the lower edge and leaves the upper alone.
    pub fn edges(&self, metric: &str) -> (f64, f64) {
        let (floor, maximum) = self.limits(metric);
        let Some(&value) = self.values.get(metric) else { return (floor, maximum) };
        let width = self.tolerances.get(metric).map_or(0.0, |tolerance| tolerance.around(value));
        // 0.3 - 0.1 is not 0.2 in binary, and an edge written in decimal has to pass.
        let slack = if width > 0.0 { 2.0 * f64::EPSILON * (value.abs() + width) } else { 0.0 };
        ((value - width - slack).max(floor), (value + width + slack).min(maximum))
    }

    /// The table and metric of the first term that makes no sense, and why.
    fn fault(&self) -> Option<(&str, &str, String)> {
        if let Some(cause) = self.band_fault() {
            return Some(("bands", "", cause));
        }
        if let Some(metric) = self.maxima.keys().find(|metric| !self.metrics().contains(&***metric)) {
            return Some(("maxima", metric, format!("the maximum of `{metric}` names no metric")));
        }
        if self.producer.trim().is_empty() || self.metrics().is_empty() {
            return Some(("producer", "", "a golden needs a producer, and at least one value or floor".into()));
        }
        self.tolerances.iter().find_map(|(metric, tolerance)| {
            let cause = match self.values.get(metric) {
                None => &format!("names no metric in `values`, which has {}", list(self.values.keys())),
                Some(_) if tolerance.around(1.0) < 0.0 => "is negative",
                Some(&value) if !tolerance.around(value).is_finite() => "is infinite",
                Some(_) => return None,
            };
            Some(("tolerances", &**metric, format!("the tolerance of `{metric}` {cause}")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::Summary;
    use crate::statistics::tests::{KEYPOINTS, ORIENTED, assert_rounds_to};

    fn spec(file: Value) -> Spec {
        Golden::parse("fit", "fit.json", file.to_string()).unwrap().spec
    }

    #[test]
    fn a_reseal_at_one_seed_rejects_most_of_the_nine_runs() {
        let rejected = [(KEYPOINTS, 0.05), (ORIENTED, 0.008802)].map(|(table, tolerance)| {
            let sealed = json!({ "producer": "x", "values": { "m": table[2][0] }, "tolerances": { "m": tolerance } });
            let (lower, upper) = spec(sealed).edges("m");
            table.as_flattened().iter().filter(|run| !(lower..=upper).contains(run)).count()
        });
        assert_eq!(rejected, [7, 8]);
    }

    #[test]
    fn the_worked_bands_are_reproduced() {
        for (values, floor, runs, expected) in [
            (&[0.5315, 0.595869, 0.408795][..], 0.3, 1, [0.512055, 0.095041, 0.472189, 0.3, 0.984244]),
            (&KEYPOINTS[0], 0.3, 1, [0.573800, 0.042954, 0.213409, 0.360391, 0.787209]),
            (&KEYPOINTS[0], 0.3, 3, [0.573800, 0.042954, 0.150903, 0.422897, 0.724703]),
            (KEYPOINTS.as_flattened(), 0.3, 1, [0.579100, 0.065300, 0.158727, 0.420373, 0.737827]),
            (&ORIENTED[2], 0.9, 1, [0.937900, 0.029100, 0.144577, 0.9, 1.0]),
            (ORIENTED.as_flattened(), 0.9, 1, [0.954067, 0.021905, 0.053246, 0.900821, 1.0]),
        ] {
            let band =
                json!({ "environment": {}, "seeds": Vec::from_iter(0..values.len()), "values": { "m": values } });
            let spec =
                spec(json!({ "producer": "x", "floors": { "m": floor }, "maxima": { "m": 1 }, "bands": [band] }));
            let [mean, lower, upper] = spec.band_edges(&spec.bands[0], "m", runs).unwrap();
            let width = spec.bands[0].prediction("m", runs).unwrap().1;
            assert_rounds_to([mean, Summary::of(values).sd, width, lower, upper], expected, 6);
        }
    }
}
