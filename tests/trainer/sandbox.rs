//! A scratch folder with a small data set, in which the command runs.

use plumbline_vision::dataset::Kind;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

/// Three steps an epoch, the last of them short.
pub const FIT: &str = "fit --data scenes --size 64 --batch 4 --device cpu --trainer.threads 1";

/// [`FIT`] with more flags. A `--data` among them takes the place of `scenes`, with which it would else be merged.
pub fn fit_line(flags: &str) -> String {
    let base = if flags.contains("--data ") { FIT.replace("--data scenes ", "") } else { FIT.to_owned() };
    format!("{base} {flags}")
}

pub struct Sandbox(TempDir);

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }
}

impl Sandbox {
    /// Ten training and four validation scenes, oriented, in `scenes`.
    pub fn new() -> Self {
        Self::of(Kind::Oriented)
    }

    pub fn of(kind: Kind) -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        plumbline_vision::scenes::write_as(&sandbox.path("scenes"), kind, 0, 96, 10, 4).unwrap();
        sandbox
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_e2e-plumb-train"));
        std::os::unix::process::CommandExt::arg0(&mut command, "plumb-train");
        command.args(line.split_whitespace()).current_dir(self.0.path());
        // Tests run side by side, and OpenMP's threads spin while they wait for a core.
        command.env("OMP_NUM_THREADS", "1").env("CUDA_VISIBLE_DEVICES", "").env_remove("LD_LIBRARY_PATH");
        command
    }

    #[track_caller]
    pub fn succeed(&self, line: &str) -> Ran {
        let ran = Ran::from(self.command(line).output().unwrap());
        assert_eq!(ran.status, Some(0), "{line}\n{}", ran.stderr);
        ran
    }

    /// The command must fail with an error of this code, and all of `expected` in what it says.
    #[track_caller]
    pub fn refuse(&self, line: &str, code: &str, expected: &[&str]) {
        let Ran { status, stderr, .. } = self.command(line).output().unwrap().into();
        assert_eq!(status, Some(1), "{line}\n{stderr}");
        for text in [&format!("error[{code}]"), "help: "].iter().chain(expected) {
            assert!(stderr.contains(text), "`{text}` is missing from:\n{stderr}");
        }
        assert!(!stderr.contains("panicked") && !stderr.contains("frame #"), "{stderr}");
    }

    /// Returns the run's summary.
    #[track_caller]
    pub fn fit(&self, out: &str, flags: &str) -> Value {
        self.succeed(&fit_line(&format!("--out {out} {flags}")));
        self.json(&format!("{out}/summary.json"))
    }

    /// What `val --json` prints.
    #[track_caller]
    pub fn val(&self, flags: &str) -> Value {
        serde_json::from_str(&self.succeed(&format!("val --json {flags}")).stdout).unwrap()
    }

    /// The network's input for the images of `export --out MODEL.onnx --probe`, in levels from 0 to 255.
    pub fn probe_input(&self, model: &str) -> Vec<f32> {
        let bytes = fs::read(self.path(format!("{model}.probe.safetensors"))).unwrap();
        let images = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor("images").unwrap();
        images.data().as_chunks().0.iter().map(|bytes| (255.0 * f32::from_le_bytes(*bytes)).round()).collect()
    }

    pub fn text(&self, file: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.text(file)).unwrap()
    }

    pub fn write(&self, file: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Every file under a folder, by its path from there.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let root = self.path(folder);
        let entries = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
        let name = |path: &Path| path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        entries.filter(|path| path.is_file()).map(|path| (name(&path), fs::read(path).unwrap())).collect()
    }

    /// The first file of a folder, by its path from the sandbox.
    pub fn first_in(&self, folder: &str) -> String {
        format!("{folder}/{}", self.files(folder).keys().next().unwrap())
    }
}
