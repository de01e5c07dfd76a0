//! Starting from a checkpoint, freezing, and stopping early.

use crate::sandbox::{FIT, Sandbox, fit_line};
use plumbline_vision::dataset::Kind;
use safetensors::SafeTensors;

pub fn tensor(sandbox: &Sandbox, run: &str, name: &str) -> Vec<u8> {
    let bytes = std::fs::read(sandbox.path(format!("{run}/last.safetensors"))).unwrap();
    SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap().data().to_vec()
}

#[test]
fn weights_carry_over_to_other_classes_and_another_task() {
    let sandbox = Sandbox::new();
    sandbox.fit("first", "--epochs 1");
    plumbline_vision::scenes::write_as(&sandbox.path("masks"), Kind::Masks, 1, 96, 4, 1).unwrap();
    sandbox.write("masks/data.yaml", "names: [circle, blob, square, wedge]\n");
    let line = fit_line("--data masks --out second --epochs 1 --seed 1 --weights first/last.safetensors");
    let said = sandbox.succeed(&format!("{line} --optim.lr 0 --model.freeze backbone")).stderr;
    assert!(
        said.contains("outputs of 2 of 4 classes; new: coefficients, fusion, prototypes, semantic outputs\n"),
        "{said}"
    );

    let pair = |name: &str| {
        [("first", "average"), ("second", "live")].map(|(run, part)| tensor(&sandbox, run, &format!("{part}.{name}")))
    };
    for (name, kept) in [("neck.down4.kernel", true), ("backbone.down4.variance", true), ("neck.down4.variance", false)]
    {
        let [old, new] = pair(name);
        assert_eq!(old == new, kept, "{name}");
    }
    // The first run's classes are square, rectangle, triangle and circle.
    let [old, new] = pair("one_to_one.class3.out.kernel");
    let [old, new] = [&old, &new].map(|kernel| kernel.chunks(kernel.len() / 4).collect::<Vec<_>>());
    assert!(new[0] == old[3] && new[2] == old[0] && !old.contains(&new[1]));

    // A run that has a checkpoint of its own no longer needs the one that it started from.
    std::fs::remove_dir_all(sandbox.path("first")).unwrap();
    sandbox.succeed("fit --resume second");
}

#[test]
fn mistakes_are_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    sandbox.fit("first", "--epochs 1");
    let refuse = |flags: &str, code, said| sandbox.refuse(&format!("{FIT} --out run {flags}"), code, &[said]);
    refuse("--weights first/last.safetensors --scale s", "weights", "scale n");
    refuse("--weights scenes", "checkpoint", "holds no run");
    refuse("--weights first --out first --overwrite", "weights", "another --out");
    refuse("--weights first/last.safetensors --out first --overwrite", "weights", "another --out");
    refuse("--model.freeze stage3", "setting-value", "backbone.stage3");
    refuse("--loss.class_weights.Square 2", "setting-value", "square, rectangle");
    refuse("--data.copy_paste 0.5", "setting-value", "needs masks");
    refuse("--preset best", "setting-value", "published");
    assert!(!sandbox.path("run").exists());
}

#[test]
fn a_run_stops_once_its_patience_is_out_and_stays_stopped() {
    let sandbox = Sandbox::new();
    let summary = sandbox.fit("run", "--epochs 60 --trainer.patience 2");
    let epochs = || sandbox.text("run/metrics.jsonl").lines().count();
    assert!(epochs() < 60 && summary["best_epoch"].as_u64() >= Some(epochs() as u64 - 2));
    assert!(sandbox.succeed("fit --resume run").stderr.contains("note[patience]"));
    assert_eq!(sandbox.json("run/summary.json")["state_sha256"], summary["state_sha256"]);
}

#[test]
fn the_head_keeps_the_checkpoints_shape() {
    let sandbox = Sandbox::new();
    sandbox.succeed(&format!("{FIT} --epochs 1 --preset published --out first"));
    let tuned = sandbox.succeed(&format!("{FIT} --epochs 1 --weights first/last.safetensors --out second"));
    assert!(tuned.stderr.contains("new: no layer"), "{}", tuned.stderr);
}

#[test]
fn a_few_updates_are_too_few_only_for_new_classes() {
    let sandbox = Sandbox::new();
    sandbox.fit("first", "--epochs 1");
    (0..4).for_each(|id| sandbox.put_scene(&format!("set/images/{id}.png"), id, 0));
    for (class, is_short) in [("Square", false), ("owl", true)] {
        sandbox.write("set/classes.txt", class);
        let said = sandbox.succeed(&fit_line(&format!("--data set --weights first --epochs 1 --out {class}"))).stderr;
        assert_eq!(said.contains("note[short-run]"), is_short, "{said}");
    }
}
