//! Each mistake gets its file, its line and a remedy, before anything is written.

use crate::sandbox::{FIT, Sandbox};

/// Spoils the sandbox, and expects a refusal that names the place which `spoil` returns.
#[track_caller]
fn check(flags: &str, code: &str, spoil: impl FnOnce(&Sandbox) -> String) {
    let sandbox = Sandbox::new();
    let place = spoil(&sandbox);
    sandbox.refuse(&format!("fit --epochs 1 --out run {flags}"), code, &[&place]);
    assert!(!sandbox.path("run").exists());
}

fn with_second_row(sandbox: &Sandbox, row: &str) -> String {
    let file = sandbox.first_in("scenes/train/labelTxt");
    sandbox.write(&file, format!("{}\n{row}\n", sandbox.text(&file).lines().next().unwrap()));
    format!("{file}:2")
}

#[test]
fn data() {
    check("", "no-data", |_| "--data".into());
    check("--data nowhere", "path-missing", |_| "nowhere".into());
    check("--data scenes", "label-row", |sandbox| with_second_row(sandbox, "0 0.5 0.5"));
    check("--data scenes", "class-unknown", |sandbox| with_second_row(sandbox, "1 1 9 1 9 9 1 9 ship 0"));
    check("--data yolo", "class-id", |sandbox| {
        sandbox.write("yolo/data.yaml", "train: images\nnames: [a, b]\n");
        sandbox.write("yolo/images/one.png", sandbox.files("scenes/train/images").values().next().unwrap());
        sandbox.write("yolo/labels/one.txt", "1 .5 .5 .2 .2\n2 .5 .5 .2 .2\n");
        "one.txt:2".into()
    });
    check("--data scenes", "image-unreadable", |sandbox| {
        let file = sandbox.first_in("scenes/val/images");
        sandbox.write(&file, "no image");
        file
    });
}

#[test]
fn settings() {
    check("--data scenes --size 250", "setting-value", |_| "224 or 256".into());
    check("--data scenes --optim.learning_rate", "setting-value", |_| "has no value".into());
    check("--data scenes --optim.momentun 0.9", "setting-unknown", |_| "`optim.momentum`".into());
    check("--data scenes --lr 0.1", "setting-unknown", |_| "`optim.lr`".into());
    check("--data scenes --config mine.toml", "setting-unknown", |sandbox| {
        sandbox.write("mine.toml", "[trainer]\n\nepoks = 3\n");
        "mine.toml:3".into()
    });
    for path in [r#""C:\Users\me""#, r#""data\new""#, r"'data\new'"] {
        check("--config win.toml", "setting-file", |sandbox| {
            sandbox.write("win.toml", format!("[data]\r\npath = {path}\r\n"));
            "backslashes".into()
        });
    }
}

#[test]
fn machine() {
    check("--data scenes --device cuda", "no-cuda", |_| "cuda:0 cannot be used: ".into());
    check("--data scenes --model.capture step", "capture", |_| "graphs need a GPU".into());
    check("--data scenes --scale x --size 8192", "out-of-memory", |_| "try ".into());
}

#[test]
fn nothing_is_written_into_the_data_set() {
    Sandbox::new().refuse(&format!("{FIT} --out scenes/run"), "out-in-data", &["--out"]);
}

#[test]
fn a_damaged_checkpoint_is_refused_by_every_command() {
    let sandbox = Sandbox::new();
    sandbox.fit("run", "--epochs 1");
    let whole = sandbox.files("run").remove("last.safetensors").unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&whole[..whole.len() - 1], &flipped, b"", b"not a checkpoint at all"] {
        sandbox.write("run/last.safetensors", damaged);
        let weights = "--weights run/last.safetensors";
        for line in
            ["fit --resume run", &format!("val {weights} --data scenes"), &format!("predict {weights} scenes --out p")]
        {
            sandbox.refuse(line, "checkpoint", &["run/last.safetensors"]);
        }
    }
}

#[test]
fn a_diverging_run_stops_and_says_what_to_lower() {
    let flags = "--epochs 40 --optim.lr 1000000 --optim.warmup_epochs 0 --optim.weight_decay 1";
    Sandbox::new().refuse(&format!("{FIT} {flags}"), "diverged", &["--optim.lr"]);
}
