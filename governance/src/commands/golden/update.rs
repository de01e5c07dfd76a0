//! `golden update`.

use super::{ESCALATE, TermFlags, banding, find, refused, require_passing, write};
use crate::code::Code;
use crate::exec::sampling::Producers;
use crate::output::{Report, refusal};
use crate::project::Project;
use crate::records::band::FIRST_SEED;
use crate::records::golden::{Golden, is_sealed};
use crate::records::tier_run::Outcome;
use crate::rules::readings;
use crate::text::{list, quote};
use anyhow::{Result, ensure};
use plumbline_findings::Finding;

pub fn run(project: &Project, names: &[String], reason: &str, flags: &TermFlags) -> Result<Report> {
    let (records, terms) = (&project.records, &flags.to_terms());
    ensure!(flags.is_empty() || !names.is_empty(), "name the golden whose terms change");
    let selected: Vec<&Golden> = match names {
        [] => records.all_goldens().filter(|golden| !is_sealed(&golden.name)).collect(),
        _ => names.iter().map(|name| find(records, name)).collect::<Result<_>>()?,
    };
    let (mut producers, mut updated) = (Producers::new(&project.root, records), Vec::new());
    let mut notes = Vec::new();
    for golden in selected {
        if is_sealed(&golden.name) {
            return Err(refused(
                format!("{} is sealed", golden.name),
                &format!("{ESCALATE} --golden {}", quote(&golden.name)),
                &golden.path,
            ));
        }
        let wanted = banding::with_new_terms(golden, terms)?;
        if let Some(count) = flags.seeds.or(wanted.spec.bands.first().map(|band| band.seeds.len() as u32)) {
            if !names.is_empty() || producers.check(golden)?.outcome == Outcome::Failed {
                updated.push(banding::remeasured(&mut producers, golden, terms, count, Some(reason))?);
            }
            continue;
        }
        let sample = producers.require(&wanted.spec, &[FIRST_SEED])?;
        let readings = readings::read(golden, &sample);
        let held = wanted.spec.metrics();
        let others: Vec<_> = sample
            .first
            .metrics
            .keys()
            .filter(|metric| !held.contains(&***metric) && !terms.drop.contains(metric))
            .collect();
        if let Some(first) = others.first() {
            let message = format!(
                "the producer also prints {}, which {} does not hold",
                list(others.iter().take(20)),
                golden.name
            );
            let command = format!(
                "plumb golden update {} --reason TEXT --tolerance {}",
                quote(&golden.name),
                quote(&format!("{first}=0"))
            );
            notes.push(
                Finding::note(Code::Review, message, format!("to hold one, give it a tolerance:\n{command}"))
                    .in_file(&golden.path),
            );
        }
        let unmoved = terms.is_empty()
            && readings.len() == golden.spec.metrics().len()
            && readings.iter().all(|reading| if names.is_empty() { reading.passed } else { !reading.moved() });
        if !unmoved {
            let values = banding::single_values(&wanted, terms, &sample);
            let new = golden.changed(&values, terms, Some(reason)).map_err(refusal)?;
            require_passing(&new, &sample)?;
            updated.push(new);
        }
    }
    let mut report = write(project, "Updated", &updated.iter().collect::<Vec<_>>())?;
    report.findings.extend(notes);
    Ok(report)
}
