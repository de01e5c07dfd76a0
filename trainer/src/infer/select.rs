//! From one branch's outputs to detections.

use crate::Code;
use crate::data::{Letterbox, prefetch};
use crate::runtime::values;
use crate::tasks::{RawDetection, Task};
use crate::text::counted;
use plumbline_findings::Finding;
use plumbline_vision::geometry::{self, Detection, Rect, Shape};
use plumbline_vision::metrics::DETECTIONS_PER_OBJECT;
use tch::{Kind, Tensor};

pub const NMS_IOU: f64 = 0.7;

/// Which anchors become detections.
#[derive(Clone, Copy)]
pub struct Selection {
    /// Read the one-to-many branch and suppress overlaps, rather than the one-to-one branch as it is.
    pub nms: bool,
    pub min_score: f64,
    /// The cap on the detections in one image or tile.
    pub max_detections: usize,
    /// Past this rank, a detection must also reach this score.
    pub stricter_after: Option<(usize, f64)>,
}

/// The cap for images with up to 100 objects.
const USUAL_CAP: usize = 300;

impl Selection {
    /// The cap for images with up to this many objects.
    pub fn cap_for(objects: usize) -> usize {
        USUAL_CAP.max(DETECTIONS_PER_OBJECT * objects)
    }

    /// What the metrics are defined on, for images with up to this many objects.
    pub fn for_scoring(nms: bool, objects: usize) -> Self {
        // Without this, one dense image would make every other image keep thousands of worthless detections.
        let stricter_after = Some((USUAL_CAP, 0.001));
        Self { nms, min_score: if nms { 0.001 } else { 0.0 }, max_detections: Self::cap_for(objects), stricter_after }
    }

    /// Nothing tells how many objects a new image has. So the cap that suits the training set's `objects` applies
    /// only to weak detections, and every confident one is kept.
    pub fn for_predicting(nms: bool, min_score: f64, objects: usize) -> Self {
        Self { nms, min_score, max_detections: usize::MAX, stricter_after: Some((Self::cap_for(objects), 0.25)) }
    }

    /// With the cap that the user has set, if any.
    pub fn capped_at(self, cap: Option<usize>) -> Self {
        cap.map_or(self, |max_detections| Self { max_detections, stricter_after: None, ..self })
    }

    /// A warning if `count`, the number of images or tiles that reached the cap, is not 0.
    pub fn cap_warning(&self, count: usize, noun: &str) -> Option<Finding> {
        (count > 0).then(|| {
            let message = format!("{} reached the cap of {} detections", counted(count, noun), self.max_detections);
            Finding::warning(Code::DetectionCap, message, "raise --max-detections, or leave it out")
        })
    }

    /// How many of the best anchors to fetch, from each anchor's logit: (batch, anchors, 1).
    fn anchors_needed(&self, logit: &Tensor) -> usize {
        let anchors = logit.size()[1] as usize;
        let needed = match self.stricter_after {
            _ if self.nms => return anchors,
            Some((rank, score)) if rank < self.max_detections => {
                let confident = logit.sigmoid().ge(score).sum_dim_intlist(1, false, Kind::Int64).max();
                rank.max(confident.int64_value(&[]) as usize)
            }
            _ => self.max_detections,
        };
        needed.min(self.max_detections).min(anchors)
    }

    fn keeps(&self, rank: usize, score: f64) -> bool {
        self.stricter_after.is_none_or(|(first, least)| rank < first || score >= least)
    }
}

pub struct Selector<'a> {
    pub task: &'a dyn Task,
    /// x, y and stride of each anchor.
    pub anchors: &'a [f32],
    pub selection: Selection,
    /// If only some classes are wanted: for each class, whether it is.
    pub wanted_classes: Option<&'a [bool]>,
}

impl Selector<'_> {
    /// For each image, its detections by falling score, in the original's pixels.
    pub fn select(&self, outputs: &[Tensor], letterboxes: &[Letterbox]) -> Vec<Vec<Detection>> {
        let (per_anchor, shared) = outputs.split_at(self.task.head().branch_stems().len());
        let (mut logit, class) = per_anchor[0].max_dim(2, true);
        if let Some(wanted) = self.wanted_classes {
            // Other classes rank last, so they do not count towards the cap.
            let is_wanted = Tensor::from_slice(wanted).to_device(class.device()).take(&class);
            logit = logit.masked_fill(&is_wanted.logical_not(), f64::NEG_INFINITY);
        }
        let count = self.selection.anchors_needed(&logit);
        let (_, anchor) = logit.topk(count as i64, 1, true, true);
        // One gather fetches all columns: score, class, distances, and the task's own outputs.
        let mut columns = vec![logit.sigmoid(), class.to_kind(Kind::Float)];
        columns.extend(per_anchor[1..].iter().map(Tensor::shallow_clone));
        let table = values(&Tensor::cat(&columns, 2).take_along_dim(&anchor, 1));
        let (anchor, shared) = (values::<i64>(&anchor), shared.first().map(values::<f32>).unwrap_or_default());

        let of_image = |image: usize| {
            let part = |length: usize| image * length / letterboxes.len()..(image + 1) * length / letterboxes.len();
            let rows = table[part(table.len())].chunks(table.len() / anchor.len()).zip(&anchor[part(anchor.len())]);
            self.of_rows(rows, &shared[part(shared.len())], letterboxes[image])
        };
        // Masks and suppression take longer than a GPU takes for the network.
        let is_slow = !shared.is_empty() || self.selection.nms;
        let workers = if is_slow && letterboxes.len() > 1 { tch::get_num_threads() as usize } else { 0 };
        std::thread::scope(|scope| prefetch(scope, 0..letterboxes.len(), workers, workers, of_image).collect())
    }

    fn of_rows<'a>(
        &self,
        rows: impl Iterator<Item = (&'a [f32], &'a i64)>,
        shared: &'a [f32],
        letterbox: Letterbox,
    ) -> Vec<Detection> {
        let Selection { nms, min_score, .. } = self.selection;
        let wanted = |rank, score| score >= min_score && (nms || self.selection.keeps(rank, score));
        let rows = rows.filter(|(row, _)| self.wanted_classes.is_none_or(|wanted| wanted[row[1] as usize]));
        let confident = rows.enumerate().filter(|(rank, (row, _))| wanted(*rank, row[0].into())).map(|(_, row)| row);
        let mut found: Vec<_> =
            confident.filter_map(|(row, &anchor)| self.decode(row, anchor as usize, shared, letterbox)).collect();
        if nms {
            // Past the stricter rank only confident candidates are kept, so suppression can stop after that many.
            let confident =
                found.iter().filter(|(detection, _)| self.selection.keeps(usize::MAX, detection.score)).count();
            let most = self.selection.stricter_after.map_or(usize::MAX, |(rank, _)| rank.max(confident));
            let most = most.min(self.selection.max_detections);
            found = geometry::suppress_by(found, |(detection, _)| detection, NMS_IOU, most);
            let kept = found
                .iter()
                .enumerate()
                .take_while(|(rank, (detection, _))| self.selection.keeps(*rank, detection.score));
            found.truncate(kept.count());
        }
        found.iter_mut().for_each(|(detection, raw)| self.task.complete(detection, raw));
        found.into_iter().map(|(detection, _)| detection).collect()
    }

    /// `None` for a box that is inverted, not finite or wholly in the padding.
    fn decode<'a>(
        &self,
        row: &'a [f32],
        anchor: usize,
        shared: &'a [f32],
        letterbox: Letterbox,
    ) -> Option<(Detection, RawDetection<'a>)> {
        let [x, y, stride] = [0, 1, 2].map(|column| f64::from(self.anchors[3 * anchor + column]));
        let [left, top, right, bottom] = [2, 3, 4, 5].map(|column| f64::from(row[column]) * stride);
        let upright = Rect { x1: x - left, y1: y - top, x2: x + right, y2: y + bottom };
        if !(row.iter().all(|value| value.is_finite()) && upright.area() > 0.0) {
            return None;
        }
        let in_source = Rect::around(&upright.corners().map(|corner| letterbox.to_source(corner)));
        let shape = match self.task.decode(in_source, &row[6..], stride * in_source.width() / upright.width()) {
            Shape::Upright(rect) => Shape::Upright(rect.clamped_to(&letterbox.source)),
            oriented => oriented,
        };
        let in_image = shape.envelope().clamped_to(&letterbox.source).area() > 0.0;
        let raw = RawDetection { anchor: [x, y], stride, upright, own: &row[6..], shared, letterbox };
        in_image.then(|| (Detection::new(shape, row[1] as usize, row[0].into()), raw))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::TaskName;
    use crate::data::LabelSchema;
    use crate::model::anchors;
    use crate::tasks::{SharedTask, task_of};
    use crate::testing::config;
    use plumbline_vision::geometry::RotatedBox;
    use tch::{Device, kind::FLOAT_CPU};

    fn published(task: TaskName) -> SharedTask {
        task_of(&config(&[("task", &task.to_string()), ("model.continuous_angle", "false")]), &LabelSchema::synthetic())
    }

    /// Detections in a 128 × 64 image at size 64, where only these anchors (index, class, logit, distances, angle) fire.
    fn selected(task: TaskName, nms: bool, firing: &[(i64, i64, f64, [f32; 4], f64)]) -> Vec<Detection> {
        let (task, selection) = (published(task), Selection::for_predicting(nms, 0.25, 0));
        let selector =
            Selector { task: &*task, anchors: &values(&anchors(64, Device::Cpu)), selection, wanted_classes: None };
        let outputs = [(2, -9.0), (4, 1.0), (if task.extra().is_some() { 20 } else { 1 }, 0.0)]
            .map(|(width, value)| Tensor::full([1, 84, width], value, FLOAT_CPU));
        for &(anchor, class, logit, distances, angle) in firing {
            let _ = outputs[0].get(0).get(anchor).get(class).fill_(logit);
            outputs[1].get(0).get(anchor).copy_(&Tensor::from_slice(&distances));
            let _ = outputs[2].get(0).get(anchor).fill_(angle);
        }
        selector.select(&outputs[..task.head().branch_stems().len()], &[Letterbox::new(128.0, 64.0, 64)]).remove(0)
    }

    #[test]
    fn only_the_nms_path_suppresses() {
        // Anchors 27 and 28 are at (28, 28) and (36, 28), and both predict (20, 20, 44, 36). Anchor 29's box is inverted.
        let firing = [
            (27, 1, 0.0, [1., 1., 2., 1.], 0.0),
            (28, 1, 2.0, [2., 1., 1., 1.], 0.0),
            (29, 0, 3.0, [-2., 1., 1., 1.], 0.0),
        ];
        let shape = Shape::Upright(Rect { x1: 40.0, y1: 8.0, x2: 88.0, y2: 40.0 });
        let found = selected(TaskName::Detect, false, &firing);
        assert_eq!(found.iter().map(|found| (found.shape, found.class)).collect::<Vec<_>>(), [(shape, 1); 2]);
        assert!((found[0].score - 0.880797).abs() < 1e-6 && found[1].score == 0.5);
        assert_eq!(selected(TaskName::Detect, true, &firing), found[..1]);
    }

    #[test]
    fn keypoints_are_offsets_from_the_anchor_in_strides_and_survive_suppression() {
        let firing = [
            (27, 1, 0.0, [1., 1., 2., 1.], 3.0),
            (28, 1, 2.0, [2., 1., 1., 1.], 0.5),
            (60, 0, -1.0, [1., 3., 1., 1.], -2.0),
        ];
        let points: Vec<_> = selected(TaskName::Pose, true, &firing).iter().map(|found| found.keypoints[3]).collect();
        assert_eq!(points.iter().map(|point| point.at).collect::<Vec<_>>(), [[80.0, 32.0], [40.0, 56.0]]);
        assert!((points[0].visibility - 0.622459).abs() < 1e-6);
    }

    #[test]
    fn an_oriented_box_turns_about_its_own_centre() {
        let found = selected(TaskName::Obb, false, &[(27, 0, 0.0, [1., 1., 0., 2.], 0.25)]);
        let RotatedBox { cx, cy, w, h, angle } = RotatedBox::fit(&found[0].shape.corners());
        let expected = [48.0, 32.0, 48.0, 16.0, 0.25 + std::f64::consts::FRAC_PI_2];
        assert!([cx, cy, w, h, angle].iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-9));
    }
}
