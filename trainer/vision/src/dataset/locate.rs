//! Finding what a path means when it was written on another computer or for another working folder.

use super::split_name;
use std::path::{Path, PathBuf};

pub(super) struct Located {
    pub path: PathBuf,
    /// Whether it is somewhere other than the text says.
    pub moved: bool,
}

/// Looks for `written` under each of `bases`, and then for the same path without more and more of its start.
pub(super) fn locate(written: &str, bases: &[&Path]) -> Option<Located> {
    let exact = [written.to_owned(), written.replace('\\', "/")];
    match exact.iter().find_map(|written| under(written, bases)) {
        Some(path) => Some(Located { path, moved: false }),
        None => by_tail(written, bases).map(|path| Located { path, moved: true }),
    }
}

/// The folder that names the split is never dropped. Otherwise a missing `valid/images` would be read as `images`.
pub(super) fn by_tail(written: &str, bases: &[&Path]) -> Option<PathBuf> {
    /// More folders than a data set has. It limits the work for one path.
    const LONGEST_TAIL: usize = 16;
    let parts: Vec<&str> = written.split(['/', '\\']).filter(|part| !matches!(*part, "" | "." | "..")).collect();
    let shortest = parts.iter().rposition(|part| split_name(part).is_some()).unwrap_or(parts.len().checked_sub(1)?);
    (parts.len().saturating_sub(LONGEST_TAIL)..=shortest).find_map(|start| under(&parts[start..].join("/"), bases))
}

fn under(written: &str, bases: &[&Path]) -> Option<PathBuf> {
    // Collecting the components drops each inner `.`, so that one file has one spelling.
    bases.iter().map(|base| base.join(written).components().collect::<PathBuf>()).find(|path| path.exists())
}
