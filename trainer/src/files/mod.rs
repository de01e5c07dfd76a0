//! Paths, and writing files so that a kill leaves the old contents or the new.

mod draft;

pub use draft::Draft;

use crate::{Code, Error, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::Dataset;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|cause| Error::io("create the folder", folder, cause))
}

/// Keeps other processes of ours out of a folder for as long as the result lives.
pub fn lock(folder: &Path, busy: impl FnOnce() -> Finding) -> Result<File> {
    let lock = File::open(folder).map_err(|cause| Error::io("open the folder", folder, cause))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Err(busy().in_file(folder).into()),
        // Any other failure means that the file system has no locks. The work then goes on without one.
        _ => Ok(lock),
    }
}

/// Creates the folder of an output file. The extension is required so that a typing error cannot overwrite other files.
pub fn ready_for<'a>(path: &'a Path, extension: &str) -> Result<&'a Path> {
    if !path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension)) {
        let help = format!("name a file that ends in .{extension}");
        return Err(Finding::error(Code::OutName, format!("this is no name for a .{extension} file"), help)
            .in_file(path)
            .into());
    }
    path.parent().map_or(Ok(()), create_folder).map(|()| path)
}

/// Fails if `out` lies inside the data set: the trainer never writes there.
pub fn refuse_writing_into(dataset: &Dataset, data_path: &Path, out: &Path) -> Result<()> {
    let out = resolved(out);
    let mut folders = dataset.folders.iter().map(PathBuf::as_path).chain([data_path]).map(resolved);
    let Some(folder) = folders.find(|folder| out.starts_with(folder)) else { return Ok(()) };
    let message = format!("the output would lie inside the data set, in {}", folder.display());
    Err(Finding::error(Code::OutInData, message, "choose an --out elsewhere").in_file(out).into())
}

pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    plumbline_findings::files::write_atomically(path, bytes).map_err(|cause| Error::io("write the file", path, cause))
}

/// Absolute and free of links, for a path that need not exist yet.
pub fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let through = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().find_map(through).map_or(path.clone(), |found| found.components().collect())
}

/// A path without its folders, for files that are shared: the folders may name a person, a customer or a machine.
pub fn last_name(path: &Path) -> PathBuf {
    path.file_name().unwrap_or_default().into()
}

/// A path as one word of a shell command that we suggest.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).unwrap_or(text.clone()).into_owned()
}

/// A folder that is removed when it is dropped.
pub fn scratch() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|cause| Error::io("make a temporary folder", &std::env::temp_dir(), cause))
}

/// The name of the folder that holds a data set.
pub fn dataset_name(data: &Path) -> String {
    let data = resolved(data);
    let folder = if data.is_file() { data.parent() } else { Some(&*data) };
    folder.and_then(Path::file_name).map_or("run".into(), |name| name.to_string_lossy().into_owned())
}

/// `runs/NAME`, or the first of `runs/NAME-2`, `runs/NAME-3`, … that does not exist.
pub fn unused_folder(name: &str) -> PathBuf {
    let candidates =
        (1..).map(|count| Path::new("runs").join(if count == 1 { name.to_owned() } else { format!("{name}-{count}") }));
    { candidates }.find(|folder| !folder.exists()).expect("there are more numbers than folders")
}
