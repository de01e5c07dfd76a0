//! Drafts a trigger-4 entry: every move of the sealed goldens that fail, and of their copies.

use super::draft::Draft;
use super::evidence::nothing_to_ask;
use super::open::Open;
use crate::commands::golden::find;
use crate::exec::producer::Producers;
use crate::project::Project;
use crate::records::escalation::{GoldenChange, Request};
use crate::records::golden::{Golden, Metrics, Terms, is_sealed, live_name};
use crate::records::logs::Seal;
use crate::records::markdown::literal;
use crate::records::policy::DEFAULT_TIER;
use crate::records::tier_run::Outcome;
use crate::rules::goldens::{Reading, read};
use crate::text::list;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

pub fn draft(flags: &Open, project: &Project) -> Result<Draft> {
    let (records, terms, content) = (&project.records, flags.terms.to_terms(), project.content());
    ensure!(terms.is_empty() || !flags.golden.is_empty(), "name the golden to change with --golden");
    project.require_sound(|code| code.starts_with("seal-") || code == "golden-invalid")?;
    let mut producers = Producers::new(&project.root, records);
    // The entry has to show what the gate saw, and an accelerator run is not repeated lightly.
    let failed: Vec<_> =
        project.local.runs.values().filter(|run| run.was_on(&content) && run.outcome == Outcome::Failed).collect();
    failed.iter().for_each(|run| producers.recall(&run.measured));

    let named: Vec<&Golden> = flags.golden.iter().map(|name| find(records, name)).collect::<Result<_>>()?;
    let mut families: BTreeSet<&str> = named.iter().map(|golden| live_name(&golden.name)).collect();
    let in_tier = |golden: &Golden| match &flags.tier {
        Some(tier) => golden.tier().eq_ignore_ascii_case(tier),
        None if failed.is_empty() => golden.tier() == DEFAULT_TIER,
        None => failed.iter().any(|run| run.tier == golden.tier()),
    };
    for golden in records.all_goldens().filter(|golden| named.is_empty() && is_sealed(&golden.name) && in_tier(golden))
    {
        // A producer that no longer runs is a reason to ask, too: for the golden's removal.
        if !producers.check(golden)?.1.is_empty() {
            families.insert(live_name(&golden.name));
        }
    }

    let mut draft = Draft::default();
    let mut changes = Vec::new();
    for golden in records.all_goldens().filter(|golden| families.contains(live_name(&golden.name))) {
        // Naming a frozen copy means that copy alone. Naming the live golden means all of them.
        let is_named = named.iter().any(|named| named.name == golden.name || named.name == live_name(&golden.name));
        if !named.is_empty() && !is_named {
            continue;
        }
        let retermed = golden.changed(&Metrics::new(), &terms, None).map_err(crate::output::refusal)?;
        let (measured, faults) = producers.check(&retermed)?;
        let moves: Vec<Reading> =
            read(&retermed, &measured.unwrap_or_default()).into_iter().filter(Reading::moved).collect();
        if moves.is_empty() && faults.is_empty() && !is_named {
            continue;
        }
        draft.symptom.push(evidence(
            project,
            golden,
            &moves,
            faults.iter().filter(|fault| !fault.code.ends_with("-moved")),
        ));
        changes.push(change(project, golden, &moves, &terms)?);
    }
    let sealed: Vec<&String> = changes.iter().map(|change| &change.name).filter(|name| is_sealed(name)).collect();
    if sealed.is_empty() {
        return Err(nothing_to_ask(
            "no sealed golden has moved",
            "name an accelerator tier with --tier, or a sealed golden with --golden",
        ));
    }
    draft.title = format!("Change the sealed golden {}", list(sealed));
    let terms: String = terms.describe().map(|term| format!(", {}", literal(&term))).collect();
    draft.options = vec![
        format!("Reseal at the measured values{terms}."),
        "Remove the golden.".into(),
        "Keep it, and re-scope the work package.".into(),
    ];
    draft.request = Request { goldens: changes, ..Request::default() };
    Ok(draft)
}

fn change(project: &Project, golden: &Golden, moves: &[Reading], terms: &Terms) -> Result<GoldenChange> {
    let old: Metrics = moves.iter().filter_map(|reading| Some((reading.metric.clone(), reading.value?))).collect();
    let new: Metrics = moves
        .iter()
        .filter(|reading| reading.value.is_some())
        .map(|reading| (reading.metric.clone(), reading.measured))
        .collect();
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

fn evidence<'a>(
    project: &Project,
    golden: &Golden,
    moves: &[Reading],
    faults: impl Iterator<Item = &'a plumbline_findings::Finding>,
) -> String {
    let earlier: Vec<_> = project.records.seals.of(&golden.name).filter_map(|seal| seal.escalation).collect();
    let ordinal = ["first", "second", "third", "fourth", "fifth"]
        .get(earlier.len())
        .map_or(format!("{}th", earlier.len() + 1), |word| (*word).into());
    let history = match earlier.is_empty() {
        _ if !is_sealed(&golden.name) => "the live copy".to_owned(),
        true => "this would be its first override".to_owned(),
        false => format!("this would be its {ordinal} override, after {}", list(earlier)),
    };
    let moves = moves.iter().map(|reading| {
        format!("{}: {}", reading.describe(), if reading.passed { "within tolerance" } else { "fails" })
    });
    let faults = faults.filter_map(|fault| fault.message.lines().next().map(str::to_owned));
    format!(
        "{} ({history}){}",
        literal(&golden.path),
        moves.chain(faults).map(|line| format!("\n  - {}", literal(&line))).collect::<String>()
    )
}
