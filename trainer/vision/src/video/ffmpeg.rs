//! Running `ffmpeg` as a child process.

use crate::Code;
use plumbline_findings::Finding;
use regex::Regex;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, OnceLock};
use std::thread::{self, JoinHandle};

/// Fails if `ffmpeg` cannot be started.
pub fn require_ffmpeg() -> Result<(), Finding> {
    keep_every_frame().map(drop)
}

/// The output option with which ffmpeg neither drops nor repeats frames. ffmpeg 5.1 renamed it.
pub(super) fn keep_every_frame() -> Result<[&'static str; 2], Finding> {
    static NAME: OnceLock<&str> = OnceLock::new();
    if let Some(name) = NAME.get() {
        return Ok([name, "passthrough"]);
    }
    let help = Command::new("ffmpeg").args(["-hide_banner", "-h", "long"]).output().map_err(not_started)?;
    let name = if String::from_utf8_lossy(&help.stdout).contains("-fps_mode") { "-fps_mode" } else { "-vsync" };
    Ok([NAME.get_or_init(|| name), "passthrough"])
}

pub(super) fn not_started(cause: io::Error) -> Finding {
    let message = format!("videos need the program `ffmpeg`, and it cannot be started: {cause}");
    Finding::error(Code::NoFfmpeg, message, "install it, for example with `apt install ffmpeg`, and put it on the PATH")
}

/// With this prefix, ffmpeg takes no name for an option, a URL or a pipe.
pub(super) fn file_argument(path: &Path) -> OsString {
    OsString::from_iter(["file:".as_ref(), path.as_os_str()])
}

/// A command that logs only warnings and errors, each with its level.
pub(super) fn command() -> Command {
    let mut command = Command::new("ffmpeg");
    command.args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+warning"]);
    command.env("AV_LOG_FORCE_NOCOLOR", "1").env_remove("FFREPORT").stderr(Stdio::piped());
    command
}

/// A running ffmpeg. It is killed when it is dropped.
pub(super) struct Process {
    pub child: Child,
    /// A thread reads the log, since ffmpeg would wait for ever once that pipe is full.
    first_error: Option<JoinHandle<Option<String>>>,
}

impl Process {
    /// Takes the command, and so closes this process's copies of the pipes that it holds.
    pub fn start(mut command: Command) -> Result<Self, Finding> {
        let mut child = command.spawn().map_err(not_started)?;
        let log = child.stderr.take();
        Ok(Self { child, first_error: Some(thread::spawn(|| first_error(log?))) })
    }

    /// Waits for ffmpeg to end, and returns what went wrong, if anything. ffmpeg exits with 0 after it has skipped
    /// the damaged parts of a file, so its log counts too.
    pub fn wait(&mut self) -> Option<String> {
        let status = self.child.wait();
        let logged = self.first_error.take().and_then(|thread| thread.join().ok()?);
        logged.or(match status {
            Ok(status) if status.success() => None,
            Ok(status) => Some(format!("ffmpeg ended with {status}")),
            Err(cause) => Some(cause.to_string()),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // This fails only if it has ended already.
        let _ = self.child.kill();
        self.wait();
    }
}

/// Reads the log to its end. A corrupt packet or frame is an error to us, and only a warning to ffmpeg.
fn first_error(log: impl Read) -> Option<String> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"\[(?:error|fatal|panic)\] (.+)|\[warning\] .*(Packet corrupt|corrupt decoded frame)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    // Two frames may have one time, as in screen recordings. ffmpeg logs that as an error, and passes both on.
    const HARMLESS: &str = "non monotonically increasing dts to muxer";
    let mut first = None;
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if first.is_none()
            && !line.contains(HARMLESS)
            && let Some(found) = ERROR.captures(&line)
        {
            first = Some(found.extract::<1>().1[0].trim().trim_end_matches('.').to_owned());
        }
    }
    first
}
