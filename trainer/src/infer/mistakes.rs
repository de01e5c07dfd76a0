//! Having a model look for mistakes in a data set's labels.

use super::validate::unknown_classes;
use crate::data::{Datasets, Preprocessing, objects_in};
use crate::error::catching;
use crate::infer::{Model, Selection};
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Item, Object};
use plumbline_vision::geometry::{Detection, Shape};
use plumbline_vision::image::Image;
use plumbline_vision::mistakes::{self, MIN_SCORE, Ranking, Suspect};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

/// A data set's labels, and the places that may lack one, ranked by how likely they are wrong.
pub struct Mistakes {
    /// The most suspicious first.
    pub(crate) suspects: Vec<Suspect>,
    /// Each with the name of its split.
    pub(crate) images: Vec<(String, Item)>,
    /// The model's classes, followed by those that only the data has.
    pub(crate) classes: Vec<String>,
    pub(crate) preprocessing: Preprocessing,
}

impl Model {
    /// Compares the model's detections with the labels of every split. `path` is where the data set was read from.
    pub(crate) fn find_mistakes(
        &mut self,
        dataset: Dataset,
        path: &Path,
        findings: &mut Vec<Finding>,
    ) -> Result<Mistakes> {
        let labelled_classes = HashSet::<String>::from_iter(dataset.classes.clone());
        let mut datasets = Datasets { paths: vec![path.to_owned()], sets: vec![dataset] };
        let classes = self.match_names(&mut datasets)?.classes;
        let mut images = Vec::new();
        for split in datasets.sets.remove(0).splits {
            findings.extend(unknown_classes(&split.items, &classes, self.classes().len()));
            images.extend(split.items.into_iter().map(|item| (split.name.clone(), item)));
        }
        let items = || images.iter().map(|(_, item)| item);
        let tiling = self.tiling_for(items().map(|item| item.width.max(item.height)).max().unwrap_or(0), findings)?;
        let objects = items().map(|item| tiling.map_or_else(|| objects_in(item), |tiling| tiling.most_objects(item)));
        let selection = Selection::for_predicting(self.options.nms, MIN_SCORE, objects.max().unwrap_or(0));
        let preprocessing = self.checkpoint.header.preprocessing;
        let (detector, batching) = self.detector(selection, tiling)?;

        let mut detections = vec![Vec::new(); images.len()];
        let load = |index: usize| Ok(Some(Arc::new(Image::read_with(&images[index].1.image, preprocessing.depth)?)));
        let record = |index: usize, (), found: Vec<Detection>| {
            // A class that this data set does not label cannot be missed in it. Only the boxes are compared.
            let found = found.iter().filter(|found| labelled_classes.contains(&classes[found.class]));
            detections[index] = found.map(|found| Detection::new(found.shape, found.class, found.score)).collect();
            Ok(())
        };
        catching(|| detector.detect_each(images.len(), batching, load, drop, record))
            .map_err(|error| error.at_batch(batching.batch))?;
        findings.extend(self.take_findings());
        let compared = Vec::from_iter(items().zip(&detections).map(|(item, found)| (&item.objects[..], &found[..])));
        let ranking = mistakes::rank(&compared);
        findings.extend(too_weak(&ranking).map(|warning| warning.in_file(&self.checkpoint.path)));
        Ok(Mistakes { suspects: ranking.suspects, images, classes, preprocessing })
    }
}

/// A warning if the model finds fewer than half of the labels. The ranking then shows mostly the model's own errors.
fn too_weak(&Ranking { labels, found, .. }: &Ranking) -> Option<Finding> {
    let message = format!("the model finds only {found} of the {labels} labels, so it is too weak to judge them");
    (2 * found < labels)
        .then(|| Finding::warning(Code::WeakModel, message, "train it longer before you trust the ranking"))
}

impl Mistakes {
    /// One object for each entry of the ranking, as `plumb-train check --weights --json` lists them.
    pub fn to_json(&self) -> impl Iterator<Item = Value> {
        self.suspects.iter().map(|suspect| {
            let ((split, item), label) = (&self.images[suspect.image], self.label(suspect));
            let prediction = suspect.detection.as_ref().map(|found| {
                json!({"class": self.classes[found.class], "score": rounded(found.score, 4), "box": edges(found.shape)})
            });
            json!({
                "mistake": suspect.mistake,
                "suspicion": rounded(suspect.suspicion, 4),
                "split": split,
                "image": item.image.to_string_lossy(),
                "file": item.label_file.as_deref().map(Path::to_string_lossy),
                "line": label.map(|label| label.place.line),
                "annotation": label.and_then(|label| label.place.id),
                "other_line": suspect.other.map(|other| item.objects[other].place.line),
                "label": label.map(|label| json!({"class": self.classes[label.class], "box": edges(label.shape)})),
                "prediction": prediction,
            })
        })
    }

    /// For each entry of the ranking: the suspicion, the mistake, what the label and the model say, and the place.
    pub fn rows(&self) -> impl Iterator<Item = [String; 4]> {
        self.suspects.iter().map(|suspect| self.row(suspect))
    }

    pub(crate) fn row(&self, suspect: &Suspect) -> [String; 4] {
        let (item, label) = (&self.images[suspect.image].1, self.label(suspect));
        let labelled = label.map_or("no label".to_owned(), |label| format!("labelled {}", self.classes[label.class]));
        let seen = match (suspect.other, &suspect.detection) {
            (Some(other), _) => format!("and again at {}", item.objects[other].place),
            (None, Some(found)) => format!("the model sees {} ({:.2})", self.classes[found.class], found.score),
            (None, None) => "the model sees nothing".to_owned(),
        };
        let mut place = item.label_file.as_ref().unwrap_or(&item.image).display().to_string();
        if let Some(label) = label {
            place += &format!(":{}", label.place.line);
            place.extend(label.place.id.map(|id| format!(", annotation {id}")));
        }
        [format!("{:.2}", suspect.suspicion), suspect.mistake.to_string(), format!("{labelled}; {seen}"), place]
    }

    pub(crate) fn label(&self, suspect: &Suspect) -> Option<&Object> {
        suspect.object.map(|object| &self.images[suspect.image].1.objects[object])
    }
}

fn rounded(value: f64, decimals: i32) -> f64 {
    (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}

fn edges(shape: Shape) -> [f64; 4] {
    let rect = shape.envelope();
    [rect.x1, rect.y1, rect.x2, rect.y2].map(|edge| rounded(edge, 2))
}
