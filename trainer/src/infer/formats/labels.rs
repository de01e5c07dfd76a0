//! Detections as the labels of a new data set.

use super::{Source, Writer};
use crate::Result;
use crate::data::LabelSchema;
use plumbline_findings::Finding;
use plumbline_vision::dataset::{self, Dataset, Item, Kind, LabelFormat, Object, Origin};
use plumbline_vision::geometry::{Detection, Keypoint};
use std::path::{Path, PathBuf};

/// It keeps all objects until the end, since most formats have one file for all images.
pub struct Labels {
    dataset: Dataset,
    format: LabelFormat,
    folder: PathBuf,
}

impl Labels {
    pub fn new(folder: &Path, format: LabelFormat, kind: Kind, schema: &LabelSchema) -> Self {
        let skeleton = schema.skeleton.clone().filter(|_| kind == Kind::Keypoints);
        let mut dataset = Dataset::new(kind, schema.classes.clone(), skeleton, Vec::new());
        dataset.category_ids.clone_from(&schema.category_ids);
        Self { dataset, format, folder: folder.to_owned() }
    }
}

impl Writer for Labels {
    fn add(&mut self, source: Source, [width, height]: [u32; 2], found: &[Detection]) -> Result<()> {
        let mut objects = Vec::from_iter(found.iter().filter_map(Object::of_detection));
        // Nobody could see a point outside the image, or drag it back in.
        let is_inside =
            |[x, y]: [f64; 2]| (0.0..=f64::from(width)).contains(&x) && (0.0..=f64::from(height)).contains(&y);
        for point in objects.iter_mut().flat_map(|object| &mut object.keypoints).filter(|point| !is_inside(point.at)) {
            *point = Keypoint::default();
        }
        self.dataset.splits[0].items.push(Item::new(source.file.to_owned(), width, height, objects));
        Ok(())
    }

    fn finish(&self, findings: &mut Vec<Finding>) -> Result<&Path> {
        findings.extend(dataset::write(&self.dataset, self.format, Origin::Predictions, &self.folder)?);
        Ok(&self.folder)
    }
}
