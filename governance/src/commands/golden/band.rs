//! `golden band`: the first band for an environment, in a golden and all of its copies.

use super::{banding, find, write};
use crate::code::Code;
use crate::exec::sampling::Producers;
use crate::output::{Report, refusal};
use crate::project::Project;
use crate::records::golden::{Terms, is_sealed, live_name};
use crate::rules::bands;
use crate::text::quote;
use anyhow::Result;

pub fn run(project: &Project, name: &str, seeds: Option<u32>) -> Result<Report> {
    let records = &project.records;
    let named = find(records, name)?;
    project.require_sound(|code| code.is_seal_fault() || code == Code::LedgerRewritten)?;
    let (mut producers, mut banded) = (Producers::new(&project.root, records), Vec::new());
    for golden in records.all_goldens().filter(|golden| live_name(&golden.name) == live_name(&named.name)) {
        let Some(other) = golden.spec.bands.first() else { continue };
        let here = producers
            .environment(&golden.spec)?
            .map_err(|no_result| refusal(no_result.finding(&golden.spec.producer)))?;
        if golden.spec.band_in(&here).is_none() {
            let sample = banding::measure(&mut producers, golden, seeds.unwrap_or(other.seeds.len() as u32))?;
            let band = banding::band_of(golden, &Terms::default(), &sample).map_err(refusal)?;
            banded.push(bands::with_new_band(golden, &band).map_err(refusal)?);
        }
    }
    if banded.is_empty() {
        let cause = if named.spec.bands.is_empty() { "holds single values" } else { "has a band here already" };
        let help = match is_sealed(&named.name) {
            true => {
                format!("ask for a new one:\nplumb escalation open --trigger 4 --golden {} --seeds", quote(&named.name))
            }
            false => format!("measure a new one:\nplumb golden update {} --reason TEXT --seeds", quote(&named.name)),
        };
        return Err(refusal(bands::refused(named, format!("{} {cause}", named.name), &help)));
    }
    write(project, "Added a band to", &banded.iter().collect::<Vec<_>>())
}
