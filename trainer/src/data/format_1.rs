//! How a run of checkpoint format 1 divided its data and recognised it again.
//!
//! Such a run needs this to resume, and it is the only way to tell which images its checkpoints were trained on.

use super::splits::first;
use super::{LabelSchema, Role, Scanned, Splits};
use crate::Result;
use crate::config::DataSettings;
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Item};
use sha2::{Digest, Sha256};
use std::path::Path;

pub struct Format1Splits {
    pub train: Vec<Item>,
    validation: Vec<Item>,
    validation_name: &'static str,
    /// Of the file names, the files' lengths and the labels.
    pub sha256: String,
}

impl Format1Splits {
    pub fn of(dataset: &Dataset, settings: &DataSettings) -> Self {
        let mut train = first(dataset, "train", settings.train_limit.0).to_vec();
        let (mut validation, validation_name) =
            match ["val", "test"].into_iter().find(|name| dataset.split(name).is_some()) {
                Some(name) => (first(dataset, name, None).to_vec(), name),
                None if train.len() < 2 => (train.clone(), "train"),
                None => (every_tenth(&mut train), "held-out train"),
            };
        validation.truncate(settings.val_limit.0.unwrap_or(usize::MAX));
        let sha256 = digest(&LabelSchema::of(dataset), train.iter().chain(&validation));
        Self { train, validation, validation_name, sha256 }
    }

    /// The run goes on with its own training images. Copies of them are no longer scored.
    pub fn resume(&self, data_path: &Path, findings: &mut Vec<Finding>) -> Result<Splits> {
        let mut splits = Splits {
            train: Scanned::all(&self.train, data_path)?,
            validation: Scanned::all(&self.validation, data_path)?,
            validation_name: self.validation_name.to_owned(),
            role: if self.validation_name == "test" { Role::Test } else { Role::Validation },
            manifest: None,
        };
        splits.leave_trained_images_unscored(&[], findings);
        splits.finish(None, findings);
        Ok(splits)
    }
}

/// Takes out the last image, and every tenth before it. The tiles or Roboflow copies of one image count as one.
fn every_tenth(train: &mut Vec<Item>) -> Vec<Item> {
    let mut groups: Vec<_> =
        train.chunk_by(|a, b| origin(a).is_some() && origin(a) == origin(b)).map(<[Item]>::len).collect();
    if groups.len() < 2 {
        groups = vec![1; train.len()];
    }
    let from_the_end = groups.iter().zip((0..groups.len()).rev());
    let mut chosen = from_the_end.flat_map(|(&images, place)| std::iter::repeat_n(place % 10 == 0, images));
    train.extract_if(.., |_| chosen.next() == Some(true)).collect()
}

/// `NAME`, of a file named `NAME__X_Y` or `NAME.rf.HASH`.
fn origin(item: &Item) -> Option<&str> {
    let stem = item.image.file_stem()?.to_str()?;
    let is_place =
        |text: &str| text.split_once('_').is_some_and(|(x, y)| [x, y].iter().all(|n| n.parse::<u32>().is_ok()));
    stem.rsplit_once("__").filter(|(_, place)| is_place(place)).or(stem.rsplit_once(".rf.")).map(|(name, _)| name)
}

fn digest<'a>(schema: &LabelSchema, items: impl Iterator<Item = &'a Item>) -> String {
    let mut digest = Sha256::new();
    digest.update(serde_json::json!(schema).to_string());
    for item in items {
        digest.update(item.image.file_name().unwrap_or_default().as_encoded_bytes());
        let file_bytes = item.image.metadata().map_or(0, |metadata| metadata.len());
        for number in [item.width.into(), item.height.into(), file_bytes, item.objects.len() as u64] {
            digest.update(number.to_le_bytes());
        }
        item.objects.iter().for_each(|object| super::manifest::add_object(&mut digest, object));
    }
    hex::encode(digest.finalize())
}
