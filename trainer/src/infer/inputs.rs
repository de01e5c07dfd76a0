//! The images and videos that `predict` works on.

use crate::files::resolved;
use crate::text::counted;
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::images_passed_over;
use plumbline_vision::{image, video};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The files that a list of sources stands for.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inputs {
    /// The images that were named, and those in the folders, in path order.
    pub images: Vec<PathBuf>,
    /// The videos that were named, in path order. Folders are not searched for videos.
    pub videos: Vec<PathBuf>,
    /// Warnings about files in the folders that were passed over.
    pub findings: Vec<Finding>,
}

impl Inputs {
    /// Lists each file once. It fails if a source is absent, or is a folder without images.
    pub fn list(sources: &[PathBuf]) -> Result<Self> {
        let mut findings = images_passed_over(sources);
        for folder in sources.iter().filter(|source| source.is_dir()) {
            let videos = video::under(folder)?;
            if let Some(first) = videos.first() {
                let message =
                    format!("{} passed over, since a folder gives only its images", counted(videos.len(), "video"));
                let help = format!("name each video as a source, such as {}", first.display());
                findings.push(Finding::warning(Code::VideosSkipped, message, help).in_file(folder));
            }
        }
        let files = match image::list(sources) {
            Ok(files) => files,
            // The warnings may explain why a folder has no images.
            Err(error) => return Err(crate::Error::with_warnings(error, findings)),
        };
        let (videos, images) = files.into_iter().partition(|file| video::is_video(file));
        Ok(Self { images, videos, findings })
    }

    /// Results among the sources would change a data set, and be read as images the next time. `pictures` is the
    /// folder whose files may be replaced.
    pub(super) fn refuse_writing_among(&self, sources: &[PathBuf], out: &Path, pictures: &Path) -> Result<()> {
        let (out, pictures) = (resolved(out), resolved(pictures));
        let inside_a_source = sources.iter().any(|source| out.starts_with(resolved(source)));
        let folders: HashSet<_> = self.images.iter().chain(&self.videos).filter_map(|file| file.parent()).collect();
        let is_pictures = |folder: &Path| resolved(&Path::new(".").join(folder)) == pictures;
        if inside_a_source || folders.into_iter().any(is_pictures) {
            let (message, help) = ("the results would lie among the images", "choose an --out elsewhere");
            return Err(Finding::error(Code::OutInData, message, help).in_file(out).into());
        }
        Ok(())
    }
}
