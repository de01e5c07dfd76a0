//! Matching the classes and keypoints of data sets by name, since two exports may number them differently.

use crate::dataset::{Dataset, Item, Object};
use std::collections::HashMap;

/// For each of `names`, the index of the same class in `known`.
///
/// A name that is not there may differ in letter case and separators, as `Small car` does from `small-car`. That counts
/// only if neither list has two names that are so alike.
pub fn match_classes(names: &[String], known: &[String]) -> Vec<Option<usize>> {
    let exact: HashMap<&String, usize> = known.iter().zip(0..).collect();
    let [ours, theirs] = [names, known].map(|names| {
        let mut alike: HashMap<String, Vec<usize>> = HashMap::new();
        names.iter().zip(0..).for_each(|(name, index)| alike.entry(plain(name)).or_default().push(index));
        alike
    });
    let similar = |name: &String| match (&ours[&plain(name)][..], &theirs.get(&plain(name))?[..]) {
        ([_], &[only]) => Some(only),
        _ => None,
    };
    names.iter().map(|name| exact.get(name).copied().or_else(|| similar(name))).collect()
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace([' ', '-', '_'], "")
}

/// Renumbers the classes of `dataset` so that they start with `known`. Its other classes follow in their own order.
pub fn align_classes(dataset: &mut Dataset, known: &[String]) {
    let (mut classes, mut new_ids) = (known.to_vec(), Vec::new());
    for (name, id) in dataset.classes.iter().zip(match_classes(&dataset.classes, known)) {
        new_ids.push(id.unwrap_or(classes.len()));
        classes.extend(id.is_none().then(|| name.clone()));
    }
    objects(dataset).for_each(|object| object.class = new_ids[object.class]);
    if dataset.classes != classes {
        (dataset.classes, dataset.category_ids) = (classes, None);
    }
}

/// Puts the keypoints of every object in the order of `names`. Letter case and separators in names do not matter.
/// If either side only numbers its points, the order is taken to be the same.
///
/// The error says how the two sets of points differ.
pub fn align_keypoints(dataset: &mut Dataset, names: &[String]) -> Result<(), String> {
    let Some(skeleton) = &dataset.skeleton else { return Ok(()) };
    if skeleton.names.len() != names.len() {
        return Err(format!("these labels have {} keypoints, and {} are expected", skeleton.names.len(), names.len()));
    }
    let [ours, theirs] = [&skeleton.names[..], names].map(|names| Vec::from_iter(names.iter().map(|name| plain(name))));
    let unnamed = |names: &[String]| names.iter().enumerate().all(|(point, name)| *name == format!("point{point}"));
    if ours == theirs || unnamed(&ours) || unnamed(&theirs) {
        return Ok(());
    }
    let mut order = Vec::new();
    for (name, wanted) in names.iter().zip(&theirs) {
        let unused = (0..ours.len()).find(|point| ours[*point] == *wanted && !order.contains(point));
        order.push(unused.ok_or_else(|| format!("these labels have no keypoint named `{name}`"))?);
    }
    reorder_keypoints(dataset, &order);
    Ok(())
}

/// `order` holds the old index of each point.
pub(crate) fn reorder_keypoints(dataset: &mut Dataset, order: &[usize]) {
    for object in objects(dataset).filter(|object| !object.keypoints.is_empty()) {
        object.keypoints = order.iter().map(|&point| object.keypoints[point]).collect();
    }
    if let Some(skeleton) = &mut dataset.skeleton {
        let mut new_place = vec![0; order.len()];
        order.iter().enumerate().for_each(|(new, &old)| new_place[old] = new);
        skeleton.names = order.iter().map(|&point| skeleton.names[point].clone()).collect();
        skeleton.sigmas = order.iter().map(|&point| skeleton.sigmas[point]).collect();
        skeleton.mirror =
            skeleton.mirror.as_ref().map(|mirror| order.iter().map(|&old| new_place[mirror[old]]).collect());
        skeleton.limbs.iter_mut().for_each(|limb| *limb = limb.map(|old| new_place[old]));
    }
}

/// Gives data sets of one kind the same classes and keypoints: those of the first, then the classes that the others add.
///
/// The error holds the index of a data set whose keypoints differ from the first one's, and says how.
pub fn align(datasets: &mut [Dataset]) -> Result<(), (usize, String)> {
    let Some(first) = datasets.first() else { return Ok(()) };
    let (mut classes, skeleton) = (Vec::new(), first.skeleton.clone());
    for (index, dataset) in datasets.iter_mut().enumerate() {
        align_classes(dataset, &classes);
        classes.clone_from(&dataset.classes);
        if let Some(skeleton) = &skeleton {
            align_keypoints(dataset, &skeleton.names).map_err(|difference| (index, difference))?;
        }
    }
    datasets.iter_mut().for_each(|dataset| align_classes(dataset, &classes));
    Ok(())
}

fn objects(dataset: &mut Dataset) -> impl Iterator<Item = &mut Object> {
    dataset.splits.iter_mut().flat_map(|split| &mut split.items).flat_map(|item: &mut Item| &mut item.objects)
}
