//! Fits of several real processes, over Gloo on the loopback.

use crate::fine_tuning::tensor;
use crate::sandbox::{FIT, Ran, Sandbox, fit_line};
use plumbline_vision::dataset::Kind;
use serde_json::Value;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const TWO: &str = "--device cpu,cpu";
/// Nine images, so the last batch has fewer than there are ranks.
const LONG: &str = "--epochs 3 --data.train_limit 9 --data.close_mosaic 1 --trainer.accumulate 2";

/// Ranks as a launcher starts them. None outlives the test.
struct Job<'a> {
    sandbox: &'a Sandbox,
    size: usize,
    port: u16,
    ranks: Vec<Option<Child>>,
}

impl<'a> Job<'a> {
    fn of(sandbox: &'a Sandbox, size: usize) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self { sandbox, size, port, ranks: (0..size).map(|_| None).collect() }
    }

    fn all(sandbox: &'a Sandbox, size: usize, line: &str) -> Self {
        (0..size).rev().fold(Self::of(sandbox, size), |job, rank| job.with(rank, line))
    }

    fn with(mut self, rank: usize, line: &str) -> Self {
        let mut command = self.sandbox.command(line);
        command.env("MASTER_ADDR", "127.0.0.1").env("MASTER_PORT", self.port.to_string());
        command.env("RANK", rank.to_string()).env("WORLD_SIZE", self.size.to_string());
        self.ranks[rank] = Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        self
    }

    /// Once the run in `broken` has its first checkpoint.
    fn signal(&mut self, rank: usize, signal: &str) {
        let child = self.ranks[rank].as_mut().unwrap();
        while !self.sandbox.path("broken/last.safetensors").exists() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(2));
        }
        assert!(Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", child.id())).status().unwrap().success());
    }

    #[track_caller]
    fn ends(&mut self, rank: usize, status: i32, expected: &str) -> Ran {
        let ran = Ran::from(self.ranks[rank].take().unwrap().wait_with_output().unwrap());
        assert!(
            ran.status == Some(status) && ran.stderr.contains(expected),
            "rank {rank}: {:?}\n{}",
            ran.status,
            ran.stderr
        );
        assert!(!ran.stderr.contains("panicked") && !ran.stderr.contains("frame #"), "{}", ran.stderr);
        ran
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        for child in self.ranks.iter_mut().flatten() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

fn digest(sandbox: &Sandbox, run: &str) -> Value {
    sandbox.json(&format!("{run}/summary.json"))["state_sha256"].clone()
}

/// A fit ends well only if every rank has rank 0's digest.
#[test]
fn two_ranks_repeat_bit_for_bit_and_only_the_first_writes() {
    let sandbox = Sandbox::new();
    let summary = sandbox.fit("local", &format!("{TWO} --epochs 2 --data.workers 0"));
    assert!(summary["world_size"] == 2 && summary["steps"]["eager"] == 6);

    let line = |out| format!("{FIT} --epochs 2 --data.workers 2 --out {out}");
    let mut job = Job::of(&sandbox, 2).with(1, &line("second")).with(0, &line("first"));
    let quiet = job.ends(1, 0, "");
    assert_eq!(quiet.stdout + &quiet.stderr, "");
    job.ends(0, 0, "2 ranks with up to 2 images each");
    assert_eq!(digest(&sandbox, "first"), summary["state_sha256"]);
    assert!(!sandbox.path("second").exists());
}

#[test]
fn a_job_of_one_rank_equals_a_process_on_its_own() {
    let sandbox = Sandbox::of(Kind::Masks);
    Job::all(&sandbox, 1, &format!("{FIT} --epochs 1 --out job")).ends(0, 0, "");
    let alone = sandbox.fit("alone", "--epochs 1");
    assert!(alone["world_size"] == 1 && alone["state_sha256"] == digest(&sandbox, "job"));
}

#[test]
fn with_frozen_norms_two_ranks_follow_one() {
    let sandbox = Sandbox::new();
    sandbox.fit("start", "--epochs 4");
    let flags = "--epochs 1 --weights start/last.safetensors --model.freeze_norms true --optim.clip_norm 1e9";
    // One step; and then three at rest, whose gradients add up in the momentum if the samples are the same.
    for (name, steps) in [("step", "--data.train_limit 4"), ("epoch", "--data.train_limit 9 --optim.lr 0")] {
        let runs = [("one", ""), ("two", TWO)].map(|(ranks, devices)| {
            let run = format!("{name}-{ranks}");
            sandbox.fit(&run, &format!("{flags} {steps} {devices}"));
            run
        });
        for part in ["momentum", "live"] {
            for layer in ["backbone.down2.kernel", "neck.down4.scale", "one_to_one.class3.out.bias"] {
                let [one, two] = runs.each_ref().map(|run| -> Vec<_> {
                    let bytes = tensor(&sandbox, run, &format!("{part}.{layer}"));
                    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
                });
                let largest = one.iter().fold(0f32, |largest, value| largest.max(value.abs()));
                let error = one.iter().zip(two).fold(0f32, |error, (one, two)| error.max((one - two).abs()));
                assert!(error < 1e-4 * largest, "{name} {part}.{layer}: off by {error} in {largest}");
            }
        }
    }
}

#[test]
fn sharded_validation_gives_the_metrics_of_one_process() {
    for kind in [Kind::Masks, Kind::Keypoints] {
        let sandbox = Sandbox::of(kind);
        // Of the batches of two, rank 0 gets two and the short one, and rank 1 the other two.
        plumbline_vision::scenes::write_as(&sandbox.path("more"), kind, 0, 96, 10, 9).unwrap();
        let summary = sandbox.fit("run", &format!("{TWO} --data more --epochs 24 --data.mosaic 0"));
        let alone = sandbox.succeed("val --weights run/last.safetensors --data more --batch 2 --json").stdout;
        assert_eq!(serde_json::from_str::<Value>(&alone).unwrap()["metrics"], summary["metrics"]);
        assert!(summary["metrics"]["map50"].as_f64().unwrap() > 0.0);
        assert!(sandbox.text("run/report.html").contains("Scored on 9 images"));
    }
}

#[test]
fn a_killed_or_stopped_job_resumes_to_the_unbroken_result() {
    let sandbox = Sandbox::new();
    let whole = sandbox.fit("whole", &format!("{LONG} {TWO}"));
    for (rank, signal, status, said) in [
        (1, "KILL", 1, "error[rank-lost]: rank 1 is lost"),
        (0, "KILL", 1, "error[rank-lost]: rank 0 is lost"),
        (1, "TERM", 130, "error[interrupted]"),
    ] {
        let mut job = Job::all(&sandbox, 2, &format!("{FIT} {LONG} --out broken"));
        job.signal(rank, signal);
        job.ends(1 - rank, status, said);
        Job::all(&sandbox, 2, "fit --resume broken").ends(0, 0, "resuming after step");
        let resumed = sandbox.json("broken/summary.json");
        assert!(["state_sha256", "metrics", "steps"].iter().all(|key| resumed[key] == whole[key]), "{signal} {rank}");
        std::fs::remove_dir_all(sandbox.path("broken")).unwrap();
    }
}

#[test]
fn a_frozen_rank_ends_the_others_and_the_run_resumes_at_another_size() {
    for (frozen, devices, size) in [(2, "cpu", 1), (0, "cpu,cpu", 2)] {
        let sandbox = Sandbox::new();
        let mut job = Job::all(&sandbox, 3, &format!("{FIT} {LONG} --out broken --trainer.rank_timeout 6"));
        job.signal(frozen, "STOP");
        for rank in (0..3).filter(|&rank| rank != frozen) {
            job.ends(rank, 1, &format!("error[rank-lost]: rank {frozen} is lost"));
        }
        drop(job);
        let said = sandbox.succeed(&format!("fit --resume broken --device {devices}")).stderr;
        assert!(said.contains(&format!("the world size was 3, and is now {size}")), "{said}");
        let summary = sandbox.json("broken/summary.json");
        assert!(summary["world_size"] == size && summary["steps"]["eager"] == 9);
    }
}

#[test]
fn an_absent_rank_is_named() {
    let sandbox = Sandbox::new();
    let line = format!("{FIT} --out run --trainer.rank_timeout 6");
    let (mut job, mut leaderless) =
        (Job::of(&sandbox, 3).with(0, &line).with(2, &line), Job::of(&sandbox, 2).with(1, &line));
    let misdirected = Job::of(&sandbox, 2);
    let _another_program = TcpListener::bind(("127.0.0.1", misdirected.port)).unwrap();
    let mut misdirected = misdirected.with(1, &line);
    for rank in [0, 2] {
        job.ends(rank, 1, "error[rank-absent]: rank 1 did not arrive within 6 s");
    }
    leaderless.ends(1, 1, "error[rank-absent]: rank 0 did not arrive at 127.0.0.1:");
    misdirected.ends(1, 1, "does not answer as rank 0 would");
    assert!(!sandbox.path("run").exists());
}

#[test]
fn ranks_that_differ_are_refused_by_all() {
    let sandbox = Sandbox::new();
    plumbline_vision::scenes::write(&sandbox.path("other"), 1, 96, 10, 4).unwrap();
    let line = format!("{FIT} --epochs 1 --out run");
    for (flags, said) in [
        ("--optim.lr 0.5", "error[ranks-differ]: rank 1 differs from rank 0: `optim.lr` is 0.5, not"),
        ("--model.kernels plain", "rank 1 differs from rank 0: `model.kernels` is none, not"),
        ("--data other", "rank 1 differs from rank 0: the digest of the data"),
    ] {
        let mut job = Job::of(&sandbox, 2).with(0, &line).with(1, &fit_line(&format!("--epochs 1 --out run {flags}")));
        for rank in [0, 1] {
            job.ends(rank, 1, said);
        }
    }
    let mut job = Job::of(&sandbox, 2).with(0, &line).with(1, &format!("{line} --data nowhere"));
    job.ends(0, 1, "error[path-missing]: on rank 1: ");
    assert!(!sandbox.path("run/config.toml").exists());

    sandbox.refuse(&format!("{line} {TWO} --batch 1"), "setting-value", &["cannot be shared among 2 ranks"]);
}
