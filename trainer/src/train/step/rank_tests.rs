//! Steps on several ranks, which are threads here, against the step of a process on its own.

use super::*;
use crate::config::{DeviceName, RunConfig, TaskName};
use crate::data::{LabelSchema, Sample};
use crate::runtime::{Facts, Hardware, Launch, Ranks};
use crate::testing::{assert_close, config, task_named};
use crate::train::step::{Step, StepParams, Work, sync_batch_counts};
use plumbline_accel::Trace;
use std::time::Duration;
use tch::{Kind, Tensor};

/// What `work` returns on each rank.
fn on_ranks<T: Send>(size: usize, facts: fn(usize) -> Facts, work: impl Fn(Result<Ranks>) -> T + Sync) -> Vec<T> {
    let first = Launch::local(size).unwrap();
    let mut launches: Vec<_> = (1..size).map(|rank| first.of_other_rank(rank)).collect();
    launches.insert(0, first);
    let run = |launch: Launch| {
        let facts = facts(launch.rank);
        work(Ranks::join(launch, facts, Duration::from_secs(60), |error| panic!("{error}")))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = launches.into_iter().map(|launch| scope.spawn(|| run(launch))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn together<T: Send>(size: usize, work: impl Fn(&Ranks) -> T + Sync) -> Vec<T> {
    on_ranks(
        size,
        |_| Facts::new(),
        |ranks| {
            let ranks = ranks.unwrap();
            // Or the other ranks would wait for one whose assertion has failed.
            let result = crate::error::catching(|| Ok(work(&ranks))).map_err(|error| ranks.fail(error)).unwrap();
            ranks.disband().unwrap();
            result
        },
    )
}

fn settings(task: TaskName, others: &[(&str, &str)]) -> RunConfig {
    config(&[&[("size", "64"), ("batch", "3"), ("model.capture", "off"), ("task", &task.to_string())], others].concat())
}

fn step(config: &RunConfig, ranks: &Ranks) -> Step<'static> {
    let hardware = Hardware::find(Some(DeviceName::Cpu), None).unwrap().with_kernels(config.model.kernels);
    let work = Work::new(config, &LabelSchema::synthetic(), &Hardware { ranks: ranks.clone(), ..hardware }, true);
    Step::new(config, work, None, Some(Recorder::tape()), None).unwrap()
}

/// This rank's part of a batch with these numbers of objects in its images.
fn share(task: TaskName, ranks: &Ranks, counts: &[usize]) -> (Vec<Sample>, StepParams) {
    let sample = |image: usize| Sample::synthetic(&*task_named(task, 64), image as u64, 64, counts[image], 32.0);
    let samples: Vec<_> = ranks.shard().of(counts.len()).map(sample).collect();
    let (batch_counts, _) = sync_batch_counts(ranks, &samples, false).unwrap();
    (samples, StepParams { batch_counts: Some(batch_counts), ..StepParams::single(0.01, 0.4) })
}

fn bits(step: &Step<'_>) -> Vec<Tensor> {
    step.work.buffers().map(|buffer| buffer.reshape([-1]).view_dtype(Kind::Uint8).copy()).collect()
}

#[test]
fn with_frozen_norms_two_ranks_take_the_step_of_one() {
    for (task, kernels) in TaskName::all().flat_map(|task| [(task, "plain"), (task, "fused")]) {
        // Clipping would hide a wrong normaliser.
        let unclipped = [("model.freeze_norms", "true"), ("optim.clip_norm", "1e12"), ("optim.method", "sgd")];
        let config = settings(task, &[&unclipped[..], &[("model.kernels", kernels)]].concat());
        // Uneven parts of which only one is crowded; objects on one rank alone; and fewer images than ranks.
        let run = |ranks: &Ranks| {
            let mut step = step(&config, ranks);
            let statistics = step.work.state.statistics.copy();
            [&[40, 2, 5][..], &[0, 0, 3], &[4]].map(|counts| {
                let (samples, params) = share(task, ranks, counts);
                step.run(&samples, StepParams { learning_rate: 0.0, ..params }).unwrap();
                assert!(step.work.state.statistics == statistics);
                let results = [step.work.state.momentum.copy(), step.work.meter.sums.copy()];
                let _ = step.work.state.momentum.zero_();
                results
            })
        };
        let (alone, shared) = (run(&Ranks::default()), together(2, run));
        assert!(shared[0] == shared[1], "{task} {kernels}");
        shared[0].iter().flatten().zip(alone.iter().flatten()).for_each(|(two, one)| assert_close(two, one, 1e-4));
    }
}

#[test]
fn ranks_with_unlike_loads_replay_the_eager_bytes() {
    for (task, accumulate) in [(TaskName::Pose, 1), (TaskName::Segment, 2)] {
        let states = together(2, |ranks| {
            ["off", "network", "step"].map(|mode| {
                let others = [("model.capture", mode), ("trainer.accumulate", &accumulate.to_string())];
                let mut step = step(&settings(task, &others), ranks);
                // From the third on, one rank's own shape is known to it while the other's is new.
                let batches = [&[3, 5, 1][..], &[2, 1, 90], &[4, 4], &[2], &[0, 0, 0], &[90, 1, 2]];
                for (counts, number) in batches.into_iter().zip(1..) {
                    let (samples, params) = share(task, ranks, counts);
                    let (steps_in_update, ends_update) = (accumulate, number % accumulate == 0);
                    step.run(&samples, StepParams { steps_in_update, ends_update, ..params }).unwrap();
                }
                assert_eq!(step.work.state.updates.int64_value(&[]) as usize, 6 / accumulate);
                bits(&step)
            })
        });
        assert!(states.iter().flatten().all(|state| *state == states[0][0]), "{task}");
    }
}

#[test]
fn the_step_holds_its_collectives_and_no_host_read() {
    let sums = together(2, |ranks| {
        let mut step = step(&settings(TaskName::Obb, &[]), ranks);
        let (samples, params) = share(TaskName::Obb, ranks, &[0, 200, 1]);
        let batch = step.load(&samples, params).unwrap();
        let trace = Trace::of(|| {
            step.work.accumulate(&batch.images, &batch.targets, None).unwrap();
            step.work.update();
        });
        let trace = trace.unwrap();
        assert_eq!(trace.host_reads(), [""; 0]);
        let sums = trace.calls().filter_map(|call| call.strip_prefix("plumbline_group::sum ")?.split_once(' '));
        let sums: Vec<_> = sums.map(|(_, tensor)| tensor.to_owned()).collect();
        assert!(sums.contains(&format!("Float[{}]", step.work.state.gradient.numel())), "{sums:?}");
        sums
    });
    assert_eq!(sums[0], sums[1]);
}

#[test]
fn the_running_statistics_are_the_ranks_mean_by_images() {
    let (task, counts) = (TaskName::Detect, [3, 1, 2]);
    let config = settings(task, &[("model.freeze", "backbone")]);
    let statistics = |ranks: &Ranks, samples: &[Sample], params| {
        let mut step = step(&config, ranks);
        step.run(samples, params).unwrap();
        step.work.state.statistics.copy()
    };
    let results = together(2, |ranks| {
        let (samples, params) = share(task, ranks, &counts);
        [statistics(ranks, &samples, params), statistics(&Ranks::default(), &samples, StepParams::single(0.01, 0.4))]
    });
    assert_close(&results[0][0], &((&results[0][1] + &results[1][1] * 2.0) / 3.0), 1e-6);
}

#[test]
fn a_step_that_is_not_finite_on_one_rank_is_skipped_by_all() {
    together(2, |ranks| {
        let mut step = step(&settings(TaskName::Obb, &[]), ranks);
        let before = [step.work.state.weights.copy(), step.work.state.statistics.copy()];
        let (samples, params) = share(TaskName::Obb, ranks, &[3, 3, 3]);
        step.run(&samples, StepParams { one_to_many_share: if ranks.is_leader() { 0.5 } else { f64::NAN }, ..params })
            .unwrap();
        let state = &step.work.state;
        assert!(state.weights == before[0] && state.statistics == before[1] && state.skipped.int64_value(&[]) == 1);
    });
}

#[test]
fn another_release_is_refused_by_name_on_every_rank() {
    let facts = |rank| Facts::from([("the version".to_owned(), if rank == 2 { "0.2.0" } else { "0.1.0" }.to_owned())]);
    let messages = on_ranks(3, facts, |ranks| ranks.err().unwrap().findings()[0].message.clone());
    assert_eq!(messages, ["rank 2 differs from rank 0: the version is 0.2.0, not 0.1.0"; 3]);
}
