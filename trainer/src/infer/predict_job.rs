//! Passing images and video frames through a model, to the writers of results and pictures.

use super::formats::{Source, Writer};
use super::pictures::Pictures;
use crate::error::catching;
use crate::infer::{Inputs, Model, Selection};
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_vision::geometry::Detection;
use plumbline_vision::image::Image;
use plumbline_vision::tiling::Tiling;
use plumbline_vision::video::{Frame, Frames};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// One call of [`Model::predict_files`] in progress.
pub struct Job<'a> {
    pub writer: Box<dyn Writer + 'a>,
    pub pictures: Option<Pictures>,
    pub selection: Selection,
    pub on_unreadable: &'a (dyn Fn(&Finding) + Sync),
    pub findings: Vec<Finding>,
    pub counts: Counts,
}

impl Job<'_> {
    pub fn predict_images(&mut self, model: &mut Model, paths: &[PathBuf], tiling: Option<Tiling>) -> Result<()> {
        let (detector, batching) = model.detector(self.selection, tiling)?;
        let (preprocessing, on_unreadable) = (detector.preprocessing, self.on_unreadable);
        let load = |index: usize| Ok(preprocessing.read(&paths[index]).map(Arc::new).inspect_err(on_unreadable).ok());
        let record = |index: usize, image: Arc<Image>, found: Vec<Detection>| {
            self.counts.images += 1;
            self.counts.detections += found.len();
            self.writer.add(Source { file: &paths[index], frame: None }, [image.width, image.height], &found)?;
            match &mut self.pictures {
                Some(pictures) => pictures.write_image(&paths[index], Arc::unwrap_or_clone(image), &found),
                None => Ok(()),
            }
        };
        catching(|| detector.detect_each(paths.len(), batching, load, |image| image, record))
            .map_err(|error| error.at_batch(batching.batch))?;
        self.counts.add_capped(detector.times_capped, tiling);
        Ok(())
    }

    pub fn predict_video(&mut self, model: &mut Model, path: &Path) -> Result<()> {
        let (mut damage, mut output) = (None, None);
        let frames = Frames::open(path)?.map_while(|frame| frame.map_err(|error| damage = Some(error)).ok());
        let mut frames = frames.peekable();
        // ffmpeg gives every frame the size of the first.
        if let Some(size) = frames.peek().map(|first| [first.image.width, first.image.height]) {
            let mut findings = Vec::new();
            let tiling = model.tiling_for(size[0].max(size[1]), &mut findings)?;
            self.findings.extend(findings.into_iter().map(|finding| finding.in_file(path)));
            if let Some(pictures) = &mut self.pictures {
                output = Some(pictures.start_video(path, size)?);
            }
            let (detector, batching) = model.detector(self.selection, tiling)?;
            let record = |mut frame: Frame, found: Vec<Detection>| {
                self.counts.frames += 1;
                self.counts.detections += found.len();
                self.writer.add(Source { file: path, frame: Some((frame.index, frame.time)) }, size, &found)?;
                if let (Some(pictures), Some(output)) = (&self.pictures, &mut output) {
                    pictures.annotator.draw(&mut frame.image, &found);
                    output.write(&frame)?;
                }
                Ok(())
            };
            catching(|| detector.detect_frames(frames, batching, record))
                .map_err(|error| error.at_batch(batching.batch))?;
            self.counts.add_capped(detector.times_capped, tiling);
        }
        if let Some(damage) = &damage {
            (self.on_unreadable)(damage);
            self.counts.damaged_videos += 1;
        }
        Ok(output.map_or(Ok(()), |output| output.finish())?)
    }
}

#[derive(Default)]
pub struct Counts {
    pub images: usize,
    pub frames: usize,
    pub detections: usize,
    damaged_videos: usize,
    /// Those with as many detections as the cap allows.
    capped_images: usize,
    capped_tiles: usize,
}

impl Counts {
    fn add_capped(&mut self, count: usize, tiling: Option<Tiling>) {
        match tiling {
            Some(_) => self.capped_tiles += count,
            None => self.capped_images += count,
        }
    }

    pub fn what_is_missing(&self, inputs: &Inputs) -> Option<String> {
        let (images, videos, mut parts) = (inputs.images.len(), inputs.videos.len(), Vec::new());
        if self.images < images {
            parts.push(format!("{} of {images} images could not be read, and have no results", images - self.images));
        }
        if self.damaged_videos > 0 {
            parts.push(format!("{} of {videos} videos could not be read in full", self.damaged_videos));
        }
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    pub fn advice(&self, selection: Selection) -> Vec<Finding> {
        let (min_score, mut findings) = (selection.min_score, Vec::new());
        if self.detections == 0 && self.images + self.frames > 0 && min_score > 0.0 {
            findings.push(Finding::note(
                Code::NoDetections,
                format!("nothing scored {min_score} or more"),
                "lower --conf",
            ));
        }
        findings.extend(selection.cap_warning(self.capped_images, "image"));
        findings.extend(selection.cap_warning(self.capped_tiles, "tile"));
        findings
    }
}
