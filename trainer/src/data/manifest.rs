//! A list of a run's images and labels, by which a resumed run checks its data and names what has changed.

use super::{LabelSchema, Scanned};
use plumbline_vision::dataset::Object;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

/// A longer list would not fit in a checkpoint's header. Its digest is still checked.
const MAX_STORED_ENTRIES: usize = 200_000;

/// Part of the checkpoint format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Manifest(Vec<Entry>);

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    /// The split and the file's name, such as `train/a.jpg`.
    name: String,
    /// The starts of the digests of the file and of its labels.
    image: String,
    labels: String,
    #[serde(skip)]
    path: PathBuf,
}

impl Manifest {
    pub(super) fn add(&mut self, split: &str, images: &[Scanned]) {
        for Scanned { item, scan, .. } in images {
            let mut labels = Sha256::new();
            for object in &item.objects {
                add_object(&mut labels, object);
                labels.update([u8::from(object.difficult)]);
            }
            self.0.push(Entry {
                name: format!("{split}/{}", item.image.file_name().unwrap_or_default().display()),
                image: hex::encode(scan.fingerprint.file_digest()),
                labels: hex::encode(&labels.finalize()[..8]),
                path: item.image.clone(),
            });
        }
    }

    /// It stays the same when the data set moves.
    pub fn sha256(&self, schema: &LabelSchema) -> String {
        let mut digest = Sha256::new_with_prefix(serde_json::json!(schema).to_string());
        for Entry { name, image, labels, .. } in &self.0 {
            [name, image, labels].into_iter().for_each(|text| digest.update(text));
        }
        hex::encode(digest.finalize())
    }

    pub fn for_storing(&self) -> Self {
        if self.0.len() <= MAX_STORED_ENTRIES { self.clone() } else { Self::default() }
    }

    /// The first way in which this differs from the `stored` one, and the image concerned if it exists.
    pub fn change_from(&self, stored: &Self) -> Option<(String, Option<PathBuf>)> {
        let mut by_name: HashMap<&str, Vec<&Entry>> = HashMap::new();
        stored.0.iter().for_each(|entry| by_name.entry(&entry.name).or_default().push(entry));
        let present: HashSet<_> = self.0.iter().map(|entry| &entry.name).collect();
        if let Some(gone) = stored.0.iter().find(|entry| !present.contains(&entry.name)) {
            return Some((format!("the image {} has been removed or renamed", gone.name), None));
        }
        for now in self.0.iter().filter(|_| !stored.0.is_empty()) {
            let before = by_name.get(&*now.name).map_or(&[][..], Vec::as_slice);
            let same_image = Vec::from_iter(before.iter().filter(|old| old.image == now.image));
            let change = match same_image.first() {
                None if before.is_empty() => "this image has been added",
                None => "this image has changed",
                Some(_) if same_image.iter().all(|old| old.labels != now.labels) => {
                    "the labels of this image have changed"
                }
                Some(_) => continue,
            };
            return Some((change.to_owned(), Some(now.path.clone())));
        }
        None
    }
}

pub(super) fn add_object(digest: &mut Sha256, object: &Object) {
    let points = object.keypoints.iter().flat_map(|point| [point.at[0], point.at[1], point.visibility]);
    let numbers = [object.class as f64, object.crowd.into()].into_iter().chain(object.shape.corners().concat());
    let vertices = object.outline.iter().flat_map(|outline| outline.vertices()).flatten();
    numbers.chain(points).chain(vertices).for_each(|number| digest.update(number.to_le_bytes()));
}
