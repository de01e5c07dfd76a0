//! A child process that can be stopped, together with all that it has started.

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// The exit status by which a step or producer says that it cannot run on this machine.
const SKIP_STATUS: i32 = 77;
/// The time between SIGTERM and SIGKILL, in which a run can save a checkpoint.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const SHOWN_LINES: usize = 60;

static SUPERVISING: AtomicUsize = AtomicUsize::new(0);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub enum Ending {
    Exited(ExitStatus),
    /// The caller's condition stopped it.
    Stopped,
    Interrupted,
}

/// While one of these lives, a signal stops the running child and not us, so that there is time to tidy up.
pub struct Interruptible(());

impl Interruptible {
    pub fn begin() -> Self {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| {
            let _ = ctrlc::set_handler(|| {
                if SUPERVISING.load(SeqCst) > 0 { INTERRUPTED.store(true, SeqCst) } else { std::process::exit(130) }
            });
        });
        SUPERVISING.fetch_add(1, SeqCst);
        Self(())
    }

    pub fn was_interrupted(&self) -> bool {
        INTERRUPTED.load(SeqCst)
    }
}

impl Drop for Interruptible {
    fn drop(&mut self) {
        SUPERVISING.fetch_sub(1, SeqCst);
    }
}

/// Reads a process group, then waits for its input to end, which happens only if we are killed.
const WATCHDOG: &str = r#"read -r group || exit; read -r _; kill -s TERM -- "-$group" || exit
for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 1; kill -s 0 -- "-$group" || exit; done; kill -s KILL -- "-$group""#;

/// A process that stops the child if we are killed outright, so that nothing runs on without a limit.
struct Watchdog(Child);

impl Watchdog {
    fn start() -> Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCHDOG]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(command.process_group(0).spawn().context("cannot start sh")?))
    }

    fn tell(&mut self, line: impl std::fmt::Display) {
        let _ = self.0.stdin.as_mut().map(|pipe| pipe.write_all(format!("{line}\n").as_bytes()));
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// What becomes of processes that a command leaves running when it ends.
#[derive(PartialEq)]
pub enum Leftovers {
    Kept,
    Stopped,
}

/// Runs a command until it ends, or until `must_stop` holds for the time that has passed.
pub fn supervise(command: &mut Command, leftovers: Leftovers, must_stop: impl Fn(Duration) -> bool) -> Result<Ending> {
    // The child has a process group of its own, which Ctrl-C does not reach unless we pass it on.
    let signals = Interruptible::begin();
    let mut watchdog = Watchdog::start()?;
    let started = Instant::now();
    let mut child = command
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let group = Pid::from_child(&child);
    watchdog.tell(child.id());
    // A thread waits, because polling would round every measured time up to the next poll.
    let (sender, exit) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait()));
    let ending = loop {
        match exit.recv_timeout(POLL) {
            Ok(status) => {
                if leftovers == Leftovers::Stopped {
                    stop(group);
                }
                return Ok(Ending::Exited(status?));
            }
            Err(_) if signals.was_interrupted() => break Ending::Interrupted,
            Err(_) if must_stop(started.elapsed()) => break Ending::Stopped,
            Err(_) => {}
        }
    };
    stop(group);
    exit.recv()??;
    Ok(ending)
}

fn stop(group: Pid) {
    let _ = kill_process_group(group, Signal::TERM);
    let deadline = Instant::now() + GRACE;
    while test_kill_process_group(group).is_ok() && Instant::now() < deadline {
        std::thread::sleep(POLL);
    }
    let _ = kill_process_group(group, Signal::KILL);
}

/// A shell command that has ended.
pub struct Finished {
    pub skipped: bool,
    /// How it failed, as the end of a sentence.
    pub failure: Option<String>,
    pub seconds: f64,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The end of what it printed, each line after a line break.
    pub fn tail(&self) -> String {
        let last = |text: &str| {
            let lines: Vec<&str> = text.lines().rev().take(SHOWN_LINES).collect();
            lines
                .iter()
                .rev()
                .map(|line| format!("\n> {}", line.chars().take(300).collect::<String>().replace('\t', "    ")))
                .collect::<String>()
        };
        last(&self.stdout) + &last(&self.stderr)
    }
}

/// Runs a line of `sh` in `folder`. Output goes to files, because a stray grandchild could keep a pipe open.
pub fn shell(line: &str, folder: &Path, variables: &[(&str, &OsStr)], timeout_s: u32) -> Result<Finished> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(folder).envs(variables.iter().copied());
    // Python's caches would change the content under test, and can outlive an edit made within the same second.
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let flooded = || {
        [&stdout, &stderr].iter().any(|file| file.metadata().is_ok_and(|metadata| metadata.len() > MAX_OUTPUT_BYTES))
    };
    let started = Instant::now();
    let ending =
        supervise(&mut command, Leftovers::Kept, |elapsed| elapsed.as_secs() >= timeout_s.into() || flooded())?;
    let seconds = started.elapsed().as_secs_f64();
    let skipped = matches!(ending, Ending::Exited(status) if status.code() == Some(SKIP_STATUS));
    let failure = match ending {
        Ending::Interrupted => bail!("interrupted"),
        Ending::Exited(status) => (!status.success() && !skipped).then(|| format!("failed ({status})")),
        Ending::Stopped if flooded() => {
            Some(format!("printed more than {} MiB and was stopped", MAX_OUTPUT_BYTES >> 20))
        }
        Ending::Stopped => Some(format!("timed out after {timeout_s} s and was stopped")),
    };
    Ok(Finished { skipped, failure, seconds, stdout: read_back(stdout)?, stderr: read_back(stderr)? })
}

fn read_back(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(crate::text::decode(&bytes))
}
