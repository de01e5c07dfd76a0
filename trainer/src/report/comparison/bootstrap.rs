//! The paired bootstrap over images.

use super::{ComparedMetric, ScoredRun};
use plumbline_vision::merge;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::HashMap;

pub const RESAMPLES: usize = 1000;

/// For each image that all runs have scored, its index in each run.
pub fn common_images(runs: &[ScoredRun]) -> Vec<Vec<usize>> {
    let indices = Vec::from_iter(runs.iter().map(|run| run.images.iter().zip(0..).collect::<HashMap<_, _>>()));
    runs[0]
        .images
        .iter()
        .filter_map(|image| indices.iter().map(|of_run| of_run.get(image).copied()).collect())
        .collect()
}

/// Every run gets the same resamples. So the luck of which images are easy cancels in a difference.
pub fn compare(runs: &[ScoredRun], common: &[Vec<usize>]) -> Vec<ComparedMetric> {
    let classes = &runs[0].classes;
    let class_indices = Vec::from_iter(runs.iter().map(|run| merge::match_classes(classes, &run.classes)));
    let mut rows = Vec::new();
    for (prefix, _) in &runs[0].results {
        let matches =
            runs.iter().map(|run| run.results.iter().find(|result| result.0 == *prefix).map(|result| &result.1));
        let Some(matches) = matches.collect::<Option<Vec<_>>>() else { continue };
        // By run: AP50 and AP50-95 of all classes, and then of each.
        let score = |drawn: &[usize]| {
            Vec::from_iter(runs.iter().enumerate().map(|(index, run)| {
                let mut copies = vec![0; run.images.len()];
                drawn.iter().for_each(|&image| copies[common[image][index]] += 1);
                let own = matches[index].resampled(&copies);
                let by_class = class_indices[index].iter().map(|&class| own[class?]);
                Vec::from_iter([mean(&own)].into_iter().chain(by_class))
            }))
        };
        let whole = score(&Vec::from_iter(0..common.len()));
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let mut draw = || Vec::from_iter(common.iter().map(|_| random.random_range(0..common.len())));
        let resamples = Vec::from_iter((0..RESAMPLES).map(|_| score(&draw())));

        for (row, class) in [None].into_iter().chain(classes.iter().map(Some)).enumerate() {
            for (figure, name) in ["map50", "map50_95"].into_iter().enumerate() {
                let value = |scores: &Vec<Option<[f64; 2]>>| Some(scores[row]?[figure]);
                let Some(values) = whole.iter().map(value).collect() else { continue };
                // A resample in which a class has no object says nothing about that class.
                let differences =
                    |run: usize| resamples.iter().filter_map(move |all| Some(value(&all[run])? - value(&all[0])?));
                let intervals = (1..runs.len()).map(|run| middle_95_percent(differences(run).collect())).collect();
                rows.push(ComparedMetric {
                    metric: format!("{prefix}{name}"),
                    class: class.cloned(),
                    values,
                    intervals,
                });
            }
        }
    }
    rows.sort_by_key(|row| row.class.is_some());
    rows
}

fn mean(classes: &[Option<[f64; 2]>]) -> Option<[f64; 2]> {
    let count = classes.iter().flatten().count();
    (count > 0).then(|| [0, 1].map(|figure| classes.iter().flatten().map(|ap| ap[figure]).sum::<f64>() / count as f64))
}

fn middle_95_percent(mut values: Vec<f64>) -> [f64; 2] {
    values.sort_by(f64::total_cmp);
    let tail = values.len() / 40;
    [values[tail], values[values.len() - 1 - tail]]
}
