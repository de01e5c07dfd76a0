//! The keypoints that a data set's objects have.

use serde::{Deserialize, Serialize};

const PLAIN_SIGMA: f64 = 0.072;

/// What the keypoints are. Every list but `limbs` has an entry for each point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skeleton {
    /// The points' names.
    pub names: Vec<String>,
    /// The point that each becomes in a mirror; `None` if that is not known, so images must not be flipped.
    pub mirror: Option<Vec<usize>>,
    /// How far off each point may be, as a share of the object's size: σ in the keypoint similarity (OKS).
    pub sigmas: Vec<f64>,
    /// The pairs of points that pictures join.
    pub limbs: Vec<[usize; 2]>,
}

impl Skeleton {
    /// Points of which only the number is known.
    pub fn plain(count: usize) -> Self {
        let names = (0..count).map(|point| format!("point_{point}")).collect();
        Self { names, mirror: None, sigmas: vec![PLAIN_SIGMA; count], limbs: Vec::new() }
    }
}
