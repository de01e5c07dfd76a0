//! The scores by class, and the confusion matrix.

use super::analysis::{Analysis, MIN_SCORE};
use crate::tasks::Metric;
use maud::{Markup, html};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// More would not fit a screen.
const MAX_CONFUSED_CLASSES: usize = 40;

fn figure(value: Option<f64>) -> Markup {
    html! { td { @if let Some(value) = value { (format!("{value:.3}")) } @else { "–" } } }
}

pub fn classes(names: &[String], results: &[Metric], analysis: &Analysis) -> Markup {
    html! {
        div.scroll { table {
            thead { tr {
                th { "Class" } th { "Objects" } @for name in ["Precision", "Recall"] { th { (name) " at " (MIN_SCORE) } }
                @for result in results { @for name in ["AP50", "AP50-95"] { th { (result.prefix.replace('_', " ")) (name) } } }
            } }
            tbody { @for (&class, counts) in &analysis.by_class { tr {
                th { (names[class]) } td { (counts.right + counts.missed) } (figure(counts.precision())) (figure(counts.recall()))
                @for result in results {
                    @let scores = result.scores.classes.iter().find(|scores| scores.class == class);
                    (figure(scores.map(|scores| scores.ap50))) (figure(scores.map(|scores| scores.ap50_95)))
                }
            } } }
        } }
    }
}

pub fn confusion(names: &[String], analysis: &Analysis) -> Markup {
    let mut busiest: Vec<_> = analysis.by_class.iter().collect();
    busiest.sort_by_key(|(_, counts)| Reverse(counts.right + counts.wrong + counts.missed));
    let shown: BTreeSet<_> = busiest.iter().take(MAX_CONFUSED_CLASSES).map(|(class, _)| Some(**class)).collect();
    let shown: Vec<_> = shown.into_iter().chain([None]).collect();
    let name =
        |class: Option<usize>| html! { @if let Some(class) = class { (names[class]) } @else { i { "nothing" } } };
    let count = |row, column| analysis.confusion.get(&(row, column)).copied().unwrap_or(0);
    html! {
        @if busiest.len() > MAX_CONFUSED_CLASSES { p { "The " (MAX_CONFUSED_CLASSES) " commonest of " (busiest.len()) " classes." } }
        div.scroll { table.matrix {
            thead { tr { th { "Labelled ↓ Detected →" } @for &column in &shown { th { (name(column)) } } } }
            tbody { @for &row in &shown { tr {
                th { (name(row)) }
                @let total: usize = shown.iter().map(|&column| count(row, column)).sum();
                @for &column in &shown {
                    @let (cell, tint) = (count(row, column), if row == column { "0 114 178" } else { "213 94 0" });
                    @if cell == 0 { td {} } @else {
                        td style=(format!("background:rgb({tint}/{:.2})", 0.1 + 0.5 * cell as f64 / total as f64)) { (cell) }
                    }
                }
            } } }
        } }
    }
}
