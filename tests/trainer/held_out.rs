//! Nothing that was trained on is scored as held out, and test scores choose nothing.

use crate::pictures::picture;
use crate::sandbox::{Sandbox, fit_line};
use plumbline_vision::image::Image;
use serde_json::Value;
use std::collections::BTreeSet;

const WEIGHTS: &str = "--weights run/best.safetensors";

/// Each image has a class of its own, so the scored classes tell the scored images.
fn scored(sandbox: &Sandbox, flags: &str) -> BTreeSet<String> {
    let report = sandbox.val(flags);
    assert_eq!(report["held_out"], true);
    report["classes"].as_array().unwrap().iter().map(|class| class["name"].as_str().unwrap().to_owned()).collect()
}

fn names(ids: impl IntoIterator<Item = u32>) -> BTreeSet<String> {
    ids.into_iter().map(|id| format!("c{id}")).collect()
}

#[test]
fn trained_images_are_known_after_the_set_grows_moves_and_is_saved_again() {
    let sandbox = Sandbox::new();
    let classes: String = (0..24).map(|id| format!("c{id}\n")).collect();
    ["set", "other"].iter().for_each(|set| sandbox.write(format!("{set}/classes.txt"), &classes));
    (0..20).for_each(|id| sandbox.put_scene(&format!("set/images/{id}.png"), id, id));
    sandbox.fit("run", "--data set --epochs 1");
    let held_out = scored(&sandbox, &format!("{WEIGHTS} --data set"));
    assert!((1..=3).contains(&held_out.len()), "{held_out:?}");

    (0..23).for_each(|id| sandbox.put_scene(&format!("other/images/x{}y.jpg", 100 - id), id, id));
    let unseen = &held_out | &names(20..23);
    assert_eq!(scored(&sandbox, &format!("{WEIGHTS} --data other")), unseen);
    let all = sandbox.val(&format!("{WEIGHTS} --data other --include-trained"));
    assert!(all["images"] == 23 && all["held_out"] == false);

    // A model that starts from these weights has seen their images too.
    (30..34).for_each(|id| sandbox.put_scene(&format!("next/train/images/{id}.png"), id, 23));
    (0..23).for_each(|id| sandbox.put_scene(&format!("next/val/images/{id}.png"), id, id));
    sandbox.write("next/classes.txt", &classes);
    let said = sandbox.succeed(&fit_line(&format!("--data next --epochs 1 --out tuned {WEIGHTS}"))).stderr;
    assert!(said.contains(&format!("; {} validation images", unseen.len())), "{said}");
    assert_eq!(scored(&sandbox, "--weights tuned/last.safetensors --data other"), unseen);
    sandbox.write("next/train/classes.txt", &classes);
    sandbox.refuse("val --weights tuned/last.safetensors --data next/train", "trained-on", &["--include-trained"]);
}

#[test]
fn copies_go_to_one_side_and_are_counted() {
    let sandbox = Sandbox::new();
    let fit = |set: &str| sandbox.succeed(&fit_line(&format!("--data {set} --epochs 1 --out {set}-run"))).stderr;
    for (set, val) in [("few", 6..10), ("most", 1..10), ("all", 0..8)] {
        (0..8).for_each(|id| sandbox.put_scene(&format!("{set}/train/images/t{id}.png"), id, 0));
        val.for_each(|id| {
            sandbox.put_scene(&format!("{set}/val/images/v{id}.{}", ["png", "jpg"][id as usize % 2]), id, 0)
        });
    }
    for (set, expected) in [
        ("few", ["not trained on: 2", " 6 training images", "; 4 validation images from val"]),
        ("most", ["not scored: 7", " 8 training images", "; 2 validation images from val"]),
        ("all", ["not scored: 8", " 7 training images", "; 1 validation image from held-out train"]),
    ] {
        let said = fit(set);
        assert!(expected.iter().all(|text| said.contains(text)), "{said}");
    }

    (0..3).for_each(|id| sandbox.put_scene(&format!("one/images/a__{id}_0.png"), id, 0));
    assert!(fit("one").contains("warning[validation-split]"));
    let summary = sandbox.json("one-run/summary.json");
    assert!(summary["held_out"] == false && summary["scored_on"] == "train (not held out)");
}

#[test]
fn a_hold_out_of_a_few_images_is_a_warning() {
    let sandbox = Sandbox::new();
    for (images, severity) in [(8, "warning"), (120, "note")] {
        (0..images).for_each(|id| sandbox.put_scene(&format!("set{images}/images/x{id}y.png"), id, 0));
        let said = sandbox.succeed(&fit_line(&format!("--data set{images} --epochs 1 --out run{images}"))).stderr;
        assert!(said.contains(&format!("{severity}[validation-split]")), "{said}");
    }
}

#[test]
fn a_clip_is_held_out_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("set/classes.txt", (0..18).map(|id| format!("c{id}\n")).collect::<String>());
    for id in 0..18 {
        let place = [4 + id % 6, 8 + id / 6 * 9, 20, 20];
        sandbox.put(&format!("set/images/{id:04}.png"), &picture(id / 6, 64, place), id, place);
    }
    sandbox.fit("run", "--data set --epochs 1");
    let held_out = scored(&sandbox, &format!("{WEIGHTS} --data set"));
    assert!([0..6, 6..12, 12..18].map(names).contains(&held_out), "{held_out:?}");
}

#[test]
fn test_scores_choose_nothing_and_stop_nothing() {
    let sandbox = Sandbox::new();
    std::fs::rename(sandbox.path("scenes/val"), sandbox.path("scenes/test")).unwrap();
    sandbox.write("scenes/data.yaml", sandbox.text("scenes/data.yaml").replace("val", "test"));
    // Without learning, the scores only jitter, so some epoch before the last would end the run.
    let summary = sandbox.fit("run", "--epochs 5 --trainer.patience 1 --optim.lr 0");
    assert!(summary["best_epoch"] == 5 && summary["scored_on"] == "test", "{summary}");
    assert_eq!(sandbox.val(&format!("{WEIGHTS} --data scenes --batch 4"))["metrics"], summary["metrics"]);
}

#[test]
fn several_data_sets_are_merged_by_class_name() {
    let sandbox = Sandbox::new();
    sandbox.write("a/classes.txt", "cat\ndog\n");
    sandbox.write("b/classes.txt", "owl\ncat\n");
    (0..5).for_each(|id| {
        sandbox.put_scene(&format!("a/{}/images/{id}.png", if id < 4 { "train" } else { "val" }), id, id % 2)
    });
    (5..9).for_each(|id| sandbox.put_scene(&format!("b/images/{id}.png"), id, 1));
    let said = sandbox.succeed(&fit_line("--data a --data b --epochs 1 --out run")).stderr;
    assert!(said.contains(" 8 training images, 8 objects, classes: 3; 1 validation image from val"), "{said}");
    let report = sandbox.val(&format!("{WEIGHTS} --data a --data b"));
    let classes: Vec<&Value> = report["classes"].as_array().unwrap().iter().collect();
    assert!(matches!(classes[..], [only] if only["name"] == "cat" && only["objects"] == 1), "{report}");
    assert_eq!(report["split"], "val");
    sandbox.succeed("fit --resume run");

    // No image of `a` could score an owl, so now `b` gives some of its own.
    (5..9).for_each(|id| sandbox.put_scene(&format!("b/images/{id}.png"), id, 0));
    let said = sandbox.succeed(&fit_line("--data a --data b --epochs 1 --out owls")).stderr;
    assert!(said.contains(" 7 training images, 7 objects, classes: 3; 2 validation images"), "{said}");
    assert!(said.contains("b has no validation split"), "{said}");
    sandbox.refuse("check --data a --data b", "setting-value", &["more than once"]);
}

#[test]
fn a_cut_jpeg_is_not_scored_and_not_predicted_on() {
    let sandbox = Sandbox::new();
    (0..6).for_each(|id| {
        sandbox.put_scene(&format!("set/{}/images/{id}.jpg", if id < 4 { "train" } else { "val" }), id, 0)
    });
    let image: Image = picture(7, 128, [10, 100, 20, 20]);
    for file in ["set/train/images/cut.jpg", "set/val/images/cut.jpg"] {
        sandbox.put(
            file,
            &if file.contains("val") { picture(8, 128, [0; 4]) } else { image.clone() },
            0,
            [10, 100, 20, 20],
        );
        let whole = std::fs::read(sandbox.path(file)).unwrap();
        sandbox.write(file, &whole[..whole.len() / 3]);
    }
    let said = sandbox.succeed(&fit_line("--data set --epochs 1 --out run")).stderr;
    assert!(said.contains(" 5 training images, 4 objects") && said.contains("; 2 validation images"), "{said}");
    assert_eq!(sandbox.val(&format!("{WEIGHTS} --data set"))["images"], 2);
    sandbox.refuse(&format!("predict {WEIGHTS} set/val --out found"), "image-truncated", &["cut.jpg"]);
}
