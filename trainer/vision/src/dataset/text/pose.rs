//! The skeleton of YOLO keypoint labels, from the YAML file.

use crate::dataset::Skeleton;
use crate::dataset::config::{Config, Setting};
use crate::dataset::numbers::number;
use crate::dataset::report::quoted;
use crate::dataset::skeleton::{MAX_POINTS, fault};
use plumbline_findings::Finding;
use std::collections::HashMap;

/// How a row holds its points.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct PointShape {
    pub count: usize,
    /// For each point: 2, or 3 with its visibility.
    pub values: usize,
}

/// What `kpt_shape` says, if it is there.
pub(super) fn shape(config: &Config) -> Result<Option<PointShape>, Finding> {
    let Some(setting) = config.get("kpt_shape") else { return Ok(None) };
    match indices(config, setting)?[..] {
        [count @ 1..=MAX_POINTS, values @ (2 | 3)] => Ok(Some(PointShape { count, values })),
        _ => {
            let message = format!("`kpt_shape` is not a count of 1 to {MAX_POINTS} points and then 2 or 3");
            Err(fault(message, "write `kpt_shape: [17, 3]` for 17 points with visibilities")
                .at(&config.file, setting.line))
        }
    }
}

/// The skeleton that the file describes, if it names the points.
pub(in crate::dataset) fn declared_skeleton(config: &Config) -> Result<Option<Skeleton>, Finding> {
    let Some(names) = config.get("kpt_names") else { return Ok(None) };
    let count = shape(config)?.map_or(names.entries.len(), |shape| shape.count);
    skeleton(Some(config), count).map(Some)
}

/// For each class id, where each of the skeleton's points is in a row. Empty unless `kpt_names` gives each class
/// the skeleton's names, which it may do in any order.
pub(super) fn point_orders(config: &Config, skeleton: &Skeleton) -> Vec<Vec<usize>> {
    let names = Vec::from_iter(config.get("kpt_names").into_iter().flat_map(Setting::texts));
    let order = |listed: &[&str]| order_of(&skeleton.names, listed);
    names.chunks(skeleton.names.len()).map(order).collect::<Option<_>>().unwrap_or_default()
}

/// Where each of `names` is in `listed`. `None` unless both hold the same names.
fn order_of(names: &[String], listed: &[impl AsRef<str>]) -> Option<Vec<usize>> {
    let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
    for (place, name) in listed.iter().enumerate().rev() {
        places.entry(name.as_ref()).or_default().push(place);
    }
    names.iter().map(|name| places.get_mut(name.as_str())?.pop()).collect()
}

pub(super) fn skeleton(config: Option<&Config>, count: usize) -> Result<Skeleton, Finding> {
    let mut skeleton = Skeleton::plain(count);
    let Some(config) = config else { return Ok(skeleton) };
    let here = |finding: Finding, setting: &Setting| finding.at(&config.file, setting.line);
    if let Some(setting) = config.get("kpt_names") {
        // The list may be given again for each class.
        let names: Vec<String> = setting.texts().map(str::to_owned).collect();
        if !names.len().is_multiple_of(count) {
            let message = format!("{} names are given for {count} keypoints", names.len());
            return Err(here(fault(message, "give one for each"), setting));
        }
        if names.chunks(count).all(|list| order_of(&names[..count], list).is_some()) {
            skeleton = Skeleton::named(names[..count].to_vec());
        }
    }
    for key in ["flip_idx", "sigmas", "skeleton"] {
        let Some(setting) = config.get(key) else { continue };
        match key {
            "flip_idx" => skeleton.mirror = Some(indices(config, setting)?),
            "sigmas" => skeleton.sigmas = numbers(config, setting, "number", Some)?,
            _ => skeleton.limbs = limbs(&indices(config, setting)?, count).map_err(|finding| here(finding, setting))?,
        }
        skeleton.validate().map_err(|finding| here(finding, setting))?;
    }
    // Seventeen points with the same flip pairs as COCO's person are taken to be that person.
    let person = Skeleton::person();
    if skeleton.mirror == person.mirror && (config.get("kpt_names").is_none() || skeleton.sigmas == person.sigmas) {
        let sigmas = if config.get("sigmas").is_some() { skeleton.sigmas } else { person.sigmas };
        let limbs = if skeleton.limbs.is_empty() { person.limbs } else { skeleton.limbs };
        let names = if config.get("kpt_names").is_some() { skeleton.names } else { person.names };
        return Ok(Skeleton { names, mirror: person.mirror, sigmas, limbs });
    }
    Ok(skeleton)
}

fn limbs(ends: &[usize], count: usize) -> Result<Vec<[usize; 2]>, Finding> {
    // A list copied from a COCO file counts from 1.
    let first = usize::from(ends.contains(&count) && !ends.contains(&0));
    match ends.as_chunks::<2>() {
        (pairs, []) => Ok(pairs.iter().map(|pair| pair.map(|point| point - first)).collect()),
        _ => Err(fault("`skeleton` is not a list of pairs", "write `skeleton: [[0, 1], [1, 2]]`")),
    }
}

fn indices(config: &Config, setting: &Setting) -> Result<Vec<usize>, Finding> {
    numbers(config, setting, "whole number from 0", |value| {
        (value >= 0.0 && value.fract() == 0.0).then_some(value as usize)
    })
}

fn numbers<T>(config: &Config, setting: &Setting, what: &str, accept: fn(f64) -> Option<T>) -> Result<Vec<T>, Finding> {
    let fault = |text| fault(format!("{} is not a {what}", quoted(text)), "write a list in brackets, with commas");
    let value = |text| number(text).and_then(accept).ok_or_else(|| fault(text).at(&config.file, setting.line));
    setting.texts().map(value).collect()
}
