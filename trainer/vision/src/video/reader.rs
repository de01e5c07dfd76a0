//! Decoding a video. ffmpeg sends the pixels through one pipe, and each frame's time through another.

use super::Frame;
use super::ffmpeg::{self, Process};
use crate::image::Image;
use crate::{Code, files};
use plumbline_findings::Finding;
use std::fs;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Stdio};

/// ffmpeg recognises a format by the content. Playlists are left out, because they make it open other files.
const CONTAINERS: &str = "mov,matroska,avi,asf,flv,gif,h264,hevc,m4v,mpeg,mpegts,mpegvideo,mxf,ogg";
/// Prints each frame's time in microseconds on descriptor 0, the only standard one that is free. The filter prints
/// only frames that have metadata, so each gets a key first.
const PRINT_TIMES: &str =
    r"settb=AVTB,metadata=mode=add:key=plumbline:value=1,metadata=mode=print:key=plumbline:direct=1:file='pipe\:0'";

/// The frames of a video, decoded as they are asked for. Memory does not grow with the video's length.
///
/// A damaged file gives all the frames that can be decoded, and then one error.
pub struct Frames {
    path: PathBuf,
    /// `None` after the end.
    ffmpeg: Option<Process>,
    pixels: BufReader<ChildStdout>,
    times: BufReader<PipeReader>,
    frames_read: usize,
    last_time: f64,
}

impl Frames {
    /// Starts to decode the file's first video stream.
    pub fn open(path: &Path) -> Result<Self, Finding> {
        fs::metadata(path).map_err(|error| files::unreadable(path, &error))?;
        let (times, times_sink) = io::pipe().map_err(ffmpeg::not_started)?;
        let mut command = ffmpeg::command();
        command.args(["-protocol_whitelist", "file", "-format_whitelist", CONTAINERS]);
        command.arg("-i").arg(ffmpeg::file_argument(path));
        // The capital V leaves out cover pictures.
        command.args(["-map", "0:V:0", "-vf", PRINT_TIMES]).args(ffmpeg::keep_every_frame()?);
        command.args(["-pix_fmt", "rgb24", "-c:v", "ppm", "-threads", "1", "-f", "image2pipe", "pipe:1"]);
        command.stdin(times_sink).stdout(Stdio::piped());
        let mut ffmpeg = Process::start(command)?;
        let pixels = BufReader::new(ffmpeg.child.stdout.take().expect("the output is piped"));
        let (path, times) = (path.to_owned(), BufReader::new(times));
        Ok(Self { path, ffmpeg: Some(ffmpeg), pixels, times, frames_read: 0, last_time: 0.0 })
    }

    /// A PPM image is the lines `P6`, `WIDTH HEIGHT` and `255`, and then the pixels.
    fn read_image(&mut self) -> Option<Image> {
        let header: Vec<_> = self.pixels.by_ref().lines().take(3).collect::<Result<_, _>>().ok()?;
        let (width, height) = header.get(1)?.split_once(' ')?;
        let (width, height): (u32, u32) = (width.parse().ok()?, height.parse().ok()?);
        let mut rgb = vec![0; 3 * width as usize * height as usize];
        self.pixels.read_exact(&mut rgb).ok()?;
        Some(Image { width, height, rgb })
    }

    /// The line is `frame:N pts:MICROSECONDS pts_time:SECONDS`, whose seconds may have only six digits.
    fn read_time(&mut self) -> Option<f64> {
        let line = self.times.by_ref().lines().map_while(Result::ok).find(|line| line.starts_with("frame:"))?;
        let microseconds: i64 = line.split_whitespace().find_map(|field| field.strip_prefix("pts:"))?.parse().ok()?;
        Some(microseconds as f64 / 1e6)
    }

    fn unreadable(&self, cause: &str) -> Finding {
        let (message, help) = match self.frames_read {
            0 => (
                format!("cannot decode the video: {cause}"),
                "check that the file is whole, and that a player shows it",
            ),
            count => (
                format!("the video is damaged: {cause}. Frames read: {count}, up to {:.2} s", self.last_time),
                "copy the file again; some frames may be missing or wrong",
            ),
        };
        Finding::error(Code::VideoUnreadable, message, help).in_file(&self.path)
    }
}

impl Iterator for Frames {
    type Item = Result<Frame, Finding>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut ffmpeg = self.ffmpeg.take()?;
        let Some(image) = self.read_image() else {
            // ffmpeg cannot end while it has something left to write.
            let _ = io::copy(&mut self.pixels, &mut io::sink());
            let cause = ffmpeg.wait().or_else(|| (self.frames_read == 0).then(|| "it has no frames".to_owned()))?;
            return Some(Err(self.unreadable(&cause)));
        };
        let Some(time) = self.read_time() else { return Some(Err(self.unreadable("a frame has no time"))) };
        let frame = Frame { index: self.frames_read, time, image };
        (self.ffmpeg, self.frames_read, self.last_time) = (Some(ffmpeg), self.frames_read + 1, time);
        Some(Ok(frame))
    }
}
