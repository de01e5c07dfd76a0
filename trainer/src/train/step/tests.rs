//! Capture without a GPU: by the operator trace, and by replaying tapes, which keep a graph's rules.

use super::*;
use crate::config::{Capture, DeviceName, TaskName};
use crate::data::{LabelSchema, Sample};
use crate::loss::{Batch, Objective};
use crate::model::{Branch, Stem};
use crate::runtime::Hardware;
use crate::testing::{assert_close, task_named};
use crate::train::step::{Step, StepParams, Work};
use plumbline_accel::Trace;
use tch::{Kind, Tensor};

const SIDE: usize = 64;

type Loss = std::result::Result<Tensor, Box<dyn std::error::Error>>;

struct Own(fn(&Batch<'_>) -> Loss);

impl Objective for Own {
    fn loss(&mut self, batch: &Batch<'_>) -> Loss {
        self.0(batch)
    }
}

fn step(task: TaskName, settings: &[(&str, &str)], objective: Option<Own>) -> Step<'static> {
    let task = task.to_string();
    let capture = if objective.is_some() { "network" } else { "step" };
    let defaults = [("size", "64"), ("batch", "2"), ("task", &task), ("model.capture", capture)];
    let config = crate::testing::config(&[&defaults, settings].concat());
    let hardware = Hardware::find(Some(DeviceName::Cpu), Some(config.trainer.precision))
        .unwrap()
        .with_kernels(config.model.kernels);
    let work = Work::new(&config, &LabelSchema::synthetic(), &hardware, objective.is_none());
    let objective = objective.map(|own| Box::new(own) as Box<dyn Objective>);
    Step::new(&config, work, None, Some(Recorder::tape()), objective).unwrap()
}

/// A batch with these numbers of objects in its images.
fn samples(task: TaskName, seed: u64, counts: &[usize]) -> Vec<Sample> {
    let sample = |(&count, seed)| Sample::synthetic(&*task_named(task, SIDE), seed, SIDE, count, 32.0);
    counts.iter().zip(seed * 10..).map(sample).collect()
}

fn params(index: u64, steps_in_update: usize) -> StepParams {
    let ends_update = (index as usize + 1).is_multiple_of(steps_in_update);
    let fall = 1.0 / (index as f64 + 1.25);
    StepParams { learning_rate: 0.01 * fall, one_to_many_share: fall, steps_in_update, ends_update, batch_counts: None }
}

fn trace(step: &mut Step<'_>, samples: &[Sample], index: u64) -> Trace {
    let batch = step.load(samples, params(index, 1)).unwrap();
    let objective = step.objective.as_deref_mut().map(|objective| objective as &mut dyn Objective);
    Trace::of(|| {
        step.work.accumulate(&batch.images, &batch.targets, objective).unwrap();
        step.work.update();
    })
    .unwrap()
}

/// Why the step could not be a graph, judged on pairs of different batches of one shape.
fn obstacles(task: TaskName, mut step: Step<'_>) -> Vec<String> {
    let mut found = Vec::new();
    for (first, second) in [([3, 30], [0, 0]), ([600, 200], [1, 1000])] {
        let first = trace(&mut step, &samples(task, 1, &first), 0);
        let second = trace(&mut step, &samples(task, 2, &second), 1);
        assert!(
            first
                .calls()
                .any(|call| call.starts_with("aten::convolution_backward") || call.contains("conv_weight_grad"))
        );
        found.extend(first.host_reads().into_iter().map(|call| format!("host read: {call}")));
        let differing = first.calls().zip(second.calls()).find(|(a, b)| a != b);
        found.extend((first != second).then(|| format!("differs: {differing:?}")));
    }
    found
}

#[test]
fn the_step_is_fit_to_capture() {
    for (task, precision) in TaskName::all().map(|task| (task, "fp32")).chain([(TaskName::Obb, "bf16")]) {
        for kernels in ["plain", "fused"] {
            let step = step(task, &[("trainer.precision", precision), ("model.kernels", kernels)], None);
            assert_eq!(obstacles(task, step), [""; 0], "{task} {precision} {kernels}");
        }
    }
}

#[test]
fn a_planted_host_read_is_found() {
    let planted = Own(|batch| {
        let objects = batch.targets().present().sum(Kind::Float).double_value(&[]);
        Ok(batch.built_in_loss() / (objects + 1.0))
    });
    let found = obstacles(TaskName::Obb, step(TaskName::Obb, &[], Some(planted)));
    assert!(found[0].starts_with("host read: aten::_local_scalar_dense"), "{found:?}");
    assert!(found[1].starts_with("differs"), "{found:?}");
}

/// Runs an ordinary, an empty, a crowded and a short batch, and the first shape again; returns the state's bits.
fn run(task: TaskName, mut step: Step<'_>, steps_in_update: usize) -> Vec<Tensor> {
    let batches: [&[usize]; 6] = [&[3, 5], &[0, 0], &[40, 2], &[4], &[7, 1], &[2]];
    for (counts, index) in batches.into_iter().zip(0..) {
        let outcome = step.run(&samples(task, index, counts), params(index, steps_in_update)).unwrap();
        assert!(outcome.fallback.is_none());
    }
    assert_eq!(step.work.state.updates.int64_value(&[]) as usize, 6 / steps_in_update);
    step.work.buffers().map(|buffer| buffer.reshape([-1]).view_dtype(Kind::Uint8)).collect()
}

fn check_modes_agree(task: TaskName, precision: &str, accumulate: usize, kernels: &str, others: &[(&str, &str)]) {
    let [off, network, whole] = ["off", "network", "step"].map(|mode| {
        let settings = [
            ("model.capture", mode),
            ("model.kernels", kernels),
            ("trainer.precision", precision),
            ("trainer.accumulate", &accumulate.to_string()),
        ];
        let step = step(task, &[&settings, others].concat(), None);
        assert_eq!(step.capture().to_string(), mode);
        run(task, step, accumulate)
    });
    assert!(network == off, "network differs from off");
    assert!(whole == off, "step differs from off");
}

#[test]
fn the_three_modes_agree_byte_for_byte() {
    check_modes_agree(TaskName::Obb, "fp32", 1, "plain", &[]);
    check_modes_agree(TaskName::Obb, "fp32", 1, "fused", &[]);
}

#[test]
fn the_three_modes_agree_in_bf16_with_accumulation() {
    check_modes_agree(TaskName::Detect, "bf16", 3, "plain", &[]);
    check_modes_agree(TaskName::Detect, "bf16", 3, "fused", &[]);
}

#[test]
fn the_three_modes_agree_on_masks() {
    check_modes_agree(TaskName::Segment, "fp32", 1, "plain", &[("optim.method", "sgd")]);
    check_modes_agree(TaskName::Segment, "bf16", 2, "fused", &[("model.freeze", "backbone")]);
}

#[test]
fn the_three_modes_agree_on_keypoints() {
    check_modes_agree(TaskName::Pose, "fp32", 1, "plain", &[("optim.method", "adamw"), ("loss.oks_gain", "24")]);
    check_modes_agree(TaskName::Pose, "bf16", 1, "fused", &[]);
}

/// The names of the kernels and statistics that a batch with these objects leaves alone, after one ordinary step.
fn resting(task: TaskName, settings: &[(&str, &str)], counts: &[usize]) -> Vec<String> {
    let mut step = step(task, &[settings, &[("model.capture", "off")]].concat(), None);
    step.run(&samples(task, 0, &[9, 9]), params(0, 1)).unwrap();
    let before = [step.work.state.weights.copy(), step.work.state.statistics.copy()];
    step.run(&samples(task, 1, counts), params(1, 1)).unwrap();
    let (network, state) = (&step.work.engine.network, &step.work.state);
    let mut names = Vec::new();
    for ((layout, after), before) in
        [(&network.parameters, &state.weights), (&network.statistics, &state.statistics)].into_iter().zip(&before)
    {
        let watched =
            layout.slots.iter().filter(|slot| slot.name.ends_with("kernel") || slot.name.ends_with("variance"));
        let parts = watched
            .filter(|slot| slot.view(before) == slot.view(after))
            .map(|slot| slot.name.split('.').take(2).collect::<Vec<_>>().join("."));
        names.extend(parts);
    }
    names.dedup();
    names
}

#[test]
fn a_batch_without_objects_rests_the_layers_that_need_them() {
    for (task, stem, shared, count) in
        [(TaskName::Segment, "coefficients", "prototypes", 11), (TaskName::Pose, "keypoints", "flow", 12)]
    {
        for kernels in ["plain", "fused"] {
            assert_eq!(resting(task, &[("model.kernels", kernels)], &[4, 4]), [""; 0]);
            let names = resting(task, &[("model.kernels", kernels), ("model.shared_stems", "false")], &[0, 0]);
            assert!(
                names.len() == count && names.iter().all(|name| name.contains(stem) || name.starts_with(shared)),
                "{names:?}"
            );
        }
    }
}

#[test]
fn frozen_layers_keep_their_weights_and_statistics() {
    let frozen = ["down1", "down2", "stage2", "down3"].map(|layer| format!("backbone.{layer}"));
    for kernels in ["plain", "fused"] {
        let names =
            resting(TaskName::Detect, &[("model.kernels", kernels), ("model.freeze", "backbone.down3")], &[4, 4]);
        assert_eq!(names, [frozen.clone(), frozen.clone()].concat());
    }
}

#[test]
fn frozen_or_detached_the_fused_gradient_is_the_plain_one() {
    let task = TaskName::Segment;
    let gradient = |setting, kernels| {
        // With shared stems there is little to detach.
        let settings = [setting, ("model.kernels", kernels), ("model.capture", "off"), ("model.shared_stems", "false")];
        let mut step = step(task, &settings, None);
        step.run(&samples(task, 1, &[3, 4]), params(0, 2)).unwrap();
        step.work.state.gradient.copy()
    };
    let whole = gradient(("model.freeze", "auto"), "plain");
    for setting in [("model.freeze", "neck.top_down4"), ("model.freeze", "neck"), ("model.detach_one_to_one", "true")] {
        let plain = gradient(setting, "plain");
        assert_close(&gradient(setting, "fused"), &plain, 2e-2);
        assert!((&plain - &whole).norm().double_value(&[]) > 0.05 * whole.norm().double_value(&[]));
    }
}

const FAMILIES: [&str; 3] = ["mobilenetv4_conv_small", "resnet18", "efficientnet_b0"];

#[test]
fn with_each_backbone_the_fused_gradient_is_the_plain_one() {
    for (architecture, task) in FAMILIES.into_iter().zip([TaskName::Segment, TaskName::Obb, TaskName::Pose]) {
        let [plain, fused] = ["plain", "fused"].map(|kernels| {
            let backbone = [("model.architecture", architecture), ("model.input_norm", "imagenet")];
            let others = [("model.kernels", kernels), ("model.capture", "off"), ("batch", "4")];
            let mut step = step(task, &[&backbone[..], &others].concat(), None);
            step.run(&samples(task, 1, &[3, 4, 2, 5]), params(0, 2)).unwrap();
            step.work.state.gradient.copy()
        });
        assert_close(&fused, &plain, 2e-2);
    }
}

#[test]
fn the_three_modes_agree_with_a_gated_backbone_that_is_partly_frozen() {
    let backbone = [
        ("model.architecture", "efficientnet_b0"),
        ("model.input_norm", "imagenet"),
        ("model.freeze", "backbone.blocks.1"),
    ];
    check_modes_agree(TaskName::Detect, "fp32", 1, "fused", &[&backbone[..], &[("optim.method", "sgd")]].concat());
}

#[test]
fn a_shared_stem_gets_the_gradients_of_both_branches() {
    let task = TaskName::Obb;
    for kernels in ["plain", "fused"] {
        let gradient = |share| {
            let mut step = step(task, &[("model.kernels", kernels), ("model.capture", "off")], None);
            step.run(&samples(task, 1, &[3, 4]), StepParams { one_to_many_share: share, ..params(0, 2) }).unwrap();
            let slots = &step.work.engine.network.parameters.slots;
            assert!(!slots.iter().any(|slot| slot.name.starts_with("one_to_many.box")));
            let slot = slots.iter().find(|slot| slot.name == "one_to_one.box3.out.kernel").unwrap();
            slot.view(&step.work.state.gradient).copy()
        };
        let [one, many] = [0.0, 1.0].map(gradient);
        assert!([&one, &many].iter().all(|alone| alone.norm().double_value(&[]) > 0.01) && one != many);
        assert_close(&gradient(0.25), &(one * 0.75 + many * 0.25), 1e-4);
    }
}

#[test]
fn accumulation_averages_the_steps_gradients() {
    let task = TaskName::Detect;
    let gradient = |mode, output_grads: &[u64]| {
        let mut step = step(task, &[("model.capture", mode), ("trainer.accumulate", "4")], None);
        for &seed in output_grads {
            let params = StepParams { steps_in_update: output_grads.len(), ..params(0, 4) };
            step.run(&samples(task, seed, &[3, 4]), params).unwrap();
        }
        step.work.state.gradient.copy()
    };
    assert_close(&gradient("step", &[1, 2]), &((gradient("off", &[1]) + gradient("off", &[2])) / 2.0), 1e-6);
}

#[test]
fn an_own_objective_replays_the_network_and_moves_only_what_it_reaches() {
    // It branches on a host value, and on an empty batch depends on nothing.
    let own = || {
        Own(|batch| match batch.targets().present().sum(None).int64_value(&[]) {
            0 => Ok(Tensor::from(0.0)),
            _ => Ok(batch.output(Branch::OneToOne, Stem::Angle).ok_or("no angle")?.square().mean(None)),
        })
    };
    let task = TaskName::Obb;
    let replaying = step(task, &[], Some(own()));
    assert_eq!(replaying.capture(), Capture::Network);
    let (network, start) = (replaying.work.engine.network.clone(), replaying.work.state.weights.copy());
    let replayed = run(task, replaying, 1);
    assert!(replayed == run(task, step(task, &[("model.capture", "off")], Some(own())), 1));

    let end = replayed[0].view_dtype(Kind::Float);
    for slot in network.parameters.slots.iter().filter(|slot| slot.name.ends_with("kernel")) {
        let reached = !slot.name.starts_with("one_to_") || slot.name.starts_with("one_to_one.angle");
        assert_eq!(slot.view(&start) != slot.view(&end), reached, "{}", slot.name);
    }
}

#[test]
fn a_replayed_step_with_a_non_finite_gradient_is_skipped_and_named() {
    let task = TaskName::Obb;
    let mut step = step(task, &[], None);
    step.run(&samples(task, 0, &[3, 3]), params(0, 1)).unwrap();
    let state = &step.work.state;
    let watched = [&state.weights, &state.statistics, &state.momentum, &state.average_statistics, &state.updates]
        .map(Tensor::shallow_clone);
    let before = watched.each_ref().map(Tensor::copy);
    step.run(&samples(task, 1, &[3, 3]), StepParams { one_to_many_share: f64::NAN, ..params(1, 1) }).unwrap();
    assert!(watched == before);
    assert_eq!(step.work.state.skipped.int64_value(&[]), 1);
    let losses = step.work.meter.read();
    assert_eq!(losses.non_finite, ["total", "class", "box", "l1", "angle"]);
    assert!(losses.means.iter().all(|(_, mean)| mean.is_finite()));
}

#[test]
fn a_failed_capture_falls_back_only_if_it_was_not_asked_for() {
    let task = TaskName::Detect;
    let attempt = |mode, is_automatic| {
        let mut step = step(task, &[("model.capture", mode)], None);
        if is_automatic {
            step.allow_fallback();
        }
        // A thread that is recording already cannot start another recording.
        let (_, outcome) = Recorder::tape().record(|| step.run(&samples(task, 0, &[2, 2]), params(0, 1))).unwrap();
        outcome.map(|outcome| (outcome, step.work.state.weights.copy()))
    };
    let (outcome, weights) = attempt("step", true).unwrap();
    assert!(!outcome.replayed && outcome.fallback.unwrap().message.contains("recording already"));
    assert!(weights == attempt("off", false).unwrap().1);
    assert!(
        attempt("step", false).is_err_and(|error| error.to_string().starts_with("error[capture]: the step could not"))
    );
}

#[test]
fn auto_replays_as_much_as_it_can() {
    let chosen = |asked, gpu, own| choose_capture(asked, gpu, own).ok();
    assert_eq!(chosen(None, true, false), Some(Capture::Step));
    assert_eq!(chosen(None, false, false), Some(Capture::Off));
    assert_eq!(chosen(Some(Capture::Network), false, true), Some(Capture::Network));
    assert_eq!(chosen(Some(Capture::Step), false, false), None);
    assert_eq!(chosen(Some(Capture::Step), true, true), None);
}
