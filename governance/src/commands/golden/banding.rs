//! Turns the runs of several seeds into a band.

use crate::code::Code;
use crate::exec::sampling::Producers;
use crate::output::{refusal, refuse_if};
use crate::records::band::{Band, FIRST_SEED};
use crate::records::golden::{Golden, Metrics, Terms};
use crate::records::policy::GPU_TIER;
use crate::rules::bands;
use crate::rules::readings::{self, Sample};
use crate::statistics::has_spread;
use crate::text::{decimals, list};
use anyhow::Result;
use plumbline_findings::Finding;

/// Runs the first `count` seeds, each of which has to give every metric.
pub fn measure(producers: &mut Producers<'_>, golden: &Golden, count: u32) -> Result<Sample> {
    let mut sample = Sample::default();
    // Seed by seed, so that a NaN is reported at once, and not after hours of further runs.
    for last in FIRST_SEED + 1..FIRST_SEED + count {
        sample = producers.require(&golden.spec, &Vec::from_iter(FIRST_SEED..=last))?;
        refuse_if(readings::missing(golden, &sample))?;
    }
    Ok(sample)
}

/// The band of a sample: of the metrics that have bands, or else of those that vary and are not to have a tolerance.
pub fn band_of(golden: &Golden, terms: &Terms, sample: &Sample) -> Result<Band, Finding> {
    let spec = &golden.spec;
    let is_first = spec.bands.is_empty();
    let metrics = spec.banded().chain(spec.values.keys().filter(|_| is_first));
    let values = metrics
        .filter(|metric| !terms.tolerances.contains_key(*metric))
        .filter_map(|metric| Some((metric.clone(), sample.values(metric)?)))
        .filter(|(_, values)| !is_first || has_spread(values));
    let seeds = sample.runs.keys().copied().collect();
    let band = Band { environment: sample.environment.clone(), seeds, values: values.collect() };
    if band.values.is_empty() {
        let message = format!("there is no spread to make a band of: {} gave one result for every seed", golden.name);
        let help = "have the producer read PLUMB_SEED, or leave --seeds out; a metric with --tolerance or a floor alone gets no band";
        return Err(bands::refused(golden, message, help));
    }
    Ok(band)
}

/// The first seed's result for each single value that the band leaves.
pub fn single_values(golden: &Golden, terms: &Terms, sample: &Sample) -> Metrics {
    let is_banded = |metric: &String| terms.band.as_ref().is_some_and(|band| band.values.contains_key(metric));
    let mut values = sample.first.metrics.clone();
    values.retain(|metric, _| golden.spec.values.contains_key(metric) && !is_banded(metric));
    values
}

/// The golden under `terms`, with the single values that it will have, but not yet measured.
pub fn with_new_terms(golden: &Golden, terms: &Terms) -> Result<Golden> {
    // A tolerance takes a metric out of its band, or gives a value to one that had a floor alone.
    let placeholders = terms.tolerances.keys().filter(|metric| !golden.spec.values.contains_key(*metric));
    golden.changed(&placeholders.map(|metric| (metric.clone(), 0.0)).collect(), terms, None).map_err(refusal)
}

/// The golden under `terms`, with a band for this environment that is measured now.
pub fn remeasured(
    producers: &mut Producers<'_>,
    golden: &Golden,
    terms: &Terms,
    count: u32,
    reason: Option<&str>,
) -> Result<Golden> {
    let wanted = with_new_terms(golden, terms)?;
    let sample = measure(producers, &wanted, count)?;
    let terms = Terms { band: Some(band_of(&wanted, terms, &sample).map_err(refusal)?), ..terms.clone() };
    let new = golden.changed(&single_values(&wanted, &terms, &sample), &terms, reason).map_err(refusal)?;
    bands::within_limits(&new).map_err(refusal)?;
    refuse_if(readings::check(&new, &sample))?;
    Ok(new)
}

/// What one run has to give, for each metric of a band.
pub fn edges(golden: &Golden, band: &Band) -> Vec<String> {
    let line = |metric: &String| {
        let [mean, lower, upper] = golden.spec.band_edges(band, metric, 1)?.map(decimals);
        Some(format!("{metric}: mean {mean} of {} seeds; one run passes from {lower} to {upper}", band.seeds.len()))
    };
    band.values.keys().filter_map(line).collect()
}

/// Warnings about bands that have just been measured.
pub fn cautions(golden: &Golden) -> Vec<Finding> {
    let (spec, mut findings) = (&golden.spec, Vec::new());
    let flat = spec.bands.iter().flat_map(|band| &band.values).filter(|(_, values)| !has_spread(values));
    let exact = spec.values.keys().filter(|metric| !spec.bands.is_empty() && !spec.tolerances.contains_key(*metric));
    let flat = list(flat.map(|(metric, _)| metric).chain(exact));
    if !flat.is_empty() {
        let help = "if it is only at its ceiling, give it a --tolerance, or a floor alone";
        let message = format!("no spread between seeds, and so held exactly: {flat}");
        findings.push(Finding::warning(Code::BandFlat, message, help).in_file(&golden.path));
    }
    if !spec.bands.is_empty() && spec.probes.is_empty() && golden.tier() == GPU_TIER {
        let help = "name the device, as with --probe 'device=nvidia-smi --query-gpu=name --format=csv,noheader -i 0'";
        let message = "with no probe, this band is applied to every accelerator and library version";
        findings.push(Finding::warning(Code::BandUnprobed, message, help).in_file(&golden.path));
    }
    findings
}
