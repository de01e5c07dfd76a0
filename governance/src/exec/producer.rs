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
pub enum Halt {
    /// It cannot run on this machine.
    Skipped,
    /// The cause, as the end of a sentence.
    Failed(String),
}

impl Halt {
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
        "a producer runs at the repository's root, prints one JSON object of finite numbers and exits with 0",
    )
}

/// Runs a producer in `folder`, which is `root` or a checkout of another commit.
pub fn run(command: &str, folder: &Path, root: &Path, seed: u32, timeout_s: u32) -> Result<Finished> {
    let seed = seed.to_string();
    shell(command, folder, &[("PLUMB_SEED", seed.as_ref()), ("PLUMB_ROOT", root.as_os_str())], timeout_s)
}

/// What a producer that has ended has measured.
pub fn result(finished: &Finished) -> Result<Printed, Halt> {
    let failed = |cause: &str| Halt::Failed(format!("{cause}{}", finished.tail()));
    let object = match &finished.failure {
        _ if finished.skipped => return Err(Halt::Skipped),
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

/// The object that the output ends with. Lines of progress may come before it.
pub fn last_object(stdout: &str) -> Option<Map<String, Value>> {
    let start = pattern!(r"(?m)^\{").find_iter(stdout).last().map_or(0, |found| found.start());
    // Python prints these bare, which is not JSON. Quoted, they can be reported by metric.
    let text = pattern!(r"(?i)(:\s*)(-?(?:nan|infinity|inf))(\s*[,}])").replace_all(&stdout[start..], r#"$1"$2"$3"#);
    serde_json::from_str(&text).ok()
}

/// This machine's system and architecture, and what each probe prints.
pub fn probe(probes: &Probes, root: &Path, timeout_s: u32) -> Result<Result<Environment, Halt>> {
    let mut facts = environment();
    for (fact, command) in probes {
        let finished = shell(command, root, &[], timeout_s)?;
        let value = one_line(&finished.stdout);
        let cause = match &finished.failure {
            _ if finished.skipped => return Ok(Err(Halt::Skipped)),
            Some(failure) => failure,
            None if value.is_empty() => "printed nothing",
            None if value.len() > MAX_FACT_BYTES => "printed more than 1,000 bytes",
            None => {
                facts.insert(fact.clone(), value);
                continue;
            }
        };
        let tail = finished.tail();
        return Ok(Err(Halt::Failed(format!("did not run, because the probe `{command}` of {fact} {cause}{tail}"))));
    }
    Ok(Ok(facts))
}
