//! `golden update`.

use super::{ESCALATE, find, refused, require_passing, write};
use crate::exec::producer::Producers;
use crate::output::{Report, refusal};
use crate::project::Project;
use crate::records::golden::{Golden, Terms, is_sealed};
use crate::rules::goldens;
use crate::text::quote;
use anyhow::{Result, ensure};

pub fn run(project: &Project, names: &[String], reason: &str, terms: &Terms) -> Result<Report> {
    let records = &project.records;
    ensure!(terms.is_empty() || !names.is_empty(), "name the golden whose terms change");
    let selected: Vec<&Golden> = match names {
        [] => records.all_goldens().filter(|golden| !is_sealed(&golden.name)).collect(),
        _ => names.iter().map(|name| find(records, name)).collect::<Result<_>>()?,
    };
    let (mut producers, mut updated) = (Producers::new(&project.root, records), Vec::new());
    for golden in selected {
        if is_sealed(&golden.name) {
            return Err(refused(
                format!("{} is sealed", golden.name),
                &format!("{ESCALATE} --golden {}", quote(&golden.name)),
                &golden.path,
            ));
        }
        let (metrics, others) =
            producers.require(terms.producer.as_ref().unwrap_or(&golden.spec.producer), golden.spec.timeout_s)?;
        let readings = goldens::read(golden, &metrics);
        let unmoved = terms.is_empty()
            && readings.len() == golden.spec.metrics().len()
            && readings.iter().all(|reading| if names.is_empty() { reading.passed } else { !reading.moved() });
        if !unmoved {
            let held =
                |metric: &String| golden.spec.values.contains_key(metric) || terms.tolerances.contains_key(metric);
            let values = metrics.clone().into_iter().filter(|(metric, _)| held(metric)).collect();
            let new = golden.changed(&values, terms, Some(reason)).map_err(refusal)?;
            require_passing(&new, &metrics, &others)?;
            updated.push(new);
        }
    }
    write(project, "Updated", &updated.iter().collect::<Vec<_>>())
}
