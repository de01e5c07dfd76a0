//! The public `Model`, against what the command line gives.

use crate::sandbox::{FIT, Sandbox};
use plumbline_trainer::{Code, DetectOptions, DeviceName, ExportOptions, Image, Model, TaskName};
use serde_json::Value;
use std::fs;

#[test]
fn a_model_predicts_validates_and_exports_as_the_commands_do() {
    let sandbox = Sandbox::new();
    sandbox.succeed(&format!("{FIT} --epochs 1 --out run"));
    let mut options = DetectOptions::default();
    (options.device, options.batch) = (Some(DeviceName::Cpu), 1);
    let mut model = Model::load_with(sandbox.path("run/last.safetensors"), options).unwrap();
    assert_eq!((model.task(), model.size()), (TaskName::Obb, 64));
    let weights = "--weights run/last.safetensors --batch 1";

    sandbox.succeed(&format!("predict {weights} scenes/val/images --conf 0 --out found"));
    let written: Value = serde_json::from_slice(&fs::read(sandbox.path("found/predictions.json")).unwrap()).unwrap();
    let (file, expected) = (&written["images"][0]["image"], written["images"][0]["detections"].as_array().unwrap());
    let found = model.predict(&Image::read(&sandbox.path(file.as_str().unwrap())).unwrap(), 0.0).unwrap();
    assert!(!found.is_empty() && found.len() == expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found.score - expected["score"].as_f64().unwrap()).abs() < 1e-4);
    }

    let printed: Value =
        serde_json::from_str(&sandbox.succeed(&format!("val {weights} --data scenes --json")).stdout).unwrap();
    let validation = model.validate(sandbox.path("scenes"), None, |_| {}).unwrap();
    assert_eq!((validation.split(), validation.images()), ("val", 4));
    assert!((validation.metrics()["map50"] - printed["map50"].as_f64().unwrap()).abs() < 1e-6);
    assert!(
        model.validate(sandbox.path("scenes"), Some("nowhere"), |_| {}).is_err_and(|error| error.has(Code::NoSplit))
    );

    sandbox.succeed("export --weights run/last.safetensors --out command.onnx");
    model.export(sandbox.path("library.onnx"), &ExportOptions::default()).unwrap();
    assert!(fs::read(sandbox.path("command.onnx")).unwrap() == fs::read(sandbox.path("library.onnx")).unwrap());
}
