//! libtorch's real CUDA host code under the null GPU, where kernels do nothing. These tests prove no result and no speed.

mod commands;
mod memory;
mod self_check;

use crate::sandbox::{Ran, Sandbox};
use plumbline_vision::dataset::Kind;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const TASKS: [(&str, Kind); 4] =
    [("detect", Kind::Boxes), ("obb", Kind::Oriented), ("segment", Kind::Masks), ("pose", Kind::Keypoints)];

/// Three steps an epoch, the last of them short. Validation replays from the second epoch on.
const FIT: &str = "fit --data scenes --size 64 --batch 4 --epochs 2";
const TUNED: &str = "--model.kernels fused --model.capture step";

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("null_gpu.so");
    // Under another name first, since another run of the tests may be using the library.
    let draft = library.with_extension(std::process::id().to_string());
    let mut build = Command::new("sh");
    build.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/null_gpu/build.sh")).arg(env!("LIBTORCH_FOLDER")).arg(&draft);
    assert!(build.status().unwrap().success());
    std::fs::rename(draft, &library).unwrap();
    library
});

/// A sandbox with a null GPU and a cache folder of its own.
struct Machine {
    sandbox: Sandbox,
    /// The null GPU's settings, without their prefix.
    settings: Vec<(&'static str, String)>,
}

/// A command's output, and the lines that the null GPU reported.
struct Observed {
    ran: Ran,
    events: Vec<Value>,
}

impl Machine {
    fn new(kind: Kind) -> Self {
        Self { sandbox: Sandbox::of(kind), settings: Vec::new() }
    }

    fn set(&mut self, name: &'static str, value: impl ToString) {
        self.settings.push((name, value.to_string()));
    }

    /// Fails if the command does anything that a real GPU or a capture would not allow.
    #[track_caller]
    fn run(&self, line: &str) -> Observed {
        self.sandbox.write("events.jsonl", "");
        let mut command = self.sandbox.command(line);
        command.env("LD_PRELOAD", &*LIBRARY).env_remove("CUDA_VISIBLE_DEVICES");
        command
            .env("XDG_CACHE_HOME", self.sandbox.path("cache"))
            .env("NULL_GPU_REPORT", self.sandbox.path("events.jsonl"));
        command.envs(self.settings.iter().map(|(name, value)| (format!("NULL_GPU_{name}"), value)));
        let ran = Ran::from(command.output().unwrap());
        let events =
            self.sandbox.text("events.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let observed = Observed { ran, events };
        assert_eq!(observed.all("violation"), [] as [&Value; 0], "{line}");
        assert!(!observed.says("panicked") && !observed.says("error[internal]"), "{line}\n{}", observed.ran.stderr);
        observed
    }

    #[track_caller]
    fn succeed(&self, line: &str) -> Observed {
        let observed = self.run(line);
        assert_eq!(observed.ran.status, Some(0), "{line}\n{}", observed.ran.stderr);
        observed
    }

    fn summary(&self, run: &str) -> Value {
        self.sandbox.json(&format!("{run}/summary.json"))
    }

    /// Rewrites the cached verdicts as if the device had passed. No check can pass under the null GPU.
    fn forge_passes(&self) {
        for (name, json) in self.sandbox.files("cache/plumbline/checks") {
            let mut verdict: Value = serde_json::from_slice(&json).unwrap();
            verdict["outcome"] = "passed".into();
            self.sandbox.write(format!("cache/plumbline/checks/{name}"), verdict.to_string());
        }
    }

    /// Two rounds, since replay is checked with the kernels that have passed.
    fn pass_all_checks(&self) {
        for round in 0..2 {
            self.succeed(&format!("{FIT} --epochs 1 --out checking{round}"));
            self.forge_passes();
        }
    }
}

impl Observed {
    fn all(&self, event: &str) -> Vec<&Value> {
        self.events.iter().filter(|line| line["event"] == event).collect()
    }

    fn says(&self, text: &str) -> bool {
        self.ran.stderr.contains(text) || self.ran.stdout.contains(text)
    }

    #[track_caller]
    fn assert_says(&self, texts: &[&str]) {
        for text in texts {
            assert!(self.says(text), "`{text}` is missing from:\n{}{}", self.ran.stdout, self.ran.stderr);
        }
    }

    /// A total of the last process to end.
    fn total(&self, name: &str) -> f64 {
        self.all("exit").last().unwrap()[name].as_f64().unwrap()
    }
}
