//! A batch's labels as one padded tensor.

use super::RotatedBoxes;
use super::upright::UprightBoxes;
use crate::data::Label;
use crate::loss::TaskLoss;
use tch::kind::Element;
use tch::{Kind, Tensor};

const PRESENT: i64 = 0;
const CLASS: i64 = 1;
const UPRIGHT: i64 = 2;
const ROTATED: i64 = 6;

/// A batch's labels in input pixels, padded with zeros to the same number of objects in each image.
pub struct Targets {
    /// (batch, objects, [`Targets::COLUMNS`])
    pub(crate) rows: Tensor,
    /// What the task's [`ExtraTerms`](super::ExtraTerms) loss has packed.
    pub(crate) own: Vec<Tensor>,
}

/// The counts that decide the shapes of a step's buffers.
///
/// They cover all ranks, because with NCCL all ranks must capture and replay their graphs at the same steps.
#[derive(Clone, Copy)]
pub struct BatchCounts {
    /// On all ranks.
    pub images: usize,
    /// The most in one image.
    pub objects: usize,
    /// The most labelled keypoints on one rank.
    pub points: usize,
}

impl BatchCounts {
    /// Of one rank's images.
    pub fn of<'a>(images: impl Iterator<Item = &'a [Label]> + Clone) -> Self {
        let points = images.clone().flatten().flat_map(|label| &label.points).filter(|point| point.is_labelled());
        let objects = images.clone().map(<[Label]>::len).max().unwrap_or(0);
        Self { images: images.count(), objects, points: points.count() }
    }

    /// Combines these counts with another rank's.
    pub fn and(self, other: Self) -> Self {
        let (objects, points) = (self.objects.max(other.objects), self.points.max(other.points));
        Self { images: self.images + other.images, objects, points }
    }

    /// The objects that each image is padded to.
    ///
    /// Capacities are few, since each needs a graph, and depend on this batch alone, so that a resumed
    /// run does the same work as an unbroken one.
    pub fn capacity(self) -> usize {
        let mut capacity = 32;
        while capacity < self.objects {
            capacity *= 4;
        }
        capacity
    }
}

/// A tensor's bytes on the host, ready to upload.
pub struct Packed {
    pub size: Vec<i64>,
    pub kind: Kind,
    pub bytes: Vec<u8>,
}

impl Packed {
    pub fn new<T: Element + bytemuck::NoUninit>(size: &[usize], values: &[T]) -> Self {
        let size = size.iter().map(|&side| side as i64).collect();
        Self { size, kind: T::KIND, bytes: bytemuck::cast_slice(values).to_vec() }
    }
}

impl Targets {
    pub(crate) const COLUMNS: usize = 11;

    /// (batch, objects) of bool: false for padding.
    pub fn present(&self) -> Tensor {
        self.rows.select(2, PRESENT).gt(0.0)
    }

    /// (batch, objects) of int64.
    pub fn classes(&self) -> Tensor {
        self.rows.select(2, CLASS).to_kind(Kind::Int64)
    }

    /// (batch, objects, 4): x1, y1, x2, y2 of the upright box around each object.
    pub fn boxes(&self) -> Tensor {
        self.rows.narrow(2, UPRIGHT, 4)
    }

    /// (batch, objects, 5): centre x and y, the two sides, and the first side's direction in radians.
    ///
    /// An oriented box has its long side first. For upright tasks this is the upright box at angle 0.
    pub fn rotated_boxes(&self) -> Tensor {
        self.rows.narrow(2, ROTATED, 5)
    }

    pub(crate) fn of_rows(rows: Tensor) -> Self {
        Self { rows, own: Vec::new() }
    }

    pub(crate) fn upright(&self) -> UprightBoxes {
        let [x1, y1, x2, y2] = self.columns(UPRIGHT);
        UprightBoxes { x1, y1, x2, y2 }
    }

    pub(crate) fn rotated(&self) -> RotatedBoxes {
        let [cx, cy, w, h, angle] = self.columns(ROTATED);
        RotatedBoxes { cx, cy, w, h, angle }
    }

    fn columns<const N: usize>(&self, first: i64) -> [Tensor; N] {
        std::array::from_fn(|index| self.rows.select(2, first + index as i64))
    }

    /// A batch's rows, and then the task's own tensors.
    pub(crate) fn pack(images: &[&[Label]], task: &dyn TaskLoss, batch_counts: BatchCounts) -> Vec<Packed> {
        let capacity = batch_counts.capacity();
        let mut rows = vec![0f32; images.len() * capacity * Self::COLUMNS];
        for (labels, rows) in images.iter().zip(rows.chunks_mut(capacity * Self::COLUMNS)) {
            for (label, row) in labels.iter().zip(rows.chunks_mut(Self::COLUMNS)) {
                let (b, r) = (label.upright, label.rotated_or_upright());
                let values = [1.0, label.class as f64, b.x1, b.y1, b.x2, b.y2, r.cx, r.cy, r.w, r.h, r.angle];
                row.copy_from_slice(&values.map(|value| value as f32));
            }
        }
        let own = task.extra().into_iter().flat_map(|extra| extra.pack(images, batch_counts));
        [Packed::new(&[images.len(), capacity, Self::COLUMNS], &rows)].into_iter().chain(own).collect()
    }
}
