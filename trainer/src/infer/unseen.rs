//! Choosing the images that `val` scores: those that the checkpoint has not been trained on.

use crate::checkpoint::TrainedOn;
use crate::data::{Datasets, Scanned, fingerprints, leave_out_cut_images, take_out};
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Item, Kind, Split};
use plumbline_vision::fingerprint::{Fingerprint, copies_in};
use plumbline_vision::hold_out;
use std::path::{Path, PathBuf};

const SCORE_ALL: &str = "score other images; or, to score these all the same, add --include-trained";

pub struct Chosen {
    pub items: Vec<Item>,
    /// Where they are from.
    pub split: String,
    /// Whether it is known that the checkpoint was trained on none of them.
    pub held_out: bool,
    /// The images of the split that were left out because it was.
    pub left_out: usize,
}

/// Data sets, with the images of the split to score decoded once. Each model that is scored on them takes a copy.
#[derive(Clone)]
pub struct Candidates {
    pub datasets: Datasets,
    /// The split that was asked for.
    asked: Option<String>,
    /// For each data set, the images of its split that can be read.
    scanned: Vec<Vec<Scanned>>,
}

impl Candidates {
    /// Without a `split`: `val`, else `test`, else `train`.
    pub fn read(data: &[PathBuf], kind: Kind, split: Option<&str>, on_finding: impl FnMut(&Finding)) -> Result<Self> {
        let ((datasets, mut findings), mut scanned) = (Datasets::read(data, Some(kind))?, Vec::new());
        for (path, dataset) in datasets.iter() {
            scanned.push(Scanned::readable(&split_of(dataset, split, path)?.items, dataset, path, &mut findings)?);
        }
        findings.iter().for_each(on_finding);
        Ok(Self { datasets, asked: split.map(str::to_owned), scanned })
    }

    /// Naming the split `train` asks for the training images too.
    pub fn choose(self, trained_on: &TrainedOn, include_trained: bool, findings: &mut Vec<Finding>) -> Result<Chosen> {
        let (mut chosen, mut names, mut removed) = (Vec::new(), Vec::new(), Vec::new());
        let mut held_out = matches!(trained_on, TrainedOn::These(_));
        for ((path, dataset), mut images) in self.datasets.iter().zip(self.scanned) {
            let own = split_of(dataset, self.asked.as_deref(), path)?;
            let keeps_trained = include_trained || (self.asked.is_some() && own.name == "train");
            // The labels may have been renumbered for the model since the scan.
            let (mut items, mut name) = (own.items.iter(), own.name.clone());
            for Scanned { item, .. } in &mut images {
                item.clone_from(items.find(|same| same.image == item.image).expect("a scan keeps the order"));
            }
            let unknown = "this checkpoint is of format 1, which does not record its training images";
            match trained_on {
                TrainedOn::These(trained) => {
                    let seen = seen_before(&images, trained, own.name == "train");
                    if seen.contains(&true) && keeps_trained {
                        (held_out, name) = (false, format!("{name} (not held out)"));
                    } else if seen.contains(&true) {
                        removed.extend(take_out(&mut images, seen));
                        name = if name == "train" { "held-out train".to_owned() } else { name };
                    }
                }
                _ if keeps_trained || own.name != "train" => {}
                TrainedOn::ChangedData => {
                    let message =
                        format!("{unknown}, and its data set has changed, so its held-out images cannot be found");
                    return Err(Finding::error(Code::TrainedOn, message, SCORE_ALL).in_file(path).into());
                }
                TrainedOn::Unknown => {
                    let help = "if it was trained on some of these images, the scores are too high";
                    findings.push(Finding::warning(Code::TrainedOn, unknown, help).in_file(path));
                }
            }
            names.extend((!images.is_empty() && !names.contains(&name)).then_some(name));
            chosen.extend(images);
        }

        if let Some(first) = removed.first() {
            if !chosen.iter().any(Scanned::has_objects_to_score) {
                let message =
                    "the checkpoint was trained on all of these labelled images, or on copies or neighbours of them";
                return Err(Finding::error(Code::TrainedOn, message, SCORE_ALL).in_file(&first.item.image).into());
            }
            let message = format!(
                "{} of {} images are not scored: the checkpoint was trained on them, or on copies or neighbours of them",
                removed.len(),
                removed.len() + chosen.len()
            );
            findings.push(
                Finding::note(Code::TrainedOn, message, "--include-trained scores them too").in_file(&first.item.image),
            );
        }
        leave_out_cut_images(&mut chosen, findings);
        let items = chosen.into_iter().map(|image| image.item).collect();
        Ok(Chosen { items, split: names.join(" and "), held_out, left_out: removed.len() })
    }
}

/// For each image, whether it is a copy of a trained one. In a set that nobody has split, also whether it is a
/// neighbouring frame or another tile of one.
fn seen_before(images: &[Scanned], trained: &[Fingerprint], is_unsplit: bool) -> Vec<bool> {
    let copies = Vec::from_iter(copies_in(&fingerprints(images), trained).iter().map(Option::is_some));
    if !is_unsplit && 2 * copies.iter().filter(|&&is_copy| is_copy).count() <= images.len() {
        return copies;
    }
    // A blank tile is a copy of any other, which says nothing about the rest of its picture.
    let telling =
        Vec::from_iter(images.iter().zip(&copies).map(|(image, &is_copy)| is_copy && !image.item.objects.is_empty()));
    let related = hold_out::related_to(&Vec::from_iter(images.iter().map(Scanned::candidate)), &telling);
    copies.into_iter().zip(related).map(|(is_copy, is_related)| is_copy || is_related).collect()
}

fn split_of<'a>(dataset: &'a Dataset, name: Option<&str>, path: &Path) -> std::result::Result<&'a Split, Finding> {
    let wanted = name.map_or(vec!["val", "test", "train"], |name| vec![name]);
    wanted.iter().find_map(|name| dataset.split(name)).ok_or_else(|| {
        let names: Vec<_> = dataset.splits.iter().map(|split| split.name.as_str()).collect();
        let message = format!("there is no labelled split `{}`", wanted[0]);
        Finding::error(Code::NoSplit, message, format!("use one of {}", names.join(", "))).in_file(path)
    })
}
