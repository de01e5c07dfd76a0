//! Which images train and which validate. No image, and no copy of one, does both.

use super::reading::{fingerprints, leave_out_cut_images, take_out};
use super::{Datasets, Manifest, Scanned};
use crate::config::DataSettings;
use crate::text::counted;
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Item};
use plumbline_vision::fingerprint::{Fingerprint, copies_in};
use plumbline_vision::hold_out::{self, Side};
use std::collections::BTreeSet;

/// If nothing can be held out, at most this many training images are scored.
const MAX_TRAINING_IMAGES_SCORED: usize = 100;
/// Below this, one image more or less can decide which epoch is the best.
const FEW_HELD_OUT: usize = 5;
const HELD_OUT: &str = "held-out train";

/// What the scores of a run may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// They choose the best epoch, and may stop the run early.
    Validation,
    /// They are only reported. A test score that had chosen the model would be too high.
    Test,
    /// They are of training images, because no image could be held out. They are only reported.
    Training,
}

pub struct Splits {
    pub train: Vec<Scanned>,
    /// The images that are scored after each epoch.
    pub validation: Vec<Scanned>,
    /// Where they are from.
    pub validation_name: String,
    pub role: Role,
    /// Of all the images that this choice was made from. `None` in a run that format 1 began.
    pub manifest: Option<Manifest>,
}

pub(super) fn first<'a>(dataset: &'a Dataset, split: &str, limit: Option<usize>) -> &'a [Item] {
    let items = dataset.split(split).map_or(&[][..], |split| &split.items);
    &items[..items.len().min(limit.unwrap_or(usize::MAX))]
}

fn labelled_classes(dataset: &Dataset) -> impl Iterator<Item = usize> {
    dataset.splits.iter().flat_map(|split| &split.items).flat_map(|item| &item.objects).map(|object| object.class)
}

impl Splits {
    /// Scores `val`, else `test`, else a part of `train`, and says which in `findings`.
    /// `inherited` are the images that the initial weights were trained on.
    pub fn choose(
        datasets: &Datasets,
        settings: &DataSettings,
        inherited: &[Fingerprint],
        findings: &mut Vec<Finding>,
    ) -> Result<Self> {
        let uses_test = datasets.sets.iter().all(|set| set.split("val").is_none() && set.split("test").is_some());
        let (name, role) = if uses_test { ("test", Role::Test) } else { ("val", Role::Validation) };
        let with_split = datasets.sets.iter().filter(|set| set.split(name).is_some());
        let covered = BTreeSet::from_iter(with_split.flat_map(labelled_classes));
        let (mut parts, mut manifest) = (Vec::new(), Manifest::default());
        for (path, dataset) in datasets.iter() {
            let train = Scanned::readable(first(dataset, "train", settings.train_limit.0), dataset, path, findings)?;
            let validation = Scanned::readable(first(dataset, name, settings.val_limit.0), dataset, path, findings)?;
            manifest.add("train", &train);
            manifest.add(name, &validation);
            // More images of the same classes, such as corrected predictions, must not change what is scored.
            let only_trains =
                dataset.split(name).is_none() && labelled_classes(dataset).all(|id| covered.contains(&id));
            parts.push((path, train, validation, only_trains));
        }

        let (manifest, limit) = (Some(manifest), settings.val_limit.0);
        let mut splits =
            Self { train: Vec::new(), validation: Vec::new(), validation_name: String::new(), role, manifest };
        let mut names = Vec::new();
        for (path, mut train, validation, only_trains) in parts {
            let (source, validation) = if validation.is_empty() && !only_trains {
                let reason = match datasets.sets.len() {
                    1 => "there is no validation split".to_owned(),
                    _ => format!("{} has no validation split", path.display()),
                };
                (HELD_OUT, hold_out(&mut train, inherited, limit, &reason, findings))
            } else {
                (name, validation)
            };
            if !validation.is_empty() {
                names.push(source);
            }
            splits.train.extend(train);
            splits.validation.extend(validation);
        }
        names.sort_unstable();
        names.dedup();
        splits.validation_name = if names.is_empty() { HELD_OUT.to_owned() } else { names.join(" and ") };

        let had_objects = splits.can_be_scored();
        splits.leave_copies_out_of_training(findings);
        splits.leave_trained_images_unscored(inherited, findings);
        if had_objects && !splits.can_be_scored() {
            let reason = "every validation image is a training image too";
            splits.validation = hold_out(&mut splits.train, inherited, limit, reason, findings);
            (splits.validation_name, splits.role) = (HELD_OUT.to_owned(), Role::Validation);
            splits.leave_trained_images_unscored(inherited, findings);
        }
        splits.finish(limit, findings);
        Ok(splits)
    }

    pub fn can_be_scored(&self) -> bool {
        self.validation.iter().any(Scanned::has_objects_to_score)
    }

    /// This keeps the validation split whole, so that its scores compare with other tools'. It is not done if it
    /// would cost more than half of the training images.
    fn leave_copies_out_of_training(&mut self, findings: &mut Vec<Finding>) {
        let copies = copies_in(&fingerprints(&self.train), &fingerprints(&self.validation));
        let count = copies.iter().flatten().count();
        let Some(original) = copies.iter().flatten().next().filter(|_| 2 * count <= self.train.len()) else { return };
        let original = self.validation[*original].item.image.display().to_string();
        let removed = take_out(&mut self.train, copies.iter().map(Option::is_some));
        let message = format!("copies of images of {} that are not trained on: {count}", self.validation_name);
        let help = format!("the first is a copy of {original}");
        findings.push(Finding::note(Code::Copies, message, help).in_file(&removed[0].item.image));
    }

    pub(super) fn leave_trained_images_unscored(&mut self, inherited: &[Fingerprint], findings: &mut Vec<Finding>) {
        let trained = [&fingerprints(&self.train), inherited].concat();
        let copies = copies_in(&fingerprints(&self.validation), &trained);
        let removed = take_out(&mut self.validation, copies.iter().map(Option::is_some));
        if let Some(first) = removed.first() {
            let message = format!("copies of training images that are not scored: {}", removed.len());
            let help = "a score on an image that the model has been trained on would be too high";
            findings.push(Finding::note(Code::Copies, message, help).in_file(&first.item.image));
        }
    }

    /// Deals with JPEGs that are cut short, and says if the scores choose nothing.
    pub(super) fn finish(&mut self, limit: Option<usize>, findings: &mut Vec<Finding>) {
        for Scanned { item, scan, .. } in &mut self.train {
            let Some(present) = scan.cut_to else { continue };
            item.objects.retain(|object| {
                let whole = object.shape.envelope();
                2.0 * whole.clamped_to(&present).area() >= whole.area()
            });
        }
        leave_out_cut_images(&mut self.validation, findings);
        if self.validation.is_empty() {
            let scored = self.train.iter().take(limit.unwrap_or(MAX_TRAINING_IMAGES_SCORED));
            (self.validation, self.role) = (scored.cloned().collect(), Role::Training);
            self.validation_name = "train (not held out)".to_owned();
        }
        let help = "best.safetensors is the last epoch; add a `val` split of other images to choose the best one";
        findings.extend(match self.role {
            Role::Validation => None,
            Role::Test => {
                let message = "there is no validation split, so `test` is scored, but its scores choose nothing";
                Some(Finding::note(Code::ValidationSplit, message, help))
            }
            Role::Training => {
                let message = "no image can be held out, since all are copies or parts of one picture or were trained \
                    on before. The scores are of training images, and do not show how the model does on new ones";
                Some(Finding::warning(Code::ValidationSplit, message, help))
            }
        });
    }
}

/// Takes the validation images out of `train`, and the frames next to them too.
fn hold_out(
    train: &mut Vec<Scanned>,
    inherited: &[Fingerprint],
    limit: Option<usize>,
    reason: &str,
    findings: &mut Vec<Finding>,
) -> Vec<Scanned> {
    let trained = copies_in(&fingerprints(train), inherited);
    let mut candidates: Vec<_> = train.iter().map(Scanned::candidate).collect();
    candidates.iter_mut().zip(&trained).for_each(|(candidate, copy)| candidate.has_objects &= copy.is_none());
    let mut sides = hold_out::choose(&candidates);
    for (side, _) in sides.iter_mut().zip(&trained).filter(|(_, copy)| copy.is_some()) {
        *side = Side::Train;
    }
    let mut held_out = take_out(train, sides.iter().map(|&side| side == Side::Validation));
    let gap = take_out(train, sides.iter().filter(|&&side| side != Side::Validation).map(|&side| side == Side::Gap));
    if !held_out.is_empty() {
        let mut message =
            format!("{reason}, so about a tenth of `train` is held out: {}", counted(held_out.len(), "image"));
        if !gap.is_empty() {
            message += &format!(". Not used: {} between these and the trained ones", counted(gap.len(), "video frame"));
        }
        findings.push(if held_out.len() < FEW_HELD_OUT {
            let help = "scores on so few images are mostly chance; label more images, or add a `val` split";
            Finding::warning(Code::ValidationSplit, message, help)
        } else {
            Finding::note(Code::ValidationSplit, message, "add a `val` split to choose the images yourself")
        });
    }
    held_out.truncate(limit.unwrap_or(usize::MAX));
    held_out
}
