//! Reading and writing videos, frame by frame, through the machine's `ffmpeg` program.

mod ffmpeg;
mod reader;
mod writer;

use crate::files;
use crate::image::Image;
use plumbline_findings::Finding;
use std::path::{Path, PathBuf};

pub use ffmpeg::require_ffmpeg;
pub use reader::Frames;
pub use writer::VideoWriter;

const EXTENSIONS: [&str; 23] = [
    "3gp", "264", "265", "asf", "avi", "flv", "gif", "h264", "h265", "hevc", "m2ts", "m4v", "mkv", "mov", "mp4",
    "mpeg", "mpg", "mts", "mxf", "ogv", "ts", "webm", "wmv",
];

/// One picture of a video.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// Its place among the frames that were decoded, counted from 0.
    pub index: usize,
    /// When a player shows it, in seconds from the start of the file.
    pub time: f64,
    /// Its pixels, turned as the video's rotation metadata says.
    pub image: Image,
}

/// Whether the file's extension is that of a video.
pub fn is_video(path: &Path) -> bool {
    files::has_extension(path, &EXTENSIONS)
}

/// The videos under a folder, in path order.
pub fn under(folder: &Path) -> Result<Vec<PathBuf>, Finding> {
    Ok(files::walk(folder)?.into_iter().filter(|file| is_video(file)).collect())
}
