//! Samples of noise with random labels, for checks and timings that need no data set.

use super::{Pixels, Sample};
use crate::data::{LabelSchema, Labeller};
use plumbline_vision::dataset::Object;
use plumbline_vision::geometry::{Keypoint, Outline, RotatedBox, Shape};
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const CLASSES: usize = 3;
const POINTS: usize = 4;

impl LabelSchema {
    /// What [`Sample::synthetic`] shows.
    pub fn synthetic() -> Self {
        Self::plain(CLASSES, POINTS)
    }
}

impl Sample {
    /// Objects whose sides run from 3 pixels, which is thinner than a stride, to `longest`.
    pub fn synthetic(task: &dyn Labeller, seed: u64, side: usize, objects: usize, longest: f64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut draw = || {
            let [cx, cy] = [(); 2].map(|()| random.random_range(0.0..side as f64));
            let [w, h] = [(); 2].map(|()| random.random_range(3.0..longest));
            let corners = RotatedBox { cx, cy, w, h, angle: random.random_range(-3.0..3.0) }.corners();
            let mut object = Object::new(random.random_range(0..CLASSES), Shape::Quad(corners));
            object.outline = Some(Outline::polygons(vec![corners.to_vec()]).into());
            object.keypoints = corners.map(|at| Keypoint { at, visibility: random.random_range(0..3).into() }).into();
            let mut label = task.label(&object);
            task.finish(&mut label, false);
            label
        };
        let labels = (0..objects).map(|_| draw()).collect();
        let mut pixels = vec![0; side * side * 3];
        random.fill_bytes(&mut pixels);
        Self { pixels: Pixels::Drawn(pixels), labels }
    }
}
