//! The classes and keypoints that labels are made of.

use plumbline_vision::dataset::{Dataset, Skeleton};
use serde::{Deserialize, Serialize};

/// A data set's classes and keypoints, which a detector keeps. Part of the checkpoint format.
#[derive(Clone, Serialize, Deserialize)]
pub struct LabelSchema {
    pub classes: Vec<String>,
    /// For keypoints.
    pub skeleton: Option<Skeleton>,
    /// COCO's id of each class.
    pub category_ids: Option<Vec<u64>>,
}

impl LabelSchema {
    pub fn of(dataset: &Dataset) -> Self {
        let Dataset { classes, skeleton, category_ids, .. } = dataset;
        Self { classes: classes.clone(), skeleton: skeleton.clone(), category_ids: category_ids.clone() }
    }

    /// The pairs of keypoints that pictures join.
    pub fn limbs(&self) -> &[[usize; 2]] {
        self.skeleton.as_ref().map_or(&[], |skeleton| &skeleton.limbs)
    }

    /// Numbered classes and points, for work without a data set.
    pub fn plain(classes: usize, points: usize) -> Self {
        let classes = (0..classes).map(|class| class.to_string()).collect();
        Self { classes, skeleton: Some(Skeleton::plain(points)), category_ids: None }
    }
}
