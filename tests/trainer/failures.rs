//! A failure loses nothing and is never silent, and files that are shared give nothing away.

use crate::sandbox::{FIT, Ran, Sandbox};
use std::process::{Command, Stdio};

const WEIGHTS: &str = "--weights run/best.safetensors";

/// Runs the command where no file can grow past a few kilobytes, as on a full disk.
fn on_a_full_disk(sandbox: &Sandbox, line: &str) {
    let script = format!("trap '' XFSZ; ulimit -f 2; exec \"$0\" {line}");
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_e2e-plumb-train")]).current_dir(sandbox.path(""));
    let ran = Ran::from(command.env("OMP_NUM_THREADS", "1").env("CUDA_VISIBLE_DEVICES", "").output().unwrap());
    assert!(ran.status == Some(1) && ran.stderr.contains("File too large"), "{line}\n{}", ran.stderr);
}

#[test]
fn a_command_that_fails_leaves_every_file_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.fit("run", "--epochs 1");
    let lines = ["json", "coco", "dota"]
        .map(|format| format!("predict {WEIGHTS} scenes --conf 0 --format {format} --out found"));
    for line in &lines {
        sandbox.succeed(&line.replace("scenes", "scenes/val"));
    }
    sandbox.put_scene("noisy/images/a.png", 0, 0);
    let before = sandbox.files("");
    let others = [
        format!("predict {WEIGHTS} scenes --conf 0 --format yolo --out found"),
        format!("export {WEIGHTS} --out m.onnx"),
        "tile --data noisy --out tiles --tile 32".to_owned(),
        format!("{FIT} --epochs 1 --seed 1 --out run --overwrite"),
    ];
    for line in lines.iter().chain(&others) {
        on_a_full_disk(&sandbox, line);
        assert!(sandbox.files("") == before, "{line}");
    }

    sandbox.write("broken.jpg", "no image");
    sandbox.refuse(
        &format!("predict {WEIGHTS} broken.jpg scenes/train --out found"),
        "images-skipped",
        &["found/incomplete"],
    );
    assert_eq!(sandbox.text("found/predictions.json").as_bytes(), before["found/predictions.json"]);
    assert_eq!(sandbox.json("found/incomplete/predictions.json")["images"].as_array().unwrap().len(), 10);

    for line in [&format!("val {WEIGHTS} --data scenes --json"), "check --data scenes --json", "settings"] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let ran = Ran::from(sandbox.command(line).stdout(full).output().unwrap());
        assert!(ran.status == Some(1) && ran.stderr.contains("standard output"), "{line}\n{}", ran.stderr);
    }
}

#[test]
fn a_run_stays_whole_until_its_replacement_has_finished_an_epoch() {
    let sandbox = Sandbox::new();
    sandbox.fit("run", "--epochs 1");
    let before = sandbox.files("run");
    plumbline_vision::scenes::write(&sandbox.path("many"), 1, 64, 100, 1).unwrap();
    for signal in ["INT", "KILL"] {
        let mut command = sandbox.command("fit --data many --size 64 --batch 1 --out run --overwrite");
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap()));
        assert!(lines.any(|line| line.unwrap().starts_with("run ")));
        assert!(Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", child.id())).status().unwrap().success());
        assert!(!child.wait().unwrap().success() && sandbox.files("run") == before, "{signal}");
    }
}

#[test]
fn resuming_names_the_image_that_has_changed() {
    let sandbox = Sandbox::new();
    let put =
        |id: u32| sandbox.put_scene(&format!("set/{}/images/{id}.bmp", if id < 3 { "train" } else { "val" }), id, 0);
    (0..4).for_each(put);
    sandbox.fit("run", "--data set --epochs 1");
    let refused = |said: &[&str]| sandbox.refuse("fit --resume run", "cannot-resume", said);
    for (id, file) in [(1, "set/train/images/1.bmp"), (3, "set/val/images/3.bmp")] {
        let mut bytes = std::fs::read(sandbox.path(file)).unwrap();
        bytes[5000] ^= 1;
        sandbox.write(file, bytes);
        refused(&["this image has changed", file]);
        put(id);
    }
    std::fs::remove_file(sandbox.path("set/train/images/2.bmp")).unwrap();
    refused(&["train/2.bmp has been removed"]);
    [2, 4].into_iter().for_each(put);
    refused(&["has been added", "4.bmp"]);
}

#[test]
fn shared_files_hold_no_folder_names() {
    let sandbox = Sandbox::new();
    let root = sandbox.path("").canonicalize().unwrap().display().to_string();
    sandbox.fit("first", "--epochs 1");
    plumbline_vision::scenes::write(&sandbox.path("more"), 1, 64, 2, 1).unwrap();
    sandbox.fit(
        &format!("{root}/run"),
        &format!("--data {root}/scenes --data more --epochs 1 --weights first/best.safetensors"),
    );
    sandbox.succeed(&format!("val --weights {root}/run/best.safetensors --data {root}/scenes --report run/val.html"));
    sandbox.succeed(&format!("export --weights {root}/run/best.safetensors --out run/m.onnx"));
    // The settings need their paths, to resume the run and to repeat it.
    let holders = sandbox
        .files("run")
        .into_iter()
        .filter(|(_, bytes)| bytes.windows(root.len()).any(|part| part == root.as_bytes()));
    assert_eq!(Vec::from_iter(holders.map(|(name, _)| name)), ["config.toml"]);
}
