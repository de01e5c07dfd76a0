//! Listing folders the same way everywhere: in name order, without hidden files.

use crate::Code;
use plumbline_findings::Finding;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io, thread};

/// What a folder holds directly.
#[derive(Default)]
pub(crate) struct Listing {
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

/// Links are followed. A broken one counts as a file, so that whoever reads it reports it.
pub(crate) fn list(folder: &Path) -> Result<Listing, Finding> {
    let mut listing = Listing::default();
    for entry in fs::read_dir(folder).map_err(|error| unreadable(folder, &error))? {
        let entry = entry.map_err(|error| unreadable(folder, &error))?;
        let name = entry.file_name();
        // Archives made on macOS carry a `._x.jpg` for every `x.jpg`.
        if name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX" {
            continue;
        }
        let path = entry.path();
        let kind = match entry.file_type() {
            Ok(kind) if !kind.is_symlink() => Ok(kind),
            _ => fs::metadata(&path).map(|metadata| metadata.file_type()),
        };
        match kind {
            Ok(kind) if kind.is_dir() => listing.folders.push(path),
            Ok(kind) if !kind.is_file() => {}
            _ => listing.files.push(path),
        }
    }
    // Within one folder this is the order of paths, at a fraction of the cost.
    for paths in [&mut listing.files, &mut listing.folders] {
        paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    }
    Ok(listing)
}

/// Every file under a folder, in path order. A folder that links lead to twice is read once.
pub(crate) fn walk(folder: &Path) -> Result<Vec<PathBuf>, Finding> {
    let (mut files, mut pending, mut seen) = (Vec::new(), vec![folder.to_owned()], HashSet::new());
    while let Some(folder) = pending.pop() {
        if seen.insert(folder.canonicalize().map_err(|error| unreadable(&folder, &error))?) {
            let listing = list(&folder)?;
            files.extend(listing.files);
            pending.extend(listing.folders.into_iter().rev());
        }
    }
    files.sort();
    Ok(files)
}

/// Maps on at least four threads, even with one core, since reading from a network disk is mostly waiting.
pub(crate) fn in_parallel<T: Sync, U: Send>(inputs: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
        let threads = thread::available_parallelism().map_or(1, usize::from).clamp(4, 16);
        ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started")
    });
    POOL.install(|| inputs.par_iter().map(&work).collect())
}

/// The folder that holds `path`: `.` for a bare name.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The last component in lower case, for comparing with conventional names.
pub(crate) fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Finding {
    match error.kind() {
        io::ErrorKind::NotFound => Finding::error(Code::PathMissing, "no such file or folder", "check the path"),
        _ => Finding::error(
            Code::PathUnreadable,
            format!("cannot read it: {error}"),
            "check the path and its permissions",
        ),
    }
    .in_file(path)
}

pub(crate) fn unwritable(path: &Path, error: impl std::fmt::Display) -> Finding {
    let help = "check that the folder exists, may be written to, and has room";
    Finding::error(Code::PathUnwritable, format!("cannot write it: {error}"), help).in_file(path)
}
