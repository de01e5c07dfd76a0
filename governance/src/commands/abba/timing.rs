//! Makes the runs of a speed record.

use super::Abba;
use crate::code::Code;
use crate::exec::process::shell;
use crate::exec::producer::{self, NoResult, last_object};
use crate::output::{progress, refusal};
use crate::records::band::Environment;
use crate::records::scalars::{Date, Format};
use crate::records::speed::{Arm, SpeedRecord, TimedRun};
use crate::repo::location::Location;
use crate::repo::manifest::content_digest;
use crate::text::{digest, one_line, pattern};
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::Value;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

/// File times advance in ticks of up to 10 ms. After this pause, a file that is written has a new time.
const FILE_TICK: Duration = Duration::from_millis(20);

pub fn measure(flags: &Abba, commands: [String; 2]) -> Result<SpeedRecord> {
    let (machine, (commit, modified)) = (machine(flags)?, revision().unwrap_or_default());
    let mut runs = Vec::new();
    for (kind, pairs) in [("warm-up pair", flags.warmup as usize), ("pair", flags.pairs)] {
        runs.clear();
        for (index, arm) in Arm::order(pairs).enumerate() {
            let (line, which) = (&commands[arm as usize], format!("{kind} {} of {pairs}", index / 2 + 1));
            progress(&format!("{which}, {}: {}", arm.letter(), one_line(line)));
            runs.push(run(flags, arm, line)?.map_err(|cause| {
                let message = format!("in {which}, command {} {cause}", arm.letter());
                refusal(Finding::error(Code::RunFailed, message, "fix it: no run is left out of a speed record"))
            })?);
        }
    }
    let (metric, warmup) = (flags.metric.clone(), flags.warmup);
    Ok(SpeedRecord { format: Format, date: Date::today(), commit, modified, machine, commands, metric, warmup, runs })
}

/// One run, or how it failed as the end of a sentence.
fn run(flags: &Abba, arm: Arm, line: &str) -> Result<Result<TimedRun, String>> {
    let shared = flags.output.iter().map(|path| (path.display().to_string(), path));
    let apart = flags
        .outputs
        .chunks(2)
        .map(|pair| (format!("{} and {}", pair[0].display(), pair[1].display()), &pair[arm as usize]));
    let files: Vec<_> = shared.chain(apart).map(|(name, path)| (name, path, changed_at(path))).collect();
    if !files.is_empty() {
        std::thread::sleep(FILE_TICK);
    }
    let finished = shell(line, Path::new("."), &[], flags.timeout)?;
    let read = || {
        if let Some(failure) = finished.failure.as_deref().or(finished.skipped.then_some("cannot run on this machine"))
        {
            return Err(format!("{failure}{}", finished.tail()));
        }
        let printed = last_object(&finished.stdout).unwrap_or_default();
        let field =
            |key: &str| printed.get(key).ok_or(format!("printed no JSON object with `{key}`{}", finished.tail()));
        let number = |key: &str, least: f64| {
            let value = field(key)?;
            value
                .as_f64()
                .filter(|number| *number >= least)
                .ok_or(format!("printed {value} for `{key}`, not a positive number"))
        };
        let mut outputs = BTreeMap::new();
        for (name, path, before) in &files {
            // Otherwise the file that the other command wrote would be compared with itself.
            if changed_at(path) == *before {
                return Err(format!("did not write {}", path.display()));
            }
            let hash = content_digest(path).map_err(|error| format!("left {} unreadable: {error}", path.display()))?;
            outputs.insert(name.clone(), hash);
        }
        for key in &flags.same {
            outputs.insert(key.clone(), digest(field(key)?.to_string()));
        }
        let is_peak = |(key, value): &(&String, &Value)| key.to_lowercase().starts_with("peak") && value.is_number();
        let peaks = printed.iter().filter(is_peak).map(|(key, _)| key).filter(|_| flags.memory.is_empty());
        let memory = flags.memory.iter().chain(peaks).map(|key| Ok((key.clone(), number(key, 0.0)?)));
        let memory = memory.collect::<Result<_, String>>()?;
        let value = flags.metric.as_ref().map_or(Ok(finished.seconds), |key| number(key, f64::MIN_POSITIVE))?;
        Ok(TimedRun { arm, seconds: finished.seconds, value, memory, outputs })
    };
    Ok(read())
}

/// The time of the last change, which unlike that of modification no `cp -p` can set back.
fn changed_at(path: &Path) -> Option<(i64, i64)> {
    path.metadata().ok().map(|metadata| (metadata.ctime(), metadata.ctime_nsec()))
}

fn machine(flags: &Abba) -> Result<Environment> {
    let probes = flags.probe.iter().cloned().collect();
    let mut facts = producer::probe(&probes, Path::new("."), flags.timeout)?.map_err(|no_result| {
        let cause = if let NoResult::Failed(cause) = &no_result { cause } else { "cannot run on this machine" };
        refusal(Finding::error(Code::RunFailed, format!("the comparison {cause}"), "fix the probe"))
    })?;
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let processor = pattern!(r"(?m)^model name\s*:(.+)").captures(&cpu).map(|found| one_line(&found[1]));
    let cores = std::thread::available_parallelism().ok().map(|cores| cores.to_string());
    for (fact, value) in [("processor", processor), ("cores", cores)] {
        value.into_iter().for_each(|value| _ = facts.entry(fact.into()).or_insert(value));
    }
    Ok(facts)
}

/// `HEAD`, and whether tracked files differ from it. A machine that only runs things may have no repository.
fn revision() -> Option<(Option<String>, bool)> {
    let repo = Location::here().ok()?.repo;
    let head = repo.head().ok()?.peel_to_commit().ok()?.id().to_string();
    let changes = repo.statuses(Some(git2::StatusOptions::new().include_untracked(false))).ok()?.len();
    Some((Some(head), changes > 0))
}
