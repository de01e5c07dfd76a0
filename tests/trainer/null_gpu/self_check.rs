//! The start-up check. Under the null GPU nothing computes, so every check must fail.

use super::{FIT, Machine, TUNED};
use plumbline_vision::dataset::Kind;
use safetensors::SafeTensors;
use std::fs;

/// The run's settings file and its checkpoint both have these.
#[track_caller]
fn assert_recorded(machine: &Machine, run: &str, kernels: &str, capture: &str) {
    let checkpoint = fs::read(machine.sandbox.path(format!("{run}/last.safetensors"))).unwrap();
    let (_, header) = SafeTensors::read_metadata(&checkpoint).unwrap();
    let stored: String = header.metadata().as_ref().unwrap().values().map(|text| text.replace("\\\"", "\"")).collect();
    for settings in [machine.sandbox.text(format!("{run}/config.toml")), stored] {
        for line in [format!("kernels = \"{kernels}\""), format!("capture = \"{capture}\"")] {
            assert!(settings.contains(&line), "`{line}` is missing from:\n{settings}");
        }
    }
}

#[test]
fn what_fails_is_off_and_the_verdict_is_kept_for_that_gpu_and_driver() {
    let mut machine = Machine::new(Kind::Oriented);
    let first = machine.succeed(&format!("{FIT} --out first"));
    first.assert_says(&[
        "warning[kernels]: the render kernel failed its check on cuda:0",
        "warning[capture]: replay of the step failed its check",
        "capture off, kernels none",
        "proved   on this GPU: nothing; failed, and off: render, norm, loss, update, replay",
    ]);
    assert_recorded(&machine, "first", "plain", "off");

    // The run itself captures nothing, so any graph is the check's.
    assert!(!first.all("graph").is_empty());
    let second = machine.succeed(&format!("{FIT} --out second"));
    assert!(second.all("graph").is_empty() && second.says("failed, and off: render, norm, loss, update, replay"));
    machine.set("DRIVER", 13010);
    assert!(!machine.succeed(&format!("{FIT} --out third")).all("graph").is_empty());
}

#[test]
fn what_passes_is_on_and_a_resumed_run_keeps_its_kernels() {
    let machine = Machine::new(Kind::Oriented);
    machine.succeed(&format!("{FIT} --out before"));
    machine.pass_all_checks();
    machine.succeed(&format!("{FIT} --out after")).assert_says(&[
        "capture step, kernels render+norm+loss+update",
        "proved   on this GPU: the kernels render+norm+loss+update match their CPU build, and a replayed step equals an eager one\n",
    ]);
    assert_recorded(&machine, "after", "fused", "step");

    for line in ["fit --resume before", "fit --resume before --model.kernels auto"] {
        let resumed = machine.succeed(line);
        assert!(resumed.says("kernels none") && !resumed.says("machine-changed"), "{}", resumed.ran.stderr);
    }
    // What the trainer chose is checked again on another machine, and is not taken for the user's word.
    let moved = machine.succeed("fit --resume after --device cpu --trainer.precision fp32");
    moved.assert_says(&["capture off", "proved   on this CPU: the kernels render+norm", "note[machine-changed]"]);
}

#[test]
fn a_named_choice_is_not_checked() {
    let machine = Machine::new(Kind::Oriented);
    let named = machine.succeed(&format!("{FIT} {TUNED} --out run"));
    named.assert_says(&[
        "capture step, kernels render+norm+loss+update",
        "not checked, because the settings name them: kernels, capture",
    ]);
    machine.succeed("fit --resume run").assert_says(&["capture step, kernels render+norm+loss+update"]);
    assert!(!machine.sandbox.path("cache/plumbline/checks").exists());
}

#[test]
fn a_kernel_that_crashes_the_gpu_ends_only_its_own_check() {
    let mut machine = Machine::new(Kind::Oriented);
    machine.set("CRASH_KERNEL", "norm_apply");
    let observed = machine.succeed(&format!("{FIT} --model.capture off --out run"));
    let warning =
        |kernel: &str| observed.ran.stderr.lines().find(|line| line.contains(&format!("the {kernel} kernel"))).unwrap();
    assert!(warning("norm").contains("illegal memory access"), "{}", warning("norm"));
    assert!(warning("loss").contains("differ from its CPU build"), "{}", warning("loss"));
}
