//! Drafts a trigger-4 entry: every move of the sealed goldens that fail, and of their copies.

use super::band_option;
use super::draft::Draft;
use super::evidence::nothing_to_ask;
use crate::code::Code;
use crate::commands::golden::{banding, find};
use crate::exec::sampling::Producers;
use crate::output::refusal;
use crate::project::Project;
use crate::records::band::FIRST_SEED;
use crate::records::escalation::GoldenChange;
use crate::records::golden::{Golden, Metrics, Terms, is_sealed, live_name};
use crate::records::logs::Seal;
use crate::records::markdown::literal;
use crate::records::policy::DEFAULT_TIER;
use crate::records::tier_run::Outcome;
use crate::rules::readings::{Reading, Sample, missing, read};
use crate::text::list;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Question<'a> {
    /// The goldens to ask about. With none, those that fail.
    pub goldens: &'a [String],
    pub tier: Option<&'a str>,
    pub terms: Terms,
    pub seeds: Option<u32>,
    /// Whether to run more seeds, in order to offer a band.
    pub offers_band: bool,
}

pub fn draft(question: &Question<'_>, project: &Project) -> Result<Draft> {
    let (records, terms, content) = (&project.records, &question.terms, project.content());
    ensure!(terms.is_empty() || !question.goldens.is_empty(), "name the golden to change with --golden");
    project.require_sound(|code| code.is_seal_fault() || code == Code::GoldenInvalid)?;
    let mut producers = Producers::new(&project.root, records);
    // The entry has to show what the gate saw, and an accelerator run is too costly to repeat.
    let failed: Vec<_> =
        project.local.runs.values().filter(|run| run.was_on(&content) && run.outcome == Outcome::Failed).collect();
    failed.iter().for_each(|run| producers.recall(run));

    let named: Vec<&Golden> = question.goldens.iter().map(|name| find(records, name)).collect::<Result<_>>()?;
    let mut families: BTreeSet<&str> = named.iter().map(|golden| live_name(&golden.name)).collect();
    let in_tier = |golden: &Golden| match question.tier {
        Some(tier) => golden.tier().eq_ignore_ascii_case(tier),
        None if failed.is_empty() => golden.tier() == DEFAULT_TIER,
        None => failed.iter().any(|run| run.tier == golden.tier()),
    };
    for golden in records.all_goldens().filter(|golden| named.is_empty() && is_sealed(&golden.name) && in_tier(golden))
    {
        // A producer that no longer runs is a reason to ask, too: for the golden's removal.
        if producers.check(golden)?.outcome == Outcome::Failed {
            families.insert(live_name(&golden.name));
        }
    }

    let mut draft = Draft::default();
    let (mut changes, mut as_bands) = (Vec::new(), Vec::new());
    for golden in records.all_goldens().filter(|golden| families.contains(live_name(&golden.name))) {
        // Naming a frozen copy means that copy alone. Naming the live golden means all of them.
        let is_named = named.iter().any(|named| named.name == golden.name || named.name == live_name(&golden.name));
        if !named.is_empty() && !is_named {
            continue;
        }
        let with_new_terms = golden.changed(&Metrics::new(), terms, None).map_err(refusal)?;
        let checked = producers.check(&with_new_terms)?;
        let mut moves = checked.sample.as_ref().map(|sample| read(&with_new_terms, sample)).unwrap_or_default();
        moves.retain(Reading::moved);
        if moves.is_empty() && checked.outcome != Outcome::Failed && !is_named {
            continue;
        }
        let faults = checked.findings.iter().filter(|fault| {
            fault.is_error() && !matches!(Code::of(fault), Some(Code::GoldenMoved | Code::SealedMoved))
        });
        let mut lines: Vec<String> = moves.iter().map(describe).collect();
        lines.extend(faults.filter_map(|fault| fault.message.lines().next().map(str::to_owned)));
        let mut terms = terms.clone();
        let mut as_band = None;
        if !with_new_terms.spec.bands.is_empty() {
            let sample = match question.seeds {
                Some(count) => Some(banding::measure(&mut producers, &with_new_terms, count)?),
                None => checked.sample.and_then(|sample| gate_runs(&with_new_terms, sample, &moves)),
            };
            terms.band =
                sample.map(|sample| banding::band_of(&with_new_terms, &terms, &sample)).transpose().map_err(refusal)?;
            lines.extend(terms.band.iter().flat_map(|band| band_option::evidence(&with_new_terms, band)));
        } else if question.offers_band && checked.sample.is_some() && (!moves.is_empty() || question.seeds.is_some()) {
            match band_option::offer(&mut producers, &with_new_terms, &terms, question.seeds)? {
                Ok(band) => {
                    lines.extend(band_option::evidence(&with_new_terms, &band));
                    as_band = Some(change(project, golden, &moves, &Terms { band: Some(band), ..terms.clone() })?);
                }
                Err(cause) => lines.push(format!("no band is offered: {cause}")),
            }
        }
        draft.symptom.push(evidence(project, golden, &lines));
        changes.push(change(project, golden, &moves, &terms)?);
        as_bands.push(as_band);
    }
    let sealed: Vec<&String> = changes.iter().map(|change| &change.name).filter(|name| is_sealed(name)).collect();
    if sealed.is_empty() {
        return Err(nothing_to_ask(
            "no sealed golden has moved",
            "name an accelerator tier with --tier, or a sealed golden with --golden",
        ));
    }
    draft.title = format!("Change the sealed golden {}", list(sealed));
    let band_seeds = as_bands.iter().flatten().find_map(|change| Some(change.terms.band.as_ref()?.seeds.len()));
    let terms: String = terms.describe().map(|term| format!(", {}", literal(&term))).collect();
    draft.options = vec![
        format!("Reseal at the measured values{terms}."),
        "Remove the golden.".into(),
        "Keep it, and re-scope the work package.".into(),
    ];
    if let Some(count) = band_seeds {
        draft.options.push(format!("Reseal as a band of {count} seeds{terms}."));
        let or_single = |(band, single): (Option<GoldenChange>, &GoldenChange)| band.unwrap_or_else(|| single.clone());
        draft.request.as_bands = as_bands.into_iter().zip(&changes).map(or_single).collect();
    }
    draft.request.goldens = changes;
    Ok(draft)
}

/// The runs that raised and confirmed an alarm, cut to the size of the band. Always the last one is left out.
fn gate_runs(golden: &Golden, mut sample: Sample, moves: &[Reading]) -> Option<Sample> {
    if moves.iter().all(Reading::is_single) || !missing(golden, &sample).is_empty() {
        return None;
    }
    sample.runs.pop_last();
    sample.runs.insert(FIRST_SEED, sample.first.clone());
    Some(sample)
}

fn change(project: &Project, golden: &Golden, moves: &[Reading], terms: &Terms) -> Result<GoldenChange> {
    let is_banded = |metric: &String| terms.band.as_ref().is_some_and(|band| band.values.contains_key(metric));
    let singles = || moves.iter().filter(|reading| reading.is_single() && reading.value.is_some());
    let old: Metrics = singles().filter_map(|reading| Some((reading.metric.clone(), reading.value?))).collect();
    let mut new: Metrics = singles().map(|reading| (reading.metric.clone(), reading.measured)).collect();
    new.retain(|metric, _| !is_banded(metric));
    Ok(GoldenChange {
        name: golden.name.clone(),
        old_digest: golden.digest(),
        new_digest: golden.changed(&new, terms, None)?.digest(),
        previous_seal: project.records.seals.of(&golden.name).next_back().map(Seal::digest),
        old,
        new,
        terms: terms.clone(),
    })
}

fn describe(reading: &Reading) -> String {
    format!("{}: {}", reading.describe(), if reading.passed { "within tolerance" } else { "fails" })
}

fn evidence(project: &Project, golden: &Golden, lines: &[String]) -> String {
    let earlier: Vec<_> = project.records.seals.of(&golden.name).filter_map(|seal| seal.escalation).collect();
    let ordinal = ["first", "second", "third", "fourth", "fifth"]
        .get(earlier.len())
        .map_or(format!("{}th", earlier.len() + 1), |word| (*word).into());
    let history = match earlier.is_empty() {
        _ if !is_sealed(&golden.name) => "the live copy".to_owned(),
        true => "this would be its first override".to_owned(),
        false => format!("this would be its {ordinal} override, after {}", list(earlier)),
    };
    let lines: String = lines.iter().map(|line| format!("\n  - {}", literal(line))).collect();
    format!("{} ({history}){lines}", literal(&golden.path))
}
