//! Images and videos with their detections drawn.

use crate::data::LabelSchema;
use crate::infer::Model;
use crate::{Result, files};
use plumbline_vision::geometry::Detection;
use plumbline_vision::image::Image;
use plumbline_vision::video::VideoWriter;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Draws a model's detections with its class names and its skeleton. It holds no weights.
#[derive(Clone)]
pub struct Annotator(LabelSchema);

impl Annotator {
    /// Draws outlines, masks, keypoints and captions, as `plumb-train predict --pictures` does.
    pub fn draw(&self, image: &mut Image, found: &[Detection]) {
        plumbline_vision::draw::detections(image, found, &self.0.classes, self.0.limbs());
    }
}

impl Model {
    /// What draws this model's detections.
    pub fn annotator(&self) -> Annotator {
        Annotator(self.checkpoint.header.schema.clone())
    }
}

/// The folder that `--pictures` fills.
pub(super) struct Pictures {
    pub annotator: Annotator,
    folder: PathBuf,
    names_taken: HashSet<String>,
}

impl Pictures {
    pub fn new(folder: PathBuf, annotator: Annotator) -> Result<Self> {
        files::create_folder(&folder)?;
        Ok(Self { annotator, folder, names_taken: HashSet::new() })
    }

    pub fn write_image(&mut self, source: &Path, mut image: Image, found: &[Detection]) -> Result<()> {
        self.annotator.draw(&mut image, found);
        Ok(image.write(&self.path_for(source, "jpg"))?)
    }

    pub fn start_video(&mut self, source: &Path, size: [u32; 2]) -> Result<VideoWriter> {
        Ok(VideoWriter::create(&self.path_for(source, "mp4"), size)?)
    }

    /// The source's name with this extension, and with a number if an earlier source had that name.
    fn path_for(&mut self, source: &Path, extension: &str) -> PathBuf {
        let stem = source.file_stem().unwrap_or_default().to_string_lossy();
        let (mut name, mut count) = (format!("{stem}.{extension}"), 1);
        while !self.names_taken.insert(name.clone()) {
            count += 1;
            name = format!("{stem}-{count}.{extension}");
        }
        self.folder.join(name)
    }
}
