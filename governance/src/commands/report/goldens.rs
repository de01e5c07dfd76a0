//! Each golden's versions, with what passed in each, why it changed, and what it rests on.

use super::chart::{Held, chart};
use super::{anchor, link};
use crate::commands::chain::Node;
use crate::project::Project;
use crate::records::band::{self, Environment};
use crate::records::golden::{Golden, is_sealed, live_name, release_of};
use crate::records::logs::Seal;
use crate::records::scalars::WpId;
use crate::repo::golden_history::{Version, versions};
use crate::text::{count, short};
use anyhow::Result;
use maud::{Markup, html};
use std::collections::{BTreeMap, BTreeSet};

/// Older versions are listed, but not drawn.
const DRAWN_VERSIONS: usize = 40;
/// Deeper links of a chain are a click away.
const CHAIN_DEPTH: usize = 8;

pub fn section(project: &Project, chain: &BTreeMap<String, Node>) -> Result<Markup> {
    let mut all: Vec<_> = versions(project.files(), &project.records.policy.paths)?.into_iter().collect();
    all.sort_by_cached_key(|(name, _)| (live_name(name).to_owned(), release_of(name).map(str::to_owned)));
    let is_few = all.iter().filter(|(name, _)| release_of(name).is_none()).count() <= 6;
    Ok(html! {
        @if all.is_empty() { p { "There is no golden." } } @else {
            p.quiet {
                "In a chart, a box is what one run may give, a line the value, dots the seeds of a band, "
                "and dashes the floor. Reseals are orange."
            }
        }
        @for (name, versions) in &all {
            @let path = project.records.policy.paths.golden(name);
            @let reseals = project.records.seals.of(name).filter(|seal| seal.escalation.is_some()).count();
            details.card.copy[release_of(name).is_some()] open[is_few && (release_of(name).is_none() || reseals > 0)] {
                summary {
                    b { (name) } " "
                    span.quiet {
                        @if !project.records.goldens.contains_key(name) { "removed" }
                        @else if is_sealed(name) { "sealed" } @else { "live" }
                        " · " (count(versions.len(), "version"))
                        @if reseals > 0 { " · " (count(reseals, "reseal")) }
                    }
                }
                // Inside, so that following a link opens the card.
                p.quiet id=(anchor(&path)) {
                    code { (path) }
                    @if let Some(golden) = project.records.goldens.get(name) {
                        ", measured by " code { (golden.spec.producer) }
                    }
                }
                (history(project, name, versions))
                @if let Some(node) = chain.get(&path) {
                    h4 { "Rests on" }
                    @if node.rests_on.is_empty() { p.quiet { "It cites nothing." } }
                    (links(node, chain, &mut BTreeSet::from([&*path]), 0))
                }
            }
        }
    })
}

fn history(project: &Project, name: &str, versions: &[Version]) -> Markup {
    // Several seals may have landed in one commit, so each version takes all of them up to its own.
    let mut seals: Vec<&Seal> = project.records.seals.of(name).collect();
    let mut take = |version: &Version| {
        let digest = version.golden.as_ref().map(Golden::digest);
        let end = seals.iter().position(|seal| seal.to == digest).map_or(0, |own| own + 1);
        seals.drain(..end).collect()
    };
    let seals: Vec<Vec<&Seal>> = versions.iter().map(&mut take).collect();
    let series = series(versions);
    let held = |index: usize, (metric, environment): &(&str, Option<&Environment>)| {
        Held::of(&versions[index].golden.as_ref()?.spec, metric, *environment)
    };
    let label = |(metric, environment): &(&str, Option<&Environment>)| {
        html! {
            b { (metric) }
            @if let Some(environment) = environment { span.quiet { " on " (band::describe(environment)) } }
        }
    };
    let is_reseal = |index: usize| seals[index].iter().any(|seal| seal.escalation.is_some());
    let drawn = versions.len().saturating_sub(DRAWN_VERSIONS)..versions.len();
    // A single value that never moved is said better in one line of the table.
    let is_worth_drawing = |one: &(&str, Option<&Environment>)| {
        let states: BTreeSet<_> = drawn.clone().filter_map(|index| Some(held(index, one)?.describe())).collect();
        one.1.is_some() || states.len() > 1
    };
    html! {
        div.charts {
            @for one in series.iter().filter(|one| is_worth_drawing(one)) {
                figure {
                    figcaption { (label(one)) }
                    @let columns = drawn.clone().map(|index| (index + 1, is_reseal(index), held(index, one)));
                    (chart(&columns.collect::<Vec<_>>()))
                }
            }
        }
        div.scroll { table {
            tr { th { "Version" } th { "Date" } th { "Commit" } th { "What passes, where it changed" } th { "Why" } }
            @for (index, version) in versions.iter().enumerate() {
                tr {
                    td { (index + 1) } td.whole { (version.date) }
                    td.whole { code { (version.commit.as_deref().map_or("uncommitted", short)) } }
                    td {
                        @if version.golden.is_none() { "Removed" }
                        @for one in series.iter().filter(|_| version.golden.is_some()) {
                            @let said = |index: Option<usize>| Some(held(index?, one)?.describe());
                            @let (now, before) = (said(Some(index)), said(index.checked_sub(1)));
                            @if now != before { div { (label(one)) ": " (now.as_deref().unwrap_or("not held")) } }
                        }
                    }
                    td { (reasons(&versions[..=index], &seals[index])) }
                }
            }
        } }
    }
}

/// Each metric, once for each environment that has had a band of it.
fn series(versions: &[Version]) -> BTreeSet<(&str, Option<&Environment>)> {
    let specs = || versions.iter().filter_map(|version| Some(&version.golden.as_ref()?.spec));
    let bands = specs().flat_map(|spec| &spec.bands);
    let mut series: BTreeSet<_> =
        bands.flat_map(|band| band.values.keys().map(|metric| (&**metric, Some(&band.environment)))).collect();
    let banded: BTreeSet<&str> = series.iter().map(|(metric, _)| *metric).collect();
    series.extend(
        specs().flat_map(|spec| spec.metrics()).filter(|metric| !banded.contains(metric)).map(|metric| (metric, None)),
    );
    series
}

/// Why the last of these versions came about.
fn reasons(versions: &[Version], seals: &[&Seal]) -> Markup {
    fn updates(version: &Version) -> &[crate::records::golden::Update] {
        version.golden.as_ref().map_or(&[], |golden| &golden.spec.updates)
    }
    let (last, known) =
        (&versions[versions.len() - 1], versions.iter().nth_back(1).map_or(0, |old| updates(old).len()));
    html! {
        @for update in updates(last).iter().skip(known) { div { (update.reason) } }
        @for seal in seals {
            div {
                @if let Some(entry) = seal.escalation {
                    (link(entry)) ", approved by " bdi { (seal.approver.as_deref().unwrap_or_default()) }
                    @if seal.signed == Some(true) { " (signed)" } @else { " (unsigned)" }
                } @else if seal.adds_band() { "First band for its environment" } @else { "First seal" }
            }
        }
    }
}

/// The chain below a record. It stops at work packages, whose dependencies are the graph's to show.
fn links<'a>(node: &'a Node, chain: &'a BTreeMap<String, Node>, seen: &mut BTreeSet<&'a str>, depth: usize) -> Markup {
    html! {
        ul.chain {
            @for id in &node.rests_on {
                li {
                    @match chain.get(id) {
                        Some(next) if seen.insert(id) => {
                            (link(id)) " " bdi { (next.summary) }
                            @if depth < CHAIN_DEPTH && !next.rests_on.is_empty() && id.parse::<WpId>().is_err() {
                                (links(next, chain, seen, depth + 1))
                            }
                        }
                        Some(_) => { (link(id)) span.quiet { " see above" } }
                        None => { (id) span.quiet { " does not exist" } }
                    }
                }
            }
        }
    }
}
