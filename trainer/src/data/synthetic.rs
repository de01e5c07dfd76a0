//! Samples of noise with random labels, for checks and timings that need no data set.

use super::{Pixels, Sample};
use crate::task::Task;
use plumbline_vision::dataset::Object;
use plumbline_vision::geometry::{RotatedBox, Shape};
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

impl Sample {
    /// Objects of three classes, whose sides run from 3 pixels, which is thinner than a stride, to `longest`.
    pub fn synthetic(task: &dyn Task, seed: u64, side: usize, objects: usize, longest: f64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut draw = || {
            let [cx, cy] = [(); 2].map(|()| random.random_range(0.0..side as f64));
            let [w, h] = [(); 2].map(|()| random.random_range(3.0..longest));
            let corners = RotatedBox { cx, cy, w, h, angle: random.random_range(-3.0..3.0) }.corners();
            task.label(&Object::new(random.random_range(0..3), Shape::Quad(corners)))
        };
        let labels = (0..objects).map(|_| draw()).collect();
        let mut pixels = vec![0; side * side * 3];
        random.fill_bytes(&mut pixels);
        Self { pixels: Pixels::Drawn(pixels), labels }
    }
}
