//! Encoding a video. The frames go to ffmpeg in IVF, the simplest container that gives each frame its own time.

use super::Frame;
use super::ffmpeg::{self, Process};
use crate::{Code, files};
use plumbline_findings::Finding;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

/// The usual frame rates divide it, and every MP4 encoder accepts it.
const TICKS_PER_SECOND: u32 = 60_000;
/// Players expect 4:2:0 colour, which needs even sides.
const TO_PLAYABLE: &str = "pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709,format=yuv420p";

/// Writes an MP4 file without sound, in which each frame keeps its time. The codec is H.264 if ffmpeg has it.
pub struct VideoWriter {
    path: PathBuf,
    ffmpeg: Process,
    size: [u32; 2],
    last_tick: Option<u64>,
}

impl VideoWriter {
    /// For frames of this width and height. The folder must exist.
    pub fn create(path: &Path, size: [u32; 2]) -> Result<Self, Finding> {
        let [Ok(width), Ok(height)] = size.map(u16::try_from) else {
            return Err(files::unwritable(path, "a side of a video has at most 65,535 pixels"));
        };
        let mut command = ffmpeg::command();
        command.args(["-f", "ivf", "-c:v", "rawvideo", "-i", "pipe:0", "-vf", TO_PLAYABLE, "-colorspace", "bt709"]);
        command.args(ffmpeg::keep_every_frame()?).args(["-enc_time_base", &format!("1:{TICKS_PER_SECOND}")]);
        // `-q:v` is for an ffmpeg without H.264, whose MPEG-4 encoder has a very low quality by default.
        command.args(["-q:v", "3", "-f", "mp4", "-y"]).arg(ffmpeg::file_argument(path));
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        let mut writer = Self { path: path.to_owned(), ffmpeg: Process::start(command)?, size, last_tick: None };
        writer.send(&[
            // The signature, version 0, the header's length, and the tag of 24-bit RGB.
            b"DKIF\0\0\x20\0RGB\x18",
            &width.to_le_bytes(),
            &height.to_le_bytes(),
            &TICKS_PER_SECOND.to_le_bytes(),
            &1u32.to_le_bytes(),
            // The number of frames is not known yet.
            &[0; 8],
        ])?;
        Ok(writer)
    }

    /// Adds the next frame.
    pub fn write(&mut self, Frame { time, image, .. }: &Frame) -> Result<(), Finding> {
        let [width, height] = self.size;
        if [image.width, image.height] != self.size || image.rgb.len() != 3 * width as usize * height as usize {
            let message = format!("a frame does not have the video's {width} × {height} RGB pixels");
            return Err(Finding::error(Code::ImageUnwritable, message, "give frames of one size").in_file(&self.path));
        }
        // Times must rise, and in a damaged video they may not.
        let earliest = self.last_tick.map_or(0, |last| last + 1);
        let tick = ((time * f64::from(TICKS_PER_SECOND)).round() as u64).max(earliest);
        self.last_tick = Some(tick);
        self.send(&[&(image.rgb.len() as u32).to_le_bytes(), &tick.to_le_bytes(), &image.rgb])
    }

    /// Completes the file. Without this call it cannot be played.
    pub fn finish(mut self) -> Result<(), Finding> {
        self.ffmpeg.wait().map_or(Ok(()), |cause| Err(files::unwritable(&self.path, cause)))
    }

    fn send(&mut self, parts: &[&[u8]]) -> Result<(), Finding> {
        let sent = match &mut self.ffmpeg.child.stdin {
            Some(input) => parts.iter().try_for_each(|part| input.write_all(part)),
            None => Err(io::ErrorKind::BrokenPipe.into()),
        };
        // The pipe breaks when ffmpeg fails, and its log says why.
        sent.map_err(|broken| files::unwritable(&self.path, self.ffmpeg.wait().unwrap_or_else(|| broken.to_string())))
    }
}
