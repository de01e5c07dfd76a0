//! Verdicts on disk, a small file each. They hold for one build of the program, one device model and one driver.

use super::{Check, Outcome, Verdict};
use crate::files;
use crate::runtime::Hardware;
use sha2::{Digest, Sha256};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::{env, fs};

pub struct Cache {
    /// `None` if the user has no cache folder, or the build cannot be identified. Every run then checks again.
    folder: Option<PathBuf>,
    /// All that a verdict depends on besides the check itself.
    setting: String,
}

impl Cache {
    pub fn of(hardware: &Hardware) -> Self {
        let device = match &hardware.gpu {
            Some(gpu) => format!("{} {:?} {}", gpu.name, gpu.capability, gpu.driver),
            None => processor(),
        };
        let build = build();
        let folder = plumbline_accel::cache_folder().filter(|_| build.is_some()).map(|folder| folder.join("checks"));
        Self { folder, setting: format!("{build:?} {device} {}", hardware.precision) }
    }

    fn file(&self, check: Check) -> Option<PathBuf> {
        let key = Sha256::digest(format!("{} {check:?}", self.setting));
        Some(self.folder.as_ref()?.join(format!("{}.json", hex::encode(key))))
    }

    /// A damaged file counts as a missing one.
    pub fn read(&self, check: Check) -> Option<Verdict> {
        let verdict: Verdict = serde_json::from_slice(&fs::read(self.file(check)?).ok()?).ok()?;
        (verdict.check == check).then_some(verdict)
    }

    /// A failure to write is ignored: the next run then checks again.
    pub fn write(&self, verdict: &Verdict) {
        let Some((folder, file)) = self.folder.as_ref().zip(self.file(verdict.check)) else { return };
        if !matches!(verdict.outcome, Outcome::NotRun(_)) {
            let json = serde_json::to_vec(verdict).expect("a verdict is plain data");
            let _ = files::create_folder(folder).and_then(|()| files::write_atomically(&file, &json));
        }
    }
}

/// The program's size and date stand for its contents, which would take too long to hash on every start.
fn build() -> Option<String> {
    let program = env::current_exe().and_then(fs::metadata).ok()?;
    Some(format!("{} {} {:?}", env!("CARGO_PKG_VERSION"), program.len(), program.modified().ok()?))
}

/// The first core's model and instruction sets. Several machines may share one home folder.
fn processor() -> String {
    let Ok(file) = fs::File::open("/proc/cpuinfo") else { return String::new() };
    let first_core = BufReader::new(file).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    first_core.filter(|line| ["model name", "flags", "Features"].iter().any(|key| line.starts_with(key))).collect()
}
