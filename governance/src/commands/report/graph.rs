//! The dependency graph, as SVG.

use super::anchor;
use super::layout::{COLUMNS, Place, places};
use crate::project::Project;
use crate::records::scalars::WpId;
use crate::records::work_package::{Status, WorkPackage};
use crate::text::{count, one_line};
use maud::{Markup, html};
use std::collections::{BTreeMap, BTreeSet};

const WIDTH: usize = 168;
const HEIGHT: usize = 44;
const PITCH: [usize; 2] = [184, 76];
const MARGIN: usize = 10;
/// As many as fit a node. The whole title shows on hovering.
const TITLE_CHARACTERS: usize = 23;
/// A graph of up to this many nodes is small enough to show in full.
const SMALL: usize = 60;

pub fn section(project: &Project) -> Markup {
    let state = project.state();
    let all: Vec<&WorkPackage> = project.records.all_work_packages().collect();
    let left = all.iter().filter(|wp| ![Status::Done, Status::Dropped].contains(&state.status(wp)));
    let wanted: BTreeSet<WpId> = left.flat_map(|wp| wp.front.dependencies.iter().copied().chain([wp.id])).collect();
    let current: Vec<&WorkPackage> = all.iter().copied().filter(|wp| wanted.contains(&wp.id)).collect();
    html! {
        @if all.is_empty() {
            p { "There is no work package." }
        } @else {
            p.quiet { "Each stands below what it depends on. Point at one to light its links; click for its record." }
            @if all.len() <= SMALL || current.len() == all.len() {
                (drawing(project, &all))
            } @else {
                @if !current.is_empty() {
                    h3 { "What is left, and what that depends on directly" }
                    (drawing(project, &current))
                }
                details { summary { "All " (count(all.len(), "work package")) } (drawing(project, &all)) }
            }
        }
    }
}

fn drawing(project: &Project, nodes: &[&WorkPackage]) -> Markup {
    let index: BTreeMap<WpId, usize> = nodes.iter().enumerate().map(|(index, wp)| (wp.id, index)).collect();
    let shown = |wp: &&WorkPackage| wp.front.dependencies.iter().filter_map(|id| index.get(id).copied()).collect();
    let dependencies: Vec<Vec<usize>> = nodes.iter().map(shown).collect();
    let places = places(&dependencies);
    let rows = places.iter().map(|place| place.row + 1).max().unwrap_or(0);
    let [width, height] =
        [(COLUMNS - 1) * PITCH[0] + WIDTH, rows.saturating_sub(1) * PITCH[1] + HEIGHT].map(|size| size + 2 * MARGIN);
    // SVG paints in order. From the bottom up, every edge passes behind the nodes above its end.
    let mut order: Vec<usize> = (0..nodes.len()).collect();
    order.sort_by_key(|node| std::cmp::Reverse(places[*node].row));
    html! {
        div.graph {
            svg width=(width) height=(height) role="group" aria-label="Dependency graph" {
                @for node in order {
                    @let (wp, [x, y]) = (nodes[node], corner(places[node]));
                    @let status = project.state().status(wp);
                    g.node.(status) {
                        @for from in &dependencies[node] { path d=(edge(places[*from], places[node])) {} }
                        a href={ "#" (anchor(&wp.id.to_string())) } {
                            title { (wp.id) ": " (wp.front.title) }
                            rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="5" {}
                            text.name x=(x + 8) y=(y + 17) { (wp.id) }
                            text.state x=(x + WIDTH - 8) y=(y + 17) { (status) }
                            svg x=(x + 8) y=(y + 20) width=(WIDTH - 12) height="22" {
                                text y="15" { (shortened(&wp.front.title)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn corner(place: Place) -> [usize; 2] {
    [MARGIN + place.column * PITCH[0], MARGIN + place.row * PITCH[1]]
}

/// An edge that skips rows runs down the gap beside its target's column, where no node is.
fn edge(from: Place, to: Place) -> String {
    let ([x0, y0], [x1, y1]) = (corner(from), corner(to));
    let (x0, y0, x1, gap) = (x0 + WIDTH / 2, y0 + HEIGHT, x1 + WIDTH / 2, PITCH[1] - HEIGHT);
    let bend = |x0: usize, y0: usize, x1: usize| format!("C{x0} {0} {x1} {0} {x1} {1}", y0 + gap / 2, y0 + gap);
    match to.row.saturating_sub(from.row) {
        0 => format!("M{x0} {y0}L{x1} {y1}"),
        1 => format!("M{x0} {y0}{}", bend(x0, y0, x1)),
        _ => {
            let lane = if from.column < to.column { x1 - PITCH[0] / 2 } else { x1 + PITCH[0] / 2 };
            format!("M{x0} {y0}{}V{}{}", bend(x0, y0, lane), y1 - gap, bend(lane, y1 - gap, x1))
        }
    }
}

fn shortened(title: &str) -> String {
    let title = one_line(title);
    match title.char_indices().nth(TITLE_CHARACTERS) {
        Some(_) => title.chars().take(TITLE_CHARACTERS - 1).chain(['…']).collect(),
        None => title,
    }
}
