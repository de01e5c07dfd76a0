//! Replay needs little more memory than eager steps do, at the size of a real run.

use super::{Machine, Observed, TASKS, TUNED};
use plumbline_vision::dataset::Kind;

const FIT: &str = "fit --data many --size 1024 --batch 16 --epochs 2 --data.mixup 0.3";
const MOST_OVER_EAGER: f64 = 1.15;

/// Training and validation each end with a short batch.
fn machine(kind: Kind) -> Machine {
    let machine = Machine::new(kind);
    plumbline_vision::scenes::write_as(&machine.sandbox.path("many"), kind, 0, 256, 39, 19).unwrap();
    machine
}

fn eager_peak(machine: &Machine) -> f64 {
    machine.succeed(&format!("{FIT} --model.kernels fused --model.capture off --out eager")).total("peak_mib")
}

#[track_caller]
fn assert_near_eager(observed: &Observed, eager: f64) {
    let peak = observed.total("peak_mib");
    assert!(eager > 4000.0 && peak <= MOST_OVER_EAGER * eager, "{peak} MiB, and {eager} MiB eagerly");
}

#[test]
fn several_batch_shapes_share_one_steps_memory() {
    for (task, kind) in TASKS {
        let machine = machine(kind);
        let (eager, replayed) = (eager_peak(&machine), machine.succeed(&format!("{FIT} {TUNED} --out step")));
        assert_near_eager(&replayed, eager);
        assert_near_eager(&machine.succeed(&format!("{FIT} {TUNED} --model.capture network --out network")), eager);

        let is_step = |graph: &&serde_json::Value| graph["by_name"]["update_weights"] == 1;
        let nodes =
            Vec::from_iter(replayed.all("graph").into_iter().filter(is_step).map(|graph| graph["nodes"].as_u64()));
        assert!(nodes.len() >= 2, "{task} had one batch shape");
        assert!(nodes.iter().all(|&nodes| nodes <= Some(if task == "obb" { 1100 } else { 1400 })), "{task}: {nodes:?}");
    }
}

#[test]
fn a_broken_capture_gives_its_memory_back() {
    let mut machine = machine(Kind::Oriented);
    let eager = eager_peak(&machine);
    machine.pass_all_checks();
    machine.set("MIB", (MOST_OVER_EAGER * eager) as u64);
    let graphs = machine.succeed(&format!("{FIT} --out whole")).all("graph").len();
    assert!(graphs >= 4);
    // Each in turn: the step's first, its later ones, and validation's.
    let mut fallbacks = 0;
    for broken in 1..=graphs {
        machine.set("BREAK_CAPTURE", broken);
        let observed = machine.succeed(&format!("{FIT} --out broken{broken}"));
        assert_near_eager(&observed, eager);
        let fell_back = observed.says("warning[capture]: the step could not be captured");
        assert_eq!(machine.summary(&format!("broken{broken}"))["steps"]["eager"].as_u64() > Some(0), fell_back);
        fallbacks += usize::from(fell_back);
    }
    assert!((2..graphs).contains(&fallbacks), "{fallbacks} of {graphs}");

    machine.set("BREAK_CAPTURE", 1);
    let named = machine.run(&format!("{FIT} {TUNED} --out named"));
    assert_eq!(named.ran.status, Some(1));
    named.assert_says(&["error[capture]", "during capture"]);
}

#[test]
fn a_batch_that_is_too_large_names_a_smaller_one() {
    let mut machine = machine(Kind::Oriented);
    machine.set("MIB", 3000);
    machine
        .run(&format!("{FIT} --model.kernels plain --model.capture step --out run"))
        .assert_says(&["error[out-of-memory]", "try --batch 8"]);
}
