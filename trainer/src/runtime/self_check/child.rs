//! Checks of a GPU in a child process. After an illegal memory access, a process can never use its GPU again, so only
//! a parent can carry on without the kernel that made it.

use super::{Check, Outcome, RunCheck, Verdict, run_here};
use crate::config::{DeviceName, Precision};
use crate::runtime::Hardware;
use crate::{Code, Result};
use plumbline_accel::group::exit_now;
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

/// The hidden command of `plumb-train` that calls [`serve`].
const SUBCOMMAND: &str = "self-check";
/// A kernel that hangs must not hang the run. The checks take seconds.
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// The status with which the `timeout` command reports the same.
const TIMED_OUT: i32 = 124;
/// SIGABRT, SIGBUS and SIGSEGV.
const CRASH_SIGNALS: [i32; 3] = [6, 7, 11];

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

#[derive(Serialize, Deserialize)]
struct Request {
    gpu: usize,
    precision: Precision,
    checks: Vec<Check>,
}

/// From now on, checks of a GPU run in a child of `program`, which must be `plumb-train`.
pub fn isolate_checks(program: PathBuf) {
    PROGRAM.get_or_init(|| program);
}

pub fn program() -> Option<&'static Path> {
    PROGRAM.get().map(PathBuf::as_path)
}

/// Returns a verdict for the first check at least.
pub fn run(program: &Path, hardware: &Hardware, checks: &[Check]) -> Vec<Verdict> {
    let DeviceName::Cuda(gpu) = hardware.name else { unreachable!("only a GPU is checked in a child") };
    let request = Request { gpu, precision: hardware.precision, checks: checks.to_vec() };
    let mut command = Command::new(program);
    command.arg(SUBCOMMAND).arg(serde_json::to_string(&request).expect("a request is plain data"));
    // In a process group of its own, so that Ctrl-C cannot end it and pass for a failed check.
    let output = match command.stdin(Stdio::null()).process_group(0).output() {
        Ok(output) => output,
        Err(cause) => {
            let outcome = Outcome::NotRun(format!("cannot start {}: {cause}", program.display()));
            return vec![Verdict { check: checks[0], outcome }];
        }
    };
    let lines = String::from_utf8_lossy(&output.stdout);
    let verdicts: Vec<Verdict> = lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    // If the child died later than in its first check, the next child starts with the check that it died in.
    if verdicts.is_empty() { vec![Verdict { check: checks[0], outcome: death_of(&output) }] } else { verdicts }
}

fn death_of(Output { status, stderr, .. }: &Output) -> Outcome {
    if status.code() == Some(TIMED_OUT) {
        return Outcome::Crashed(format!("it did not end within {} s", TIME_LIMIT.as_secs()));
    }
    let said = String::from_utf8_lossy(stderr);
    let error = said.lines().find(|line| line.contains("error")).unwrap_or_default();
    let cause = format!("its process ended with {status} {}", error.trim());
    let has_crashed = status.signal().is_some_and(|signal| CRASH_SIGNALS.contains(&signal));
    if has_crashed { Outcome::Crashed(cause) } else { Outcome::NotRun(cause) }
}

/// The child's side: passes each verdict to `print` as a line of JSON, and then ends the process.
pub fn serve(request: &str, run: RunCheck, print: &dyn Fn(String)) -> Result<()> {
    let Request { gpu, precision, checks } = serde_json::from_str(request).map_err(|cause| {
        Finding::error(Code::Internal, format!("cannot read the request: {cause}"), "run `plumb-train doctor` instead")
    })?;
    std::thread::spawn(|| {
        std::thread::sleep(TIME_LIMIT);
        exit_now(TIMED_OUT as u8)
    });
    let hardware = Hardware::find(Some(DeviceName::Cuda(gpu)), Some(precision))?;
    let mut report = |verdict| print(serde_json::to_string(&verdict).expect("a verdict is plain data"));
    run_here(&hardware, &checks, run, &mut report)?;
    // libtorch's destructors abort if a kernel has crashed.
    exit_now(0)
}
