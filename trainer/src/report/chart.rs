//! Line charts as inline SVG.

use maud::{Markup, html};

/// The plotting area: left, top, right, bottom.
const FRAME: [f64; 4] = [46.0, 10.0, 408.0, 200.0];
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888"];

pub struct Line {
    pub name: String,
    pub points: Vec<[f64; 2]>,
}

/// Round values that span zero and all of `values`. With `whole`, they are whole numbers.
fn ticks(values: impl Iterator<Item = f64>, whole: bool) -> Vec<f64> {
    let (low, high) = values.fold((0f64, 0f64), |(low, high), value| (low.min(value), high.max(value)));
    let high = if high > low { high } else { 1.0 };
    let least_step = ((high - low) / 5.0).max(if whole { 1.0 } else { 0.0 });
    let decade = 10f64.powf(least_step.log10().floor());
    let step = decade * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * decade >= least_step).unwrap_or(10.0);
    ((low / step).floor() as i64..=(high / step).ceil() as i64)
        .map(|count| (count as f64 * step * 1e9).round() / 1e9)
        .collect()
}

/// `across` names the horizontal axis.
pub fn chart(title: &str, across: &str, lines: &[Line]) -> Markup {
    let all = |axis: usize| lines.iter().flat_map(move |line| line.points.iter().map(move |point| point[axis]));
    let axes = [0, 1].map(|axis| ticks(all(axis), axis == 0 && all(0).all(|value| value.fract() == 0.0)));
    let [left, top, right, bottom] = FRAME;
    let share = |axis: usize, value: f64| (value - axes[axis][0]) / (axes[axis][axes[axis].len() - 1] - axes[axis][0]);
    let (x, y) = (
        |value| (left + share(0, value) * (right - left)) as f32,
        |value| (bottom - share(1, value) * (bottom - top)) as f32,
    );
    let coloured = || lines.iter().zip(COLOURS.into_iter().cycle());
    html! {
        figure {
            figcaption { (title) }
            svg.chart viewBox="0 0 420 238" role="img" aria-label=(title) {
                @for &tick in &axes[1] {
                    line x1=(left) x2=(right) y1=(y(tick)) y2=(y(tick)) {}
                    text x=(left - 6.0) y=(y(tick) + 4.0) text-anchor="end" { (tick) }
                }
                @for &tick in &axes[0] {
                    text x=(x(tick)) y=(bottom + 16.0) text-anchor="middle" { (tick) }
                }
                text x=((left + right) / 2.0) y=(bottom + 33.0) text-anchor="middle" { (across) }
                @for (line, colour) in coloured() {
                    // The first point twice, so that a line of one point shows as a dot.
                    @let path = line.points.iter().take(1).chain(&line.points).map(|point| format!("{:.1},{:.1} ", x(point[0]), y(point[1])));
                    polyline stroke=(colour) points=(path.collect::<String>()) {}
                }
            }
            p.legend { @for (line, colour) in coloured() { span { b style={ "color:" (colour) } { "━ " } (line.name) } " " } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_span_the_values() {
        assert_eq!(ticks([0.03, 0.71].into_iter(), false), [0.0, 0.2, 0.4, 0.6, 0.8]);
        assert_eq!(ticks([-3.0, 17.0].into_iter(), false), [-5.0, 0.0, 5.0, 10.0, 15.0, 20.0]);
        assert_eq!(ticks([1.0, 2.0].into_iter(), true), [0.0, 1.0, 2.0]);
        assert_eq!(ticks([0.0].into_iter(), true), [0.0, 1.0]);
    }
}
