//! Runs a producer and reads the metrics that it prints.

use super::process::{Finished, shell};
use crate::code::Code;
use crate::records::band::{Environment, Probes};
use crate::records::tier_run::environment;
use crate::rules::readings::Printed;
use crate::text::{one_line, pattern};
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::{Map, Value};
use std::path::Path;

const MAX_FACT_BYTES: usize = 1000;

/// Why a producer gave no result.
#[derive(Clone)]
pub enum NoResult {
    /// It cannot run on this machine.
    Skipped,
    /// The cause, as the end of a sentence.
    Failed(String),
}

impl NoResult {
    pub fn finding(&self, producer: &str) -> Finding {
        match self {
            Self::Skipped => failure(producer, "cannot run on this machine"),
            Self::Failed(cause) => failure(producer, cause),
        }
    }

    pub fn with_seed(self, seed: u32) -> Self {
        match self {
            Self::Failed(cause) => Self::Failed(format!("with seed {seed} {cause}")),
            Self::Skipped => Self::Skipped,
        }
    }
}

pub fn failure(producer: &str, cause: &str) -> Finding {
    Finding::error(
        Code::ProducerFailed,
        format!("the producer `{producer}` {cause}"),
        "a producer runs in the policy's folder, prints one JSON object of finite numbers and exits with 0",
    )
}

/// Runs a producer in `folder`, which is `root` or a checkout of another commit.
pub fn run(command: &str, folder: &Path, root: &Path, seed: u32, timeout_s: u32) -> Result<Finished> {
    let seed = seed.to_string();
    super::isolation::run(
        command,
        folder,
        root,
        &[("PLUMB_SEED", seed.as_ref()), ("PLUMB_ROOT", root.as_os_str())],
        timeout_s,
    )
}

/// What a producer that has ended has measured.
pub fn result(finished: &Finished) -> Result<Printed, NoResult> {
    let failed = |cause: &str| NoResult::Failed(format!("{cause}{}", finished.tail()));
    let object = match &finished.failure {
        _ if finished.skipped => return Err(NoResult::Skipped),
        Some(failure) => return Err(failed(failure)),
        None => last_object(&finished.stdout).ok_or_else(|| failed("printed no JSON object of metrics"))?,
    };
    let mut printed = Printed::default();
    for (name, value) in object {
        match value.as_f64().or(value.as_bool().map(f64::from)) {
            Some(number) => _ = printed.metrics.insert(name, number),
            None => _ = printed.others.insert(name, value.to_string().chars().take(80).collect()),
        }
    }
    Ok(printed)
}

/// The last JSON object that starts a line and holds a number, with nested keys joined by dots. Log lines may stand
/// before and after it.
pub fn last_object(stdout: &str) -> Option<Map<String, Value>> {
    // Python prints these bare, which is not JSON. Quoted, they can be reported by metric.
    let text = pattern!(r"(?i)([:\[,]\s*)(-?(?:nan|infinity|inf))\b(\s*[,}\]])").replace_all(stdout, r#"$1"$2"$3"#);
    let (mut last, mut end) = (None, 0);
    for start in pattern!(r#"(?m)(?:^|\A\s+)\{\s*["}]"#).find_iter(&text).map(|found| found.start()) {
        if start < end {
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        // A result that was cut short must not give way to an earlier line of progress.
        let Some(Ok(object)) = values.next() else {
            last = None;
            continue;
        };
        end = start + values.byte_offset();
        let mut flat = Map::new();
        flatten("", object, &mut flat);
        let is_measurement = |value: &Value| {
            value.is_number()
                || value.is_boolean()
                || value.is_null()
                || value.as_str().is_some_and(|text| text.parse::<f64>().is_ok())
        };
        if last.is_none() || flat.values().any(is_measurement) {
            last = Some(flat);
        }
    }
    last
}

/// `{"val": {"ap": [0.5]}}` becomes `val.ap.0`. A key that is written with dots wins over a nested one.
fn flatten(path: &str, value: Value, flat: &mut Map<String, Value>) {
    let members: Vec<(String, Value)> = match value {
        Value::Object(object) => object.into_iter().collect(),
        Value::Array(items) => items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    for (key, member) in members {
        let name = format!("{path}{key}");
        if member.is_object() || member.is_array() {
            flatten(&format!("{name}."), member, flat);
        } else if path.is_empty() || !flat.contains_key(&name) {
            flat.insert(name, member);
        }
    }
}

/// This machine's system and architecture, and what each probe prints.
pub fn probe(probes: &Probes, root: &Path, timeout_s: u32) -> Result<Result<Environment, NoResult>> {
    let mut facts = environment();
    for (fact, command) in probes {
        let finished = shell(command, root, &[], timeout_s)?;
        let value = one_line(&finished.stdout);
        let cause = match &finished.failure {
            _ if finished.skipped => return Ok(Err(NoResult::Skipped)),
            Some(failure) => failure,
            None if value.is_empty() => "printed nothing",
            None if value.len() > MAX_FACT_BYTES => "printed more than 1,000 bytes",
            None => {
                facts.insert(fact.clone(), value);
                continue;
            }
        };
        let tail = finished.tail();
        return Ok(Err(NoResult::Failed(format!(
            "did not run, because the probe `{command}` of {fact} {cause}{tail}"
        ))));
    }
    Ok(Ok(facts))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn the_result_is_found_among_log_lines_and_flattened() {
        for (output, expected) in [
            ("epoch 1\n{\"a\": 1}\nSynced 4 files\n", json!({ "a": 1 })),
            ("{\"a\": 0}\n{\n  \"a\": 1\n} done\n{'a': 2}\n{\"level\": \"info\"}\n", json!({ "a": 1 })),
            (
                "{\"val\": {\"map\": 0.5, \"ap\": [1, NaN]}}",
                json!({ "val.map": 0.5, "val.ap.0": 1, "val.ap.1": "NaN" }),
            ),
            ("{\"a\": 1}\n{\"a\": NaN}", json!({ "a": "NaN" })),
            ("{\"a\": 1}\n{\"a\": 0.", Value::Null),
        ] {
            assert_eq!(json!(super::last_object(output)), expected, "{output}");
        }
    }
}
