//! Predicting on image and video files, and writing the results to a folder.

use super::coco_ids::CocoIds;
use super::formats::Labels;
use super::pictures::Pictures;
use super::predict_job::{Counts, Job};
use crate::data::read_dataset;
use crate::files::{self, Draft};
use crate::infer::{Format, Inputs, Model};
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{LabelFormat, check_folder_is_free};
use plumbline_vision::{image, video};
use std::path::{Path, PathBuf};

const PICTURES: &str = "pictures";
/// Results that lack some images go in this folder if they would replace earlier ones.
const INCOMPLETE: &str = "incomplete";

/// What [`Model::predict_files`] keeps and writes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PredictOptions {
    /// The results' format.
    pub format: Format,
    /// Instead of results, write a data set in this format: copies of the images, with the detections as their
    /// labels. It cannot be combined with `pictures` or another `format`.
    pub dataset: Option<LabelFormat>,
    /// The lowest score that is kept.
    pub min_score: f64,
    /// Also write each image and video with its detections drawn, under `pictures/`.
    pub pictures: bool,
    /// For COCO results: the data set whose image and category ids they should have.
    pub data: Option<PathBuf>,
}

impl Default for PredictOptions {
    fn default() -> Self {
        Self { format: Format::Json, dataset: None, min_score: 0.25, pictures: false, data: None }
    }
}

impl PredictOptions {
    fn refuse_replacing_labels(&self, out: &Path) -> Result<()> {
        if self.dataset.is_none() {
            return self.format.refuse_replacing_labels(out);
        } else if self.pictures || self.format != Format::Json {
            let message = "a data set cannot be written together with pictures or other results";
            return Err(Finding::error(Code::SettingValue, message, "predict twice, to two folders").into());
        }
        Ok(check_folder_is_free(out)?)
    }

    fn check_for_video(&self, video: &Path) -> Result<()> {
        if self.dataset.is_some() || self.data.is_some() {
            let message = "--dataset and --data work with image files, and this is a video";
            let help =
                "save frames as images first, such as one a second with `ffmpeg -i VIDEO -vf fps=1 frame_%06d.png`";
            return Err(Finding::error(Code::SettingValue, message, help).in_file(video).into());
        }
        Ok(video::require_ffmpeg()?)
    }
}

/// What [`Model::predict_files`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Predicted {
    /// The number of images that have results.
    pub images: usize,
    /// The number of video frames that have results.
    pub frames: usize,
    /// The number of detections in the images and frames.
    pub detections: usize,
    /// The file or folder that holds the results.
    pub results: PathBuf,
    /// The folder of the pictures, if they were asked for.
    pub pictures: Option<PathBuf>,
    /// Notes and warnings, and an error if some files could not be read.
    pub findings: Vec<Finding>,
}

impl Model {
    /// Predicts on image files, on the images in folders, and on every frame of video files. A file that cannot be
    /// read is reported to `on_unreadable`, and the others are still done. Earlier results are replaced only by
    /// complete new ones.
    pub fn predict_files(
        &mut self,
        sources: &[PathBuf],
        out: &Path,
        options: &PredictOptions,
        on_unreadable: impl Fn(&Finding) + Sync,
    ) -> Result<Predicted> {
        let (inputs, schema) = (Inputs::list(sources)?, self.checkpoint.header.schema.clone());
        let kind = self.task().kind();
        inputs.refuse_writing_among(sources, out, &out.join(PICTURES))?;
        if let Some(video) = inputs.videos.first() {
            options.check_for_video(video)?;
        }
        let mut dataset = None;
        if let Some(data) = &options.data {
            files::refuse_writing_into(dataset.insert(read_dataset(data, Some(kind))?.0), data, out)?;
        }
        let is_coco = options.format == Format::Coco;
        let ids = is_coco.then(|| CocoIds::new(&inputs.images, &schema, dataset.as_ref())).transpose()?;
        options.refuse_replacing_labels(out)?;
        let mut findings = inputs.findings.clone();
        let longest_side = inputs.images.iter().filter_map(|path| image::size(path).ok()).flatten().max().unwrap_or(0);
        let tiling = self.tiling_for(longest_side, &mut findings)?;
        let selection = self.selection_for_predicting(options.min_score);
        // A device that cannot be used is reported before anything is written.
        self.detector(selection, tiling)?;

        let draft = Draft::new(out)?;
        let writer = match options.dataset {
            Some(format) => Box::new(Labels::new(&draft.folder, format, kind, &schema)),
            None => options.format.writer(&draft.folder, &schema, &inputs, ids)?,
        };
        let pictures =
            options.pictures.then(|| Pictures::new(draft.folder.join(PICTURES), self.annotator())).transpose()?;
        let mut job =
            Job { writer, pictures, selection, on_unreadable: &on_unreadable, findings, counts: Counts::default() };
        job.predict_images(self, &inputs.images, tiling)?;
        for video in &inputs.videos {
            job.predict_video(self, video)?;
        }
        let Job { writer, mut findings, counts, .. } = job;
        let results = writer.finish(&mut findings)?;
        let results = results.strip_prefix(&draft.folder).expect("the writer was given this folder").to_owned();

        let mut out = out.to_owned();
        if let Some(mut message) = counts.what_is_missing(&inputs) {
            if draft.files()?.iter().any(|file| out.join(file).exists()) {
                out.push(INCOMPLETE);
                message += &format!(". The earlier results are kept, and the new ones are in {}", out.display());
            }
            findings.push(Finding::error(Code::ImagesSkipped, message, "see the findings above"));
        }
        draft.publish(&out)?;

        findings.extend(self.take_findings());
        findings.extend(counts.advice(selection));
        Ok(Predicted {
            images: counts.images,
            frames: counts.frames,
            detections: counts.detections,
            results: out.join(results).components().collect(),
            pictures: options.pictures.then(|| out.join(PICTURES)),
            findings,
        })
    }
}
