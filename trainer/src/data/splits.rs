//! Which images train and which validate.

use crate::config::DataSettings;
use crate::data::LabelSchema;
use crate::{Code, Error, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{self, Dataset, Item, Kind};
use sha2::{Digest, Sha256};
use std::path::Path;

/// With no split to validate on, one training image in this many is held out.
const HOLD_OUT_ONE_IN: usize = 10;

/// A data set and the findings that do not stop the work.
pub fn read_dataset(path: &Path, kind: Option<Kind>) -> Result<(Dataset, Vec<Finding>)> {
    if path.as_os_str().is_empty() {
        return Err(
            Finding::error(Code::NoData, "no data set was named", "give its folder or YAML file with --data").into()
        );
    }
    let (dataset, findings) = dataset::read_for(path, kind);
    let findings = Error::check(findings)?;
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
        let mut train = dataset.split("train").map_or(Vec::new(), |split| first(&split.items, settings.train_limit.0));
        let mut note = |message: String| {
            findings.push(Finding::note(
                Code::ValidationSplit,
                message,
                "add a `val` split to choose the images yourself",
            ));
        };
        let (validation, name) = match (dataset.split("val"), dataset.split("test")) {
            (Some(split), _) => (first(&split.items, settings.val_limit.0), "val"),
            (None, Some(split)) => {
                note("there is no validation split, so `test` is used".to_owned());
                (first(&split.items, settings.val_limit.0), "test")
            }
            (None, None) if train.len() < 2 => {
                note("there is only one image, so validation uses the training image".to_owned());
                (train.clone(), "train")
            }
            (None, None) => {
                let held_out = hold_out(&mut train);
                note(format!(
                    "there is no validation or test split, so every tenth training image is held out ({})",
                    held_out.len()
                ));
                (first(&held_out, settings.val_limit.0), "held-out train")
            }
        };
        Self { train, validation, validation_name: name.to_owned() }
    }
}

/// Takes out the last image, and every tenth before it. The tiles or augmented copies of one image go together.
fn hold_out(train: &mut Vec<Item>) -> Vec<Item> {
    let mut groups: Vec<_> =
        train.chunk_by(|a, b| origin(a).is_some() && origin(a) == origin(b)).map(<[Item]>::len).collect();
    if groups.len() < 2 {
        groups = vec![1; train.len()];
    }
    let from_the_end = groups.iter().zip((0..groups.len()).rev());
    let mut chosen =
        from_the_end.flat_map(|(&images, place)| std::iter::repeat_n(place % HOLD_OUT_ONE_IN == 0, images));
    train.extract_if(.., |_| chosen.next() == Some(true)).collect()
}

/// The image that this was made from, by the names that `tile` (`NAME__X_Y`) and Roboflow (`NAME.rf.HASH`) give.
fn origin(item: &Item) -> Option<&str> {
    let stem = item.image.file_stem()?.to_str()?;
    let is_place =
        |text: &str| text.split_once('_').is_some_and(|(x, y)| [x, y].iter().all(|n| n.parse::<u32>().is_ok()));
    stem.rsplit_once("__").filter(|(_, place)| is_place(place)).or(stem.rsplit_once(".rf.")).map(|(name, _)| name)
}

/// A digest of file names, sizes and labels, by which a resumed run knows its data wherever that has moved.
pub fn fingerprint<'a>(schema: &LabelSchema, items: impl Iterator<Item = &'a Item>) -> String {
    let mut digest = Sha256::new();
    digest.update(serde_json::json!(schema).to_string());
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

#[cfg(test)]
mod tests {
    use super::*;

    fn held_out(names: &str) -> String {
        let mut train =
            names.split(' ').map(|name| Item::new(format!("{name}.png").into(), 9, 9, Vec::new())).collect();
        hold_out(&mut train)
            .iter()
            .map(|item| item.image.file_stem().unwrap().to_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn no_image_is_on_both_sides() {
        assert_eq!(held_out("a b c d e f g h i j k l"), "b l");
        assert_eq!(held_out("a__0_0 a__0_64 b__0_0 b__64_0"), "b__0_0 b__64_0");
        assert_eq!(held_out("a_jpg.rf.1f b_jpg.rf.2e b_jpg.rf.77"), "b_jpg.rf.2e b_jpg.rf.77");
        assert_eq!(held_out("cam__one cam__two"), "cam__two");
        // With one source there is no clean way.
        assert_eq!(held_out("a__0_0 a__0_64"), "a__0_64");
    }
}
