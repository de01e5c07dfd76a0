//! The codes of the trainer's findings. Those about data sets and images are the vision crate's.

use strum::{IntoStaticStr, VariantArray};

/// The stable name of a kind of finding. `docs/trainer/findings.md` explains each, and a test keeps the two in step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the manual explains each code")]
pub enum Code {
    CannotResume,
    Capture,
    Check,
    Checkpoint,
    Classes,
    DataChanged,
    DetectionCap,
    Diverged,
    GpuCheck,
    ImagesSkipped,
    Internal,
    Interrupted,
    Io,
    Kernels,
    Launch,
    Libtorch,
    MachineChanged,
    NameClash,
    NoBf16,
    NoCuda,
    NoData,
    NoDetections,
    NoRun,
    NoSheet,
    NoSplit,
    NoTrainingData,
    NothingToScore,
    Objective,
    OutInData,
    OutName,
    OutOfMemory,
    Patience,
    Preset,
    RankAbsent,
    RankLost,
    RanksDiffer,
    RunBusy,
    RunExists,
    SettingFile,
    SettingUnknown,
    SettingValue,
    ShortRun,
    Signals,
    Skipped,
    ValidationSplit,
    Weights,
}
