//! The edits that make a live golden pass more results. Moving its values needs only a reason.

use super::Weakening;
use crate::records::golden::{Golden, Metrics, Spec, Tolerance, is_sealed};
use crate::rules::record_state::RecordState;
use crate::rules::{Change, Parent, reverts};

/// Measuring a band again changes its width by chance. With five seeds, it triples about once in 35 times.
const BAND_GROWTH: f64 = 3.0;

pub fn find(change: &Change<'_, '_>, parent: &Parent<'_>, state: RecordState<'_>) -> Vec<Weakening> {
    let mut found = Vec::new();
    let goldens = parent.touched.iter().filter_map(|path| parent.records.golden_at(path));
    for old in goldens.filter(|golden| !is_sealed(&golden.name)) {
        let Some(approved) = after_reseals(old, parent, state) else { continue };
        let texts = match change.after.goldens.get(&old.name) {
            Some(new) => loosened(&old.name, &approved, &new.spec),
            None if is_renamed(old, parent, change) || reverts::undoes_addition(change, parent, &old.path) => continue,
            None => vec![format!("remove the golden {}", old.name)],
        };
        found.extend(texts.into_iter().map(|text| Weakening::new(&old.path, &old.name, text).since_format_2()));
    }
    found
}

/// The golden as the reseals in this change leave it, or `None` if one of them removes it.
fn after_reseals(old: &Golden, parent: &Parent<'_>, state: RecordState<'_>) -> Option<Spec> {
    let mut resealed: Option<Golden> = None;
    for entry in state.records.all_escalations().filter(|entry| !entry.front.request.goldens.is_empty()) {
        let Some(option) = state.resolution(entry).map(|resolution| resolution.option) else { continue };
        let request = &entry.front.request;
        let Some(approved) = request.changes(option).iter().find(|change| change.name == old.name) else { continue };
        let is_applied = |records| crate::rules::seals::is_spent(records, entry);
        if is_applied(state.records) && !is_applied(&parent.records) {
            if request.removes(option) {
                return None;
            }
            resealed = resealed.as_ref().unwrap_or(old).changed(&approved.new, &approved.terms, None).ok();
        }
    }
    Some(resealed.as_ref().unwrap_or(old).spec.clone())
}

fn is_renamed(old: &Golden, parent: &Parent<'_>, change: &Change<'_, '_>) -> bool {
    let mut added = change.after.all_goldens().filter(|new| !parent.records.goldens.contains_key(&new.name));
    added.any(|new| {
        !is_sealed(&new.name)
            && loosened(&old.name, &old.spec, &new.spec).is_empty()
            && new.spec.values == old.spec.values
    })
}

fn loosened(name: &str, old: &Spec, new: &Spec) -> Vec<String> {
    let mut texts = Vec::new();
    if new.producer != old.producer {
        texts.push(format!("measure {name} with `{}`", new.producer));
    }
    if old.freezable && !new.freezable {
        texts.push(format!("leave {name} out of releases"));
    }
    for metric in old.metrics() {
        if !new.metrics().contains(metric) {
            texts.push(format!("drop {metric} from {name}"));
            continue;
        }
        let limit = |limits: &Metrics| limits.get(metric).copied();
        match (limit(&old.floors), limit(&new.floors)) {
            (Some(_), None) => texts.push(format!("remove the floor of {metric} in {name}")),
            (Some(was), Some(is)) if is < was => texts.push(format!("lower the floor of {metric} in {name} to {is}")),
            _ => {}
        }
        match (limit(&old.maxima), limit(&new.maxima)) {
            (Some(_), None) => texts.push(format!("remove the maximum of {metric} in {name}")),
            (Some(was), Some(is)) if is > was => texts.push(format!("raise the maximum of {metric} in {name} to {is}")),
            _ => {}
        }
        if is_wider(metric, old, new) {
            texts.push(match new.tolerances.get(metric) {
                Some(tolerance) => format!("widen the tolerance of {metric} in {name} to {tolerance}"),
                None if new.banded().any(|own| own == metric) => format!("hold {metric} in {name} as a wider band"),
                None => format!("hold {metric} in {name} by its floor alone"),
            });
        }
    }
    texts
}

fn is_wider(metric: &str, old: &Spec, new: &Spec) -> bool {
    if let (Some(Tolerance::Relative { relative: was }), Some(Tolerance::Relative { relative: is })) =
        (old.tolerances.get(metric), new.tolerances.get(metric))
    {
        return is > was;
    }
    let is_banded = |spec: &Spec| spec.banded().any(|own| own == metric);
    if !is_banded(old) || !is_banded(new) {
        return half_width(new, metric) > half_width(old, metric);
    }
    // The first band for an environment is free, but one that replaces another is compared with it.
    old.bands.iter().any(|band| {
        let width = |band: &crate::records::band::Band| band.prediction(metric, 1).map_or(0.0, |(_, width)| width);
        let now = new.band_in(&band.environment).map_or_else(|| half_width(new, metric), width);
        now > BAND_GROWTH * width(band)
    })
}

/// How far one result may lie from the value, or from the mean of the widest band.
fn half_width(spec: &Spec, metric: &str) -> f64 {
    match spec.values.get(metric) {
        Some(value) => spec.tolerances.get(metric).map_or(0.0, |tolerance| tolerance.around(*value)),
        None => {
            let widths = spec.bands.iter().filter_map(|band| Some(band.prediction(metric, 1)?.1));
            widths.reduce(f64::max).unwrap_or(f64::INFINITY)
        }
    }
}
