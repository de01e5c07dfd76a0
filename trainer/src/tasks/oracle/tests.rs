//! The dense objective against the oracle, and the quantities that are easy to get wrong.

use super::extra;
use crate::config::TaskName;
use crate::data::{Label, LabelSchema};
use crate::loss::{Batch, BatchCounts, Criterion, Targets, TaskLoss};
use crate::model::{Branch, Stem, anchors};
use crate::tasks::task_of;
use crate::testing::{assert_close, config, labels, task_named, uniform};
use plumbline_accel::Trace;
use plumbline_accel::kernels::Grid;
use plumbline_vision::geometry::Rect;
use tch::{Device, Kind, Tensor};

const SIDE: usize = 96;
const ANCHORS: i64 = 189;
const BRANCHES: [Branch; 2] = [Branch::OneToMany, Branch::OneToOne];

fn criterion(task: TaskName, side: usize, kind: Kind) -> Criterion {
    criterion_with(task, side, kind, &[])
}

/// The published recipe with the keypoints' two further terms, and then `others`.
fn criterion_with(task: TaskName, side: usize, kind: Kind, others: &[(&str, &str)]) -> Criterion {
    let (task, size) = (task.to_string(), side.to_string());
    let recipe = [
        ("preset", "published"),
        ("model.visibility", "true"),
        ("loss.oks_gain", "24"),
        ("task", &task),
        ("size", &size),
    ];
    let (config, schema) = (config(&[&recipe, others].concat()), LabelSchema::synthetic());
    Criterion::new(task_of(&config, &schema), anchors(side, Device::Cpu).to_kind(kind), &config.loss, &schema.classes)
}

fn class_and_box_terms(criterion: &Criterion, branch: Branch, stems: &[Tensor], targets: &Targets) -> Tensor {
    criterion.class_and_box_terms(&criterion.assign(branch, stems, targets), stems, targets)
}

fn targets(images: &[Vec<Label>], kind: Kind) -> Targets {
    targets_for(&*task_named(TaskName::Detect, SIDE), images, kind)
}

fn targets_for(task: &dyn TaskLoss, images: &[Vec<Label>], kind: Kind) -> Targets {
    let images: Vec<_> = images.iter().map(Vec::as_slice).collect();
    let packed = Targets::pack(&images, task, BatchCounts::of(images.iter().copied()));
    let mut own: Vec<_> =
        packed.iter().map(|part| Tensor::from_data_size(&part.bytes, &part.size, part.kind)).collect();
    Targets { rows: own.remove(0).to_kind(kind), own }
}

/// Exact in fp32, with some inverted boxes among them.
fn output(stem: Stem, seed: u64, batch: i64, anchors: i64, kind: Kind) -> Tensor {
    let (shape, range) = match stem {
        Stem::Class => (vec![batch, anchors, 3], -5.0..1.0),
        Stem::Box => (vec![batch, anchors, 4], -0.2..2.0),
        Stem::Angle => (vec![batch, anchors, 1], -4.0..4.0),
        Stem::Coefficients => (vec![batch, anchors, 32], -2.0..2.0),
        Stem::Prototypes => (vec![batch, 24 * 24, 32], -1.0..1.0),
        Stem::Semantic => (vec![batch, 12 * 12, 3], -5.0..1.0),
        Stem::Keypoints => (vec![batch, anchors, 4 * 5], -2.0..2.0),
        Stem::Flow => (vec![26514], -0.3..0.3),
    };
    uniform(seed * 8 + stem as u64, &shape, range).to_kind(Kind::Float).to_kind(kind).set_requires_grad(true)
}

/// A branch's outputs.
fn stems(task: TaskName, seed: u64, batch: i64, anchors: i64, kind: Kind) -> Vec<Tensor> {
    task_named(task, SIDE).head().branch_stems().iter().map(|&stem| output(stem, seed, batch, anchors, kind)).collect()
}

fn upright(x1: f64, y1: f64, x2: f64, y2: f64) -> Label {
    Label::boxed(0, Rect { x1, y1, x2, y2 })
}

fn gradient(loss: Tensor, outputs: &[Tensor]) -> Vec<Tensor> {
    // The second term reaches the outputs that a batch without objects does not.
    let everything = outputs.iter().map(|output| output.narrow(0, 0, 0).sum(None));
    Tensor::run_backward(&[everything.fold(loss, |sum, nothing| sum + nothing)], outputs, false, false)
}

/// `own_rules` stands for the defaults' assignment, and `loss.nearest_sides`.
fn check_against_oracle(
    task: TaskName,
    [own_rules, continuous]: [bool; 2],
    seed: u64,
    counts: [usize; 3],
    kind: Kind,
    tolerance: f64,
) {
    let images: Vec<_> = (0..3).map(|image| labels(task, seed * 3 + image as u64, counts[image], SIDE)).collect();
    let heads = task_named(task, SIDE).head();
    let outputs = |kind| {
        let shared = heads.shared.iter().map(|shared| output(shared.stem, seed, 3, ANCHORS, kind));
        [2 * seed, 2 * seed + 1]
            .into_iter()
            .flat_map(|seed| stems(task, seed, 3, ANCHORS, kind))
            .zip(100 * seed..)
            .map(|(stem, seed)| match stem.size()[2] {
                1 if continuous => uniform(seed, &[3, ANCHORS, 3], -0.8..0.8)
                    .to_kind(Kind::Float)
                    .to_kind(kind)
                    .set_requires_grad(true),
                _ => stem,
            })
            .chain(shared)
            .collect::<Vec<_>>()
    };

    let (exact, rows) = (outputs(Kind::Double), targets(&images, Kind::Double).rows);
    let (branches, shared) = exact.split_at(2 * heads.branch_stems().len());
    let grid = anchors(SIDE, Device::Cpu).to_kind(Kind::Double);
    let per_branch: Vec<_> = std::iter::zip(BRANCHES, branches.chunks(heads.branch_stems().len()))
        .map(|(branch, stems)| {
            let positives = super::assign(branch, stems, &rows, &grid, own_rules);
            let own = match task {
                TaskName::Segment => extra::mask_terms(&stems[2], shared, &images, &positives),
                TaskName::Pose => extra::keypoint_terms(&stems[2], &shared[0], &images, &grid, &positives),
                _ => Vec::new(),
            };
            let boxes = super::terms(task, stems, &rows, &grid, &positives, own_rules).unbind(0);
            Tensor::stack(&boxes.into_iter().chain(own).collect::<Vec<_>>(), 0)
        })
        .collect();
    let expected = &per_branch[0] * 0.625 + &per_branch[1] * 0.375;

    let outputs = outputs(kind);
    let mut settings = vec![("model.continuous_angle", if continuous { "true" } else { "false" })];
    if own_rules {
        settings.extend([
            ("loss.turned_overlap", "true"),
            ("loss.nearest_sides", "true"),
            ("loss.one_to_many_power", "3"),
            ("loss.one_to_one_power", "2"),
            ("loss.thin_side", "16"),
        ]);
    }
    let mut criterion = criterion_with(task, SIDE, kind, &settings);
    // Five objects a slice, so that conflicts cross slices.
    criterion.slice_elements = 5 * 3 * ANCHORS;
    let share = Tensor::from(0.625).to_kind(kind);
    let batch = Batch {
        criterion: &criterion,
        outputs: &outputs,
        targets: &targets_for(&*criterion.task, &images, kind),
        one_to_many_share: &share,
    };
    let mut ways = vec![(batch.terms(), gradient(batch.built_in_loss(), &outputs))];
    if kind == Kind::Float {
        ways.extend([Grid::Cpu, Grid::Gpu].map(|grid| batch.fused_terms(SIDE, &Tensor::from(1f32), grid)));
    }
    let expected = [expected.unbind(0), gradient(expected.sum(None), &exact)];
    for (terms, grads) in ways {
        assert_eq!([terms.numel(), grads.len()], [criterion.term_names.len(), outputs.len()]);
        for (found, expected) in terms.unbind(0).iter().chain(&grads).zip(expected.iter().flatten()) {
            assert_close(found, expected, tolerance);
        }
    }
}

#[test]
fn dense_and_fused_losses_and_gradients_match_the_oracle() {
    let oriented = [[true, false], [true, true]].map(|rules| (TaskName::Obb, rules));
    for (task, own_rules) in TaskName::all().map(|task| (task, [false; 2])).chain(oriented) {
        for (seed, counts) in [[1, 0, 3], [12, 40, 7], [0, 0, 0], [33, 2, 150]].into_iter().enumerate() {
            check_against_oracle(task, own_rules, seed as u64, counts, Kind::Double, 1e-9);
            check_against_oracle(task, own_rules, seed as u64, counts, Kind::Float, 1e-4);
        }
    }
}

/// The anchors that one image's first object gets, and their targets, when every anchor predicts `distance`.
fn assigned(branch: Branch, label: Label, distance: f64, logit: f64) -> Vec<([f64; 3], f64)> {
    let criterion = criterion(TaskName::Detect, SIDE, Kind::Float);
    let stems =
        [(1, logit), (4, distance)].map(|(n, value)| Tensor::full([1, ANCHORS, n], value, tch::kind::FLOAT_CPU));
    let found = criterion.assign(branch, &stems, &targets(&[vec![label]], Kind::Float));
    let positives = (0..ANCHORS).filter(|&anchor| found.positive.int64_value(&[0, anchor]) == 1);
    let place = |anchor| [0, 1, 2].map(|column| criterion.anchors.double_value(&[anchor, column]));
    positives.map(|anchor| (place(anchor), found.quality.double_value(&[0, anchor]))).collect()
}

#[test]
fn a_box_between_the_anchors_gets_the_four_around_it() {
    let found = assigned(Branch::OneToMany, upright(5., 5., 11., 11.), 1.0, 0.0);
    let finest: Vec<_> =
        found.iter().filter(|(place, _)| place[2] == 8.0).map(|(place, _)| [place[0], place[1]]).collect();
    assert_eq!(finest, [[4., 4.], [12., 4.], [4., 12.], [12., 12.]]);
}

#[test]
fn an_object_keeps_its_candidates_when_nothing_overlaps_it() {
    let count = |branch, label| assigned(branch, label, -1.0, 0.0).len();
    assert_eq!(count(Branch::OneToMany, upright(40., 40., 90., 90.)), 10);
    assert_eq!(count(Branch::OneToMany, upright(57., 57., 69., 65.)), 2);
    assert_eq!(count(Branch::OneToOne, upright(40., 40., 90., 90.)), 1);
}

#[test]
fn a_tiny_alignment_still_gives_the_overlap_as_the_target() {
    // The best prediction is 6.4 px wide, inside 80 px: the alignment is about 1e-16.
    for branch in BRANCHES {
        let best =
            assigned(branch, upright(0., 0., 80., 80.), 0.1, -6.0).iter().map(|found| found.1).fold(0.0, f64::max);
        assert!((best - 0.0064).abs() < 1e-6, "{best}");
    }
}

#[test]
fn l1_is_measured_in_strides() {
    // One anchor, at (12, 12) on stride 8, whose right side is 4 px too far out.
    let stems =
        [Tensor::zeros([1, ANCHORS, 1], tch::kind::FLOAT_CPU), Tensor::zeros([1, ANCHORS, 4], tch::kind::FLOAT_CPU)];
    stems[1].get(0).get(13).copy_(&Tensor::from_slice(&[0.5f32, 0.5, 1.0, 0.5]));
    let targets = targets(&[vec![upright(8., 8., 16., 16.)]], Kind::Float);
    let terms =
        class_and_box_terms(&criterion(TaskName::Detect, SIDE, Kind::Float), Branch::OneToOne, &stems, &targets);
    let (gain, iou, error) = (6.0, 8.0 / 12.0, 0.5);
    assert!((terms.double_value(&[2]) - gain * iou * error).abs() < 1e-5);
}

#[test]
fn a_class_weight_scales_that_classs_part_of_the_loss() {
    let (stems, targets) = (
        stems(TaskName::Detect, 0, 1, ANCHORS, Kind::Float),
        targets(&[labels(TaskName::Detect, 0, 9, SIDE)], Kind::Float),
    );
    let grad = |settings| {
        let criterion = Criterion::new(
            task_named(TaskName::Detect, SIDE),
            anchors(SIDE, Device::Cpu),
            &config(settings).loss,
            &LabelSchema::synthetic().classes,
        );
        gradient(class_and_box_terms(&criterion, Branch::OneToMany, &stems, &targets).sum(None), &stems).remove(0)
    };
    assert_close(&grad(&[("loss.class_weights.1", "4")]), &(grad(&[]) * Tensor::from_slice(&[1f32, 4.0, 1.0])), 1e-6);
}

#[test]
fn wild_background_predictions_leave_the_gradient_finite() {
    for task in [TaskName::Detect, TaskName::Obb] {
        let stems = stems(task, 0, 1, ANCHORS, Kind::Float);
        let _ = stems[1].data().get(0).get(0).fill_(f64::INFINITY);
        let label = labels(task, 0, 40, SIDE).into_iter().find(|label| label.upright.x1 > 40.0).unwrap();
        let targets = targets(&[vec![label]], Kind::Float);
        let loss =
            class_and_box_terms(&criterion(task, SIDE, Kind::Float), Branch::OneToMany, &stems, &targets).sum(None);
        assert!(loss.double_value(&[]).is_finite());
        assert!(gradient(loss, &stems).iter().all(|grad| grad.isfinite().all().int64_value(&[]) == 1));
    }
}

#[test]
fn a_thousand_objects_all_get_an_anchor_in_bounded_memory() {
    let cell = |index: usize| (16.0 * (index % 32) as f64, 16.0 * (index / 32) as f64);
    let grid: Vec<_> = (0..1000).map(cell).map(|(x, y)| upright(x + 1.0, y + 1.0, x + 15.0, y + 15.0)).collect();
    let targets = targets(&[grid], Kind::Float);
    let stems = stems(TaskName::Detect, 0, 1, 5376, Kind::Float);
    let mut criterion = criterion(TaskName::Detect, 512, Kind::Float);
    criterion.slice_elements = 100 * 5376;
    let found = criterion.assign(Branch::OneToOne, &stems, &targets);
    let mut owners = Vec::<i64>::try_from(found.object.masked_select(&found.positive)).unwrap();
    owners.sort_unstable();
    assert_eq!(owners, (0..1000).collect::<Vec<_>>());

    let few = Targets::of_rows(targets.rows.narrow(1, 0, 250));
    let trace = Trace::of(|| drop(criterion.assign(Branch::OneToOne, &stems, &few))).unwrap();
    let touches = |shape: &str| trace.calls().any(|call| call.contains(shape));
    assert!(touches("[1, 100, 5376]") && !touches("[1, 250, 5376]"));
}
