//! Checkpoints of format 1, as release 0.1.0 wrote them.
//!
//! `format_1_header.json` is the header that that release wrote after one of three epochs on the data of `old_run`.
//! Its tensors are too large to keep, so those of a new run stand in. `goldens/frozen` holds their names and shapes.

use crate::pictures::picture;
use crate::sandbox::Sandbox;
use safetensors::SafeTensors;
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::collections::HashMap;

const WEIGHTS: &str = "--weights old/last.safetensors";

pub fn metadata(sandbox: &Sandbox, file: &str) -> HashMap<String, String> {
    SafeTensors::read_metadata(&std::fs::read(sandbox.path(file)).unwrap()).unwrap().1.metadata().clone().unwrap()
}

/// Twelve images without splits in `set`, and an unfinished run on them in `old`.
fn old_run() -> Sandbox {
    let sandbox = Sandbox::new();
    for (index, name) in (0..12).zip('a'..) {
        let place = [8 * index + 8, 48, 16, 32];
        sandbox.put(&format!("set/images/{name}.bmp"), &picture(index, 128, place), 0, place);
    }
    sandbox.fit("new", "--data set --epochs 1");
    let new: Value = serde_json::from_str(&metadata(&sandbox, "new/last.safetensors")["plumbline"]).unwrap();
    let folder = format!("{}/", sandbox.path("").canonicalize().unwrap().display());
    let mut old: Value =
        serde_json::from_str(&include_str!("format_1_header.json").replace("/data/", &folder)).unwrap();
    old["tensors_sha256"] = new["tensors_sha256"].clone();
    let entries = [
        ("plumbline_format", "1".to_owned()),
        ("plumbline_sha256", hex::encode(Sha256::digest(old.to_string()))),
        ("plumbline", old.to_string()),
    ];
    let (bytes, entries) = (
        std::fs::read(sandbox.path("new/last.safetensors")).unwrap(),
        entries.map(|(key, text)| (key.to_owned(), text)),
    );
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    sandbox.write("old/last.safetensors", safetensors::serialize(tensors, Some(entries.into())).unwrap());
    sandbox.write("old/config.toml", old["config"].as_str().unwrap());
    sandbox
}

/// What the network is given for the centre of a line of one pixel, in an image of four times the input's size.
fn level_of_a_thin_line(sandbox: &Sandbox, weights: &str) -> f32 {
    let mut image = picture(0, 256, [128, 0, 1, 256]);
    image.rgb.iter_mut().for_each(|level| *level = if *level == 220 { 220 } else { 0 });
    image.write(&sandbox.path("line.png")).unwrap();
    sandbox.succeed(&format!("export --weights {weights} --out m.onnx --probe line.png"));
    sandbox.probe_input("m")[32 * 64 + 32]
}

#[test]
fn an_unfinished_run_resumes_with_its_own_split_and_preprocessing() {
    let sandbox = old_run();
    assert_eq!(
        ["old", "new"].map(|run| level_of_a_thin_line(&sandbox, &format!("{run}/last.safetensors"))),
        [0.0, 55.0]
    );
    let said = sandbox.succeed("fit --resume old").stderr;
    assert!(said.contains("10 training images") && said.contains("resuming after step 3 of 9"), "{said}");
    assert_eq!(sandbox.text("old/metrics.jsonl").lines().count(), 3);
    assert_eq!(level_of_a_thin_line(&sandbox, "old/last.safetensors"), 0.0);
    // It is of format 2 now, and still resumes.
    assert_eq!(metadata(&sandbox, "old/last.safetensors")["plumbline_format"], "2");
    assert!(sandbox.succeed("fit --resume old").stderr.contains("10 training images"));
}

#[test]
fn its_held_out_images_are_found_or_else_nothing_is_scored() {
    let sandbox = old_run();
    assert!(sandbox.succeed(&format!("val {WEIGHTS} --data set")).stdout.starts_with("2 images from held-out train"));
    sandbox.put_scene("set/images/z.bmp", 99, 0);
    sandbox.refuse(&format!("val {WEIGHTS} --data set"), "trained-on", &["format 1", "has changed"]);
    sandbox.refuse("fit --resume old", "cannot-resume", &["have changed"]);
}
