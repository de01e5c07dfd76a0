//! Failures as findings, including those that tch raises as panics.

use crate::Code;
use plumbline_findings::Finding;
use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

/// The trainer's result type.
pub type Result<T> = std::result::Result<T, Error>;

/// Why the work stopped: one finding or more, each with what to do about it.
#[derive(Debug)]
pub struct Error {
    findings: Vec<Finding>,
    leader_lost: bool,
}

impl Error {
    /// Everything that was found. At least one finding is an error.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Whether one of the findings has this code.
    pub fn has(&self, code: Code) -> bool {
        self.findings.iter().any(|finding| finding.code == <&str>::from(code))
    }

    /// Whether this is a job of several ranks whose rank 0 is gone, so that rank 0 cannot report the failure.
    pub fn is_leader_lost(&self) -> bool {
        self.leader_lost
    }

    pub(crate) fn with_leader_lost(self, leader_lost: bool) -> Self {
        Self { leader_lost, ..self }
    }

    /// An error, after the warnings that may explain it.
    pub(crate) fn with_warnings(error: Finding, mut findings: Vec<Finding>) -> Self {
        findings.push(error);
        Self { findings, leader_lost: false }
    }

    /// With a note after its findings, if there is one.
    pub(crate) fn with_note(mut self, note: Option<Finding>) -> Self {
        self.findings.extend(note);
        self
    }

    /// Fails if any of `findings` is an error, and returns them otherwise.
    pub fn check(findings: Vec<Finding>) -> Result<Vec<Finding>> {
        if findings.iter().any(Finding::is_error) { Err(Self { findings, leader_lost: false }) } else { Ok(findings) }
    }

    /// A file operation that failed. `action` completes the words "cannot …".
    pub fn io(action: &str, path: &Path, cause: impl fmt::Display) -> Self {
        Finding::error(
            Code::Io,
            format!("cannot {action}: {cause}"),
            "check the path, its permissions and the free space",
        )
        .in_file(path)
        .into()
    }

    /// A failure inside libtorch.
    fn libtorch(message: &str) -> Self {
        let cause = cause_in(message);
        let exhausted = ["out of memory", "can't allocate memory", "ALLOC_FAILED", "bad_alloc"];
        if exhausted.iter().any(|sign| cause.contains(sign)) {
            return Finding::error(Code::OutOfMemory, cause, "").into();
        }
        let help = "run `plumb-train doctor`; if it finds nothing, this is a bug in the trainer or in your objective";
        Finding::error(Code::Internal, cause, help).into()
    }

    /// Raises this error as a panic, the way tch operators fail. [`catching`] turns it back into this error.
    pub(crate) fn unwind(self) -> ! {
        panic::resume_unwind(Box::new(self))
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.has(Code::OutOfMemory)
    }

    /// Whether the message already says which ranks are concerned.
    pub(crate) fn is_about_ranks(&self) -> bool {
        [Code::RankAbsent, Code::RankLost, Code::RanksDiffer].into_iter().any(|code| self.has(code))
    }

    pub(crate) fn out_of_memory(message: String, batch_to_try: usize) -> Self {
        let help = match batch_to_try {
            0 => "even one image does not fit: try a smaller --size or --scale".to_owned(),
            batch => format!("try --batch {batch}; in a fit, --trainer.accumulate keeps the images per update"),
        };
        Finding::error(Code::OutOfMemory, message, help).into()
    }

    /// Names the batch size to try, if libtorch ran out of memory at `batch`.
    pub(crate) fn at_batch(self, batch: usize) -> Self {
        match &self.findings[..] {
            [only] if self.is_out_of_memory() && only.help.is_empty() => {
                Self::out_of_memory(only.message.clone(), batch / 2)
            }
            _ => self,
        }
    }
}

/// The cause in a message of libtorch, as one line: without the C++ stack, general advice, or the source of a kernel.
fn cause_in(message: &str) -> String {
    const STACK: [&str; 2] = ["Exception raised from", "frame #"];
    const ADVICE: [&str; 4] =
        ["Search for `cuda", "CUDA kernel errors might", "For debugging consider", "Compile with `TORCH"];
    const MOST_LINES: usize = 4;
    // tch unwraps a `TchError::Torch`, so its panics hold the message in debug form.
    let message = match message.split_once("Torch(\"") {
        Some((_, quoted)) => quoted.trim_end_matches("\")").replace("\\n", "\n").replace("\\\"", "\""),
        None => message.to_owned(),
    };
    let starts_with = |line: &str, starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let lines = message.lines().map(str::trim).take_while(|line| !starts_with(line, &STACK));
    let mut lines: Vec<_> = lines.filter(|line| !line.is_empty() && !starts_with(line, &ADVICE)).collect();
    // When a kernel does not compile, libtorch gives its whole source first, and the compiler's errors after it.
    if lines.len() > MOST_LINES && lines.iter().any(|line| line.contains("error:")) {
        lines.retain(|line| line.contains("error:"));
    }
    lines.truncate(MOST_LINES);
    lines.join(" ")
}

impl From<Finding> for Error {
    fn from(finding: Finding) -> Self {
        Self { findings: vec![finding], leader_lost: false }
    }
}

impl From<plumbline_accel::Error> for Error {
    fn from(error: plumbline_accel::Error) -> Self {
        Self::libtorch(&error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.findings.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Error {}

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and turns a panic into an error. tch operators panic on any libtorch error, such as lack of memory.
pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.unwrap_or_else(|payload| {
        let payload = match payload.downcast::<Error>() {
            Ok(error) => return Err(*error),
            Err(payload) => payload,
        };
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(Error::libtorch(text.unwrap_or("a panic without a message")))
    })
}

/// Keeps the panics that [`catching`] reports as errors off the terminal, unless a backtrace was asked for.
pub fn silence_caught_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !CATCHING.get() || std::env::var_os("PLUMB_BACKTRACE").is_some() {
            report(panic);
        }
    }));
}

#[cfg(test)]
mod tests {
    use super::{catching, cause_in};
    use tch::{Tensor, kind::FLOAT_CPU};

    #[test]
    fn running_out_of_memory_names_a_batch_size_and_hides_the_stack() {
        let error = catching(|| Ok(Tensor::empty([1 << 56], FLOAT_CPU))).unwrap_err().at_batch(16).to_string();
        assert!(error.starts_with("error[out-of-memory]") && error.contains("try --batch 8"), "{error}");
        assert_eq!(error.lines().count(), 2, "{error}");
    }

    #[test]
    fn the_cause_is_found_wherever_libtorch_puts_it() {
        let source = "#ifdef __HIPCC__\n  #define ERROR_UNSUPPORTED_CAST ;\n".repeat(50);
        let failure = "nvrtc: error: failed to open libnvrtc-builtins.so.13.0.";
        let crash = "CUDA error: an illegal memory access was encountered";
        for (message, cause) in [
            (format!("\n{source}\n{failure}\n  Make sure that it is installed."), failure),
            (
                format!("{crash}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1\n\nException raised from f"),
                crash,
            ),
            ("NCCL failed\nLast error:\nno \"eth0\"\nframe #0: f".to_owned(), "NCCL failed Last error: no \"eth0\""),
        ] {
            assert_eq!(cause_in(&message), cause);
            assert_eq!(cause_in(&format!("called `Result::unwrap()` on an `Err` value: Torch({message:?})")), cause);
        }
    }

    #[test]
    fn any_other_libtorch_failure_is_one_line() {
        let error = catching(|| Ok(Tensor::zeros([2], FLOAT_CPU) + Tensor::zeros([3], FLOAT_CPU))).unwrap_err();
        let message = &error.findings()[0].message;
        assert!(message.starts_with("The size of tensor a (2)") && !message.contains("frame"), "{message}");
    }
}
