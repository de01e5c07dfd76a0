//! Which images train and which validate.

use crate::config::DataSettings;
use crate::task::{Subject, TaskName};
use crate::{Error, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{self, Dataset, Item};
use sha2::{Digest, Sha256};
use std::path::Path;

/// With no split to validate on, one training image in this many is held out.
const HOLD_OUT_ONE_IN: usize = 10;

/// A data set and the findings that do not stop the work.
pub fn read_dataset(path: &Path, task: Option<TaskName>) -> Result<(Dataset, Vec<Finding>)> {
    if path.as_os_str().is_empty() {
        return Err(
            Finding::error("no-data", "no data set was named", "give its folder or YAML file with --data").into()
        );
    }
    let (dataset, findings) = dataset::read_for(path, task.map(TaskName::kind));
    let findings = Error::unless_clean(findings)?;
    Ok((dataset.expect("a data set that could not be read comes with an error"), findings))
}

pub struct Splits {
    pub train: Vec<Item>,
    pub validation: Vec<Item>,
    /// Where the validation images are from.
    pub validation_name: String,
}

impl Splits {
    /// Validates on `val`, else on `test`, else on a part of `train`, and says so in `findings`.
    pub fn choose(dataset: &Dataset, settings: &DataSettings, findings: &mut Vec<Finding>) -> Self {
        let first =
            |items: &[Item], limit: Option<usize>| items[..items.len().min(limit.unwrap_or(usize::MAX))].to_vec();
        let mut train = dataset.split("train").map_or(Vec::new(), |split| first(&split.items, settings.train_limit));
        let mut note = |message: String| {
            findings.push(Finding::note(
                "validation-split",
                message,
                "add a `val` split to choose the images yourself",
            ));
        };
        let (validation, name) = match (dataset.split("val"), dataset.split("test")) {
            (Some(split), _) => (first(&split.items, settings.val_limit), "val"),
            (None, Some(split)) => {
                note("there is no validation split, so `test` is used".to_owned());
                (first(&split.items, settings.val_limit), "test")
            }
            (None, None) if train.len() < 2 => {
                note("there is only one image, so validation uses the training image".to_owned());
                (train.clone(), "train")
            }
            (None, None) => {
                let mut indices = (0..train.len()).rev();
                let is_held_out = |_: &mut Item| indices.next().is_some_and(|index| index % HOLD_OUT_ONE_IN == 0);
                let held_out: Vec<_> = train.extract_if(.., is_held_out).collect();
                note(format!(
                    "there is no validation or test split, so every tenth training image is held out ({})",
                    held_out.len()
                ));
                (first(&held_out, settings.val_limit), "held-out train")
            }
        };
        Self { train, validation, validation_name: name.to_owned() }
    }
}

/// A digest of file names, sizes and labels, by which a resumed run knows its data wherever that has moved.
pub fn fingerprint<'a>(subject: &Subject, items: impl Iterator<Item = &'a Item>) -> String {
    let mut digest = Sha256::new();
    digest.update(serde_json::json!(subject).to_string());
    for item in items {
        digest.update(item.image.file_name().unwrap_or_default().as_encoded_bytes());
        let file_bytes = item.image.metadata().map_or(0, |metadata| metadata.len());
        for number in [item.width.into(), item.height.into(), file_bytes, item.objects.len() as u64] {
            digest.update(number.to_le_bytes());
        }
        for object in &item.objects {
            let points = object.keypoints.iter().flat_map(|point| [point.at[0], point.at[1], point.visibility]);
            let numbers = [object.class as f64, object.crowd.into()].into_iter().chain(object.shape.corners().concat());
            let vertices = object.outline.iter().flat_map(|outline| outline.vertices()).flatten();
            numbers.chain(points).chain(vertices).for_each(|number| digest.update(number.to_le_bytes()));
        }
    }
    hex::encode(digest.finalize())
}
