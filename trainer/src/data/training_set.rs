//! What a checkpoint remembers of the images that it was trained on.

use super::reading::{fingerprints, objects_in};
use super::{Scanned, Splits};
use crate::{Code, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use plumbline_findings::Finding;
use plumbline_vision::fingerprint::Fingerprint;
use plumbline_vision::hold_out;
use plumbline_vision::image::Depth;
use serde::{Deserialize, Serialize};

/// A checkpoint's header may have 100 MB. Past this many images, only the digests at the start of each fingerprint
/// are stored, which still find every copy with the same pixels.
const MAX_WHOLE_FINGERPRINTS: usize = 700_000;
const DIGEST_BYTES: usize = 16;
const MAX_IMAGES: usize = 4_400_000;

/// Part of the checkpoint format.
#[derive(Clone, Serialize, Deserialize)]
pub struct TrainingSet {
    /// In Base64, end to end: first those of the initial weights' images, then those of the run's own.
    fingerprints: String,
    fingerprint_bytes: usize,
    /// How many are of the initial weights' images.
    inherited: usize,
    /// The longest side of any of the run's own images, in pixels.
    pub longest_side: u32,
    /// Whether they are tiles of larger images.
    pub tiles: bool,
    /// The most objects in a training or validation image.
    pub max_objects: usize,
}

impl TrainingSet {
    pub fn of(splits: &Splits, inherited: &[Fingerprint]) -> Result<Self> {
        let all = [inherited, &fingerprints(&splits.train)].concat();
        if all.len() > MAX_IMAGES {
            let message = format!("a checkpoint can record {MAX_IMAGES} training images, and this needs {}", all.len());
            return Err(Finding::error(Code::SettingValue, message, "use fewer with --data.train_limit").into());
        }
        let fingerprint_bytes = if all.len() > MAX_WHOLE_FINGERPRINTS { DIGEST_BYTES } else { Fingerprint::BYTES };
        let bytes = Vec::from_iter(all.iter().flat_map(|image| image.to_bytes().into_iter().take(fingerprint_bytes)));
        let objects = |image: &Scanned| objects_in(&image.item);
        Ok(Self {
            fingerprints: BASE64_STANDARD.encode(bytes),
            fingerprint_bytes,
            inherited: inherited.len(),
            longest_side: splits.train.iter().map(|image| image.item.width.max(image.item.height)).max().unwrap_or(0),
            tiles: hold_out::are_tiles(&Vec::from_iter(splits.train.iter().map(|image| &*image.name))),
            max_objects: splits.train.iter().chain(&splits.validation).map(objects).max().unwrap_or(0),
        })
    }

    /// Of every image that the weights have been trained on, in this run or an earlier one.
    pub fn images(&self) -> Vec<Fingerprint> {
        let bytes = BASE64_STANDARD.decode(&self.fingerprints).unwrap_or_default();
        let padded = |stored: &[u8]| std::array::from_fn(|index| stored.get(index).copied().unwrap_or(0));
        bytes.chunks(self.fingerprint_bytes.max(1)).map(|stored| Fingerprint::from_bytes(&padded(stored))).collect()
    }

    /// Of the images that the run's initial weights had been trained on.
    pub fn inherited(&self) -> Vec<Fingerprint> {
        self.images().into_iter().take(self.inherited).collect()
    }
}

/// The one range that the training images of more than 8 bits are scaled from.
///
/// `initial` is the rule of the initial weights. Its range is kept if it suits these images, so that a value keeps
/// the grey that the weights have learnt.
pub fn choose_depth(train: &[Scanned], initial: Option<Depth>, findings: &mut Vec<Finding>) -> Result<Depth> {
    let levels = Vec::from_iter(train.iter().filter_map(|image| image.scan.levels));
    let [black, white] = match (Depth::covering(&levels), initial) {
        (Depth::Range([low, high]), Some(Depth::Range([black, white]))) => {
            let shared = high.min(white) - low.max(black);
            if shared >= 0.9 * (high - low) && shared >= 0.25 * (white - black) { [black, white] } else { [low, high] }
        }
        (Depth::Range(range), _) | (_, Some(Depth::Range(range))) => range,
        (own, _) => return Ok(own),
    };
    let labelled = Vec::from_iter(train.iter().filter(|image| !image.item.objects.is_empty()));
    let blank = Vec::from_iter(labelled.iter().filter_map(|image| {
        let levels = image.scan.levels.filter(|levels| levels.range[0] < levels.range[1])?;
        (levels.contrast([black, white]) < 2.0).then_some((&image.item.image, levels.range))
    }));
    if let Some((file, [low, high])) = blank.first().filter(|_| 10 * blank.len() > labelled.len()) {
        let message = format!(
            "{} labelled images would be blank in the training set's range of {black} to {white}; this one has {low} to {high}",
            blank.len()
        );
        let help = "give all images of more than 8 bits in the same units";
        return Err(Finding::error(Code::ValueRange, message, help).in_file(file).into());
    }
    if !levels.is_empty() {
        let message = format!("in images of more than 8 bits, {black} is black and {white} is white");
        findings.push(Finding::note(Code::ValueRange, message, "the checkpoint keeps this range for predicting"));
    }
    Ok(Depth::Range([black, white]))
}
