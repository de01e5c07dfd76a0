//! One metric over the versions of its golden, as SVG.

use crate::records::band::Environment;
use crate::records::golden::Spec;
use crate::text::decimals;
use maud::{Markup, html};

const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 130.0;
/// Room for the labels of the scale, and of the versions.
const LEFT: f64 = 76.0;
const BOTTOM: f64 = 20.0;
const TOP: f64 = 10.0;
/// More labels would run into each other.
const LABELS: usize = 10;

/// The results of one run that one version of the golden accepts.
pub struct Held {
    /// The value, or the band's mean. A floor may stand alone.
    pub centre: Option<f64>,
    pub lower: f64,
    pub upper: f64,
    pub floor: Option<f64>,
    /// The raw values of a band.
    pub seeds: Vec<f64>,
}

impl Held {
    pub fn of(spec: &Spec, metric: &str, environment: Option<&Environment>) -> Option<Self> {
        let floor = spec.floors.get(metric).copied();
        if spec.banded().any(|banded| banded == metric) {
            let band = spec.band_in(environment?)?;
            let [mean, lower, upper] = spec.band_edges(band, metric, 1)?;
            return Some(Self { centre: Some(mean), lower, upper, floor, seeds: band.values[metric].clone() });
        }
        let (centre, (lower, upper)) = (spec.values.get(metric).copied(), spec.edges(metric));
        centre.or(floor).map(|_| Self { centre, lower, upper, floor, seeds: Vec::new() })
    }

    /// "0.5791, from 0.420373 to 0.737827 (9 seeds)".
    pub fn describe(&self) -> String {
        let [lower, upper] = [self.lower, self.upper].map(decimals);
        match (self.centre.map(decimals), self.seeds.len()) {
            (None, _) => format!("at least {lower}"),
            (Some(value), 0) if self.lower == self.upper => format!("exactly {value}"),
            (Some(value), 0) => format!("{value}, from {lower} to {upper}"),
            (Some(mean), seeds) => format!("{mean}, from {lower} to {upper} (band of {seeds} seeds)"),
        }
    }
}

/// One column for each version, which is numbered and may be a reseal.
pub fn chart(columns: &[(usize, bool, Option<Held>)]) -> Markup {
    let all = columns.iter().filter_map(|(.., held)| held.as_ref());
    let numbers = all.flat_map(|held| held.seeds.iter().copied().chain(held.floor).chain([held.lower, held.upper]));
    let finite = numbers.filter(|number| number.is_finite());
    let (least, most) =
        finite.fold((f64::MAX, f64::MIN), |(least, most), number| (least.min(number), most.max(number)));
    let y = |number: f64| {
        let share = if most > least { (number - least) / (most - least) } else { f64::from(number > most) / 2.0 + 0.5 };
        (10.0 * (HEIGHT - BOTTOM - share.clamp(0.0, 1.0) * (HEIGHT - BOTTOM - TOP))).round() / 10.0
    };
    let pitch = (WIDTH - LEFT) / columns.len() as f64;
    let half = (0.35 * pitch).min(28.0).round().max(1.0);
    html! {
        svg.chart width=(WIDTH) height=(HEIGHT) role="img" aria-label="What passes, in each version" {
            @for end in [most].into_iter().chain((most > least).then_some(least)) {
                path.rule d={ "M" (LEFT) " " (y(end)) "H" (WIDTH) } {}
                text.scale x=(LEFT - 5.0) y=(y(end) + 4.0) { (scale_label(end)) }
            }
            @for (index, (number, is_reseal, held)) in columns.iter().enumerate() {
                @let x = (LEFT + (index as f64 + 0.5) * pitch).round();
                g.resealed[*is_reseal] {
                    @if index % columns.len().div_ceil(LABELS) == 0 { text.version x=(x) y=(HEIGHT - 4.0) { (number) } }
                    @if let Some(held) = held {
                        title { "Version " (number) ": " (held.describe()) }
                        rect x=(x - half) y=(y(held.upper)) width=(2.0 * half) height=(y(held.lower) - y(held.upper)) {}
                        @if let Some(floor) = held.floor {
                            path.floor d={ "M" (x - half - 4.0) " " (y(floor)) "h" (2.0 * half + 8.0) } {}
                        }
                        @if let Some(centre) = held.centre {
                            path.centre d={ "M" (x - half) " " (y(centre)) "h" (2.0 * half) } {}
                        }
                        @for value in &held.seeds { circle cx=(x) cy=(y(*value)) r="2.5" {} }
                    }
                }
            }
        }
    }
}

fn scale_label(number: f64) -> String {
    let plain = format!("{number:.5e}").parse().unwrap_or(number).to_string();
    if plain.len() <= 10 { plain } else { format!("{number:.3e}") }
}
