//! `golden check`.

use super::find;
use crate::code::Code;
use crate::commands::advice;
use crate::exec::sampling::Producers;
use crate::output::{Report, table};
use crate::project::Project;
use crate::records::Kind;
use crate::records::golden::Golden;
use crate::records::tier_run::Outcome;
use crate::rules::readings;
use crate::text::decimals;
use anyhow::Result;
use serde_json::json;

pub fn run(project: &Project, names: &[String], tier: &str) -> Result<Report> {
    let records = &project.records;
    let selected: Vec<&Golden> = match names {
        [] => records.all_goldens().filter(|golden| !records.faults.contains_key(&golden.path)).collect(),
        _ => names.iter().map(|name| find(records, name)).collect::<Result<_>>()?,
    };
    let is_golden = |path: &std::path::Path| matches!(records.kind(&path.to_string_lossy()), Some(Kind::Golden(_)));
    let mut findings = project.findings()?;
    findings.retain(|finding| {
        finding.is_error()
            && (Code::of(finding).is_some_and(Code::is_seal_fault) || finding.file.as_deref().is_some_and(is_golden))
    });
    let mut producers = Producers::new(&project.root, records);
    let (mut rows, mut results, mut complete) = (Vec::new(), Vec::new(), true);
    for golden in selected {
        let wanted = golden.tier() == tier || !names.is_empty();
        let checked = wanted.then(|| producers.check(golden)).transpose()?;
        let outcome = checked.as_ref().map_or(Outcome::Skipped, |checked| checked.outcome);
        complete &= !wanted || outcome != Outcome::Skipped;
        let sample = checked.as_ref().and_then(|checked| checked.sample.as_ref());
        let readings = sample.map(|sample| readings::read(golden, sample)).unwrap_or_default();
        findings.extend(checked.into_iter().flat_map(|checked| checked.findings));
        rows.extend(readings.iter().map(|reading| {
            let plain = |number: f64| if reading.is_single() { number } else { decimals(number) };
            let shown = |number: Option<f64>| number.map(|number| plain(number).to_string()).unwrap_or_default();
            let outcome = if reading.passed { Outcome::Passed } else { Outcome::Failed };
            let [value, measured, lower, upper] =
                [reading.value, Some(reading.measured), Some(reading.lower), reading.upper].map(shown);
            [golden.name.clone(), reading.metric.clone(), value, measured, lower, upper, outcome.to_string()]
        }));
        rows.extend(
            readings.is_empty().then(|| [&*golden.name, "", "", "", "", "", &outcome.to_string()].map(str::to_owned)),
        );
        results.push(json!({ "name": golden.name, "outcome": outcome, "metrics": readings }));
    }
    advice::complete(project, &mut findings, None);
    let text = table(["Golden", "Metric", "Value", "Measured", "From", "To", "Outcome"], rows);
    Ok(Report { passed: complete, ..Report::new(text, json!({ "goldens": results })) }.with(findings))
}
