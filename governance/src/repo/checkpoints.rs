//! A cache of judged history, for each build of the rules. It is safe to delete.

use super::history::Judged;
use git2::Oid;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Checkpoints at the tips that were judged most recently. Those along the way are all kept.
const KEPT_TIPS: usize = 16;

pub struct Checkpoints {
    folder: PathBuf,
    files: HashMap<Oid, PathBuf>,
}

impl Checkpoints {
    pub fn open(private: &Path) -> Self {
        let folder = private.join(concat!("history-", env!("PLUMB_SOURCE_DIGEST")));
        let paths = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let files = paths.filter_map(|path| Some((path.file_stem()?.to_str()?.parse().ok()?, path))).collect();
        Self { folder, files }
    }

    pub fn load(&self, commit: Oid) -> Option<Judged> {
        serde_json::from_slice(&fs::read(self.files.get(&commit)?).ok()?).ok()
    }

    /// Failure is ignored: a file that is missing or cut short reads as no checkpoint.
    pub fn save(&self, commit: Oid, judged: &Judged, is_tip: bool) {
        let path = self.folder.join(format!("{commit}.{}", if is_tip { "tip" } else { "step" }));
        let _ = fs::create_dir_all(&self.folder).and_then(|()| fs::write(path, crate::text::json(judged)));
        if is_tip {
            let mut tips: Vec<_> =
                self.files.values().filter(|path| path.extension().is_some_and(|e| e == "tip")).collect();
            tips.sort_by_cached_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok());
            tips.iter().rev().skip(KEPT_TIPS).for_each(|path| _ = fs::remove_file(path));
        }
    }
}
