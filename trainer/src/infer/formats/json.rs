//! Our own JSON, and COCO's results.

use super::{Source, Writer, append, create};
use crate::Result;
use crate::infer::coco_ids::{CocoIds, Ids};
use plumbline_findings::Finding;
use plumbline_vision::geometry::{Detection, Mask, RotatedBox, Shape};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub struct Predictions<'a> {
    list: List,
    classes: &'a [String],
}

impl<'a> Predictions<'a> {
    pub fn new(folder: &Path, classes: &'a [String]) -> Result<Self> {
        let opening = format!("{{\"format\":1,\"classes\":{},\"images\":[", json!(classes));
        Ok(Self { list: List::open(folder.join("predictions.json"), &opening)?, classes })
    }

    fn entry(&self, detection: &Detection) -> Value {
        let envelope = detection.shape.envelope();
        let mut entry = json!({
            "class": detection.class,
            "name": self.classes[detection.class],
            "score": rounded(detection.score, 1e6),
            "box": ([envelope.x1, envelope.y1, envelope.x2, envelope.y2].map(pixels)),
            "corners": detection.shape.corners().map(|corner| corner.map(pixels)),
        });
        if let Shape::Quad(corners) = &detection.shape {
            let RotatedBox { cx, cy, w, h, angle } = RotatedBox::fit(corners);
            entry["rotated_box"] = json!([pixels(cx), pixels(cy), pixels(w), pixels(h), rounded(angle, 1e6)]);
        }
        detection.mask.iter().for_each(|mask| entry["mask"] = run_lengths(mask));
        points(detection).into_iter().for_each(|points| entry["keypoints"] = json!(points));
        entry
    }
}

impl Writer for Predictions<'_> {
    fn add(&mut self, source: Source, [width, height]: [u32; 2], found: &[Detection]) -> Result<()> {
        let mut entry = json!({"image": source.file.to_string_lossy()});
        if let Some((index, time)) = source.frame {
            (entry["frame"], entry["time"]) = (index.into(), time.into());
        }
        (entry["width"], entry["height"]) = (width.into(), height.into());
        entry["detections"] = found.iter().map(|detection| self.entry(detection)).collect();
        self.list.extend(&[entry])
    }

    fn finish(&self, _: &mut Vec<Finding>) -> Result<&Path> {
        self.list.close("]}")
    }
}

pub struct Coco {
    list: List,
    ids: CocoIds,
}

impl Coco {
    pub fn new(folder: &Path, ids: CocoIds) -> Result<Self> {
        Ok(Self { list: List::open(folder.join("results.json"), "[")?, ids })
    }

    /// `None` for a class that the data set does not have.
    fn entry(ids: &Ids, detection: &Detection) -> Option<Value> {
        let envelope = detection.shape.envelope();
        let mut entry = json!({
            "image_id": ids.image,
            "category_id": ids.categories[detection.class].as_ref()?,
            "bbox": ([envelope.x1, envelope.y1, envelope.width(), envelope.height()].map(pixels)),
            "score": rounded(detection.score, 1e6),
        });
        detection.mask.iter().for_each(|mask| entry["segmentation"] = run_lengths(mask));
        points(detection).into_iter().for_each(|points| entry["keypoints"] = json!(points.as_flattened()));
        Some(entry)
    }
}

impl Writer for Coco {
    fn add(&mut self, source: Source, _: [u32; 2], found: &[Detection]) -> Result<()> {
        let ids = match source.frame {
            Some(_) => &self.ids.of_frame(source.name()),
            None => self.ids.of(source.file),
        };
        let entries: Vec<_> = found.iter().filter_map(|detection| Self::entry(ids, detection)).collect();
        self.list.extend(&entries)
    }

    fn finish(&self, _: &mut Vec<Finding>) -> Result<&Path> {
        self.list.close("]")
    }
}

/// A file that ends in an open JSON list, with an entry a line.
struct List {
    file: PathBuf,
    len: usize,
}

impl List {
    fn open(file: PathBuf, opening: &str) -> Result<Self> {
        create(&file, opening).map(|()| Self { file, len: 0 })
    }

    fn extend(&mut self, entries: &[Value]) -> Result<()> {
        let numbered = entries.iter().zip(self.len..);
        let text: String =
            numbered.map(|(entry, index)| format!("{}\n{entry}", if index > 0 { "," } else { "" })).collect();
        self.len += entries.len();
        append(&self.file, &text)
    }

    fn close(&self, closing: &str) -> Result<&Path> {
        append(&self.file, &format!("\n{closing}\n")).map(|()| &*self.file)
    }
}

fn rounded(value: f64, scale: f64) -> f64 {
    (value * scale).round() / scale
}

fn pixels(value: f64) -> f64 {
    rounded(value, 1e2)
}

fn run_lengths(mask: &Mask) -> Value {
    let [width, height] = mask.size();
    json!({"size": [height, width], "counts": mask.coco_counts()})
}

fn points(detection: &Detection) -> Option<Vec<[f64; 3]>> {
    let points = detection
        .keypoints
        .iter()
        .map(|point| [pixels(point.at[0]), pixels(point.at[1]), rounded(point.visibility, 1e4)]);
    (!detection.keypoints.is_empty()).then(|| points.collect())
}
