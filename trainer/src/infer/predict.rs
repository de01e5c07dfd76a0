//! Predicting on image files, and writing the results to a folder.

use super::coco_ids::CocoIds;
use super::formats::Labels;
use crate::data::read_dataset;
use crate::error::catching;
use crate::files::Draft;
use crate::files::{self, resolved};
use crate::infer::{Format, Model};
use crate::text::counted;
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{LabelFormat, check_folder_is_free, images_passed_over};
use plumbline_vision::geometry::Detection;
use plumbline_vision::image::{self, Image};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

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
    /// Also write each image with its detections drawn, under `pictures/`.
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
}

/// What [`Model::predict_files`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Predicted {
    /// The number of images that have results.
    pub images: usize,
    /// The number of detections in them.
    pub detections: usize,
    /// The file or folder that holds the results.
    pub results: PathBuf,
    /// The folder of the pictures, if they were asked for.
    pub pictures: Option<PathBuf>,
    /// Notes and warnings, and an error if some images could not be read.
    pub findings: Vec<Finding>,
}

impl Model {
    /// Predicts on image files and on the images in folders. An image that cannot be read is reported to
    /// `on_unreadable`, and the others are still done. Earlier results are replaced only by complete new ones.
    pub fn predict_files(
        &mut self,
        sources: &[PathBuf],
        out: &Path,
        options: &PredictOptions,
        on_unreadable: impl Fn(&Finding) + Sync,
    ) -> Result<Predicted> {
        let (header, images) = (&self.checkpoint.header, image::list(sources)?);
        let (schema, preprocessing, mut findings) =
            (header.schema.clone(), header.preprocessing, images_passed_over(sources));
        refuse_writing_among(&images, sources, out)?;
        let mut dataset = None;
        if let Some(data) = &options.data {
            files::refuse_writing_into(dataset.insert(read_dataset(data, Some(self.task().kind()))?.0), data, out)?;
        }
        let ids =
            (options.format == Format::Coco).then(|| CocoIds::new(&images, &schema, dataset.as_ref())).transpose()?;
        options.refuse_replacing_labels(out)?;
        let kind = self.task().kind();
        let longest_side = images.iter().filter_map(|path| image::size(path).ok()).flatten().max().unwrap_or(0);
        let tiling = self.tiling_for(longest_side, &mut findings)?;
        let (detector, batching) = self.detector(self.selection_for_predicting(options.min_score), tiling)?;

        let draft = Draft::new(out)?;
        let mut writer = match options.dataset {
            Some(format) => Box::new(Labels::new(&draft.folder, format, kind, &schema)),
            None => options.format.writer(&draft.folder, &schema, &images, ids)?,
        };
        if options.pictures {
            files::create_folder(&draft.folder.join(PICTURES))?;
        }
        let (mut done, mut detections, mut names) = (0, 0, HashSet::new());
        let record = |index: usize, image: Arc<Image>, found: Vec<Detection>| {
            let (path, mut image) = (&images[index], Arc::unwrap_or_clone(image));
            (done, detections) = (done + 1, detections + found.len());
            writer.add(path, [image.width, image.height], &found)?;
            if options.pictures {
                plumbline_vision::draw::detections(&mut image, &found, &schema.classes, schema.limbs());
                image.write(&draft.folder.join(PICTURES).join(picture_name(path, &mut names)))?;
            }
            Ok(())
        };
        let load = |index: usize| Ok(preprocessing.read(&images[index]).map(Arc::new).inspect_err(&on_unreadable).ok());
        catching(|| detector.detect_each(images.len(), batching, load, |image| image, record))
            .map_err(|error| error.at_batch(batching.batch))?;
        let results = writer
            .finish(&mut findings)?
            .strip_prefix(&draft.folder)
            .expect("the writer was given this folder")
            .to_owned();

        let mut out = out.to_owned();
        if done < images.len() {
            let mut message =
                format!("{} of {} images could not be read, and have no results", images.len() - done, images.len());
            if draft.files()?.iter().any(|file| out.join(file).exists()) {
                out.push(INCOMPLETE);
                message += &format!(". The earlier results are kept, and the new ones are in {}", out.display());
            }
            findings.push(Finding::error(Code::ImagesSkipped, message, "see the findings above"));
        }
        draft.publish(&out)?;

        findings.extend(detector.take_capture_failure());
        if detections == 0 && done > 0 && options.min_score > 0.0 {
            let message = format!("nothing scored {} or more", options.min_score);
            findings.push(Finding::note(Code::NoDetections, message, "lower --conf"));
        }
        if detector.times_capped > 0 {
            let capped = counted(detector.times_capped, if tiling.is_some() { "tile" } else { "image" });
            let message = format!("{capped} reached the cap of {} detections", detector.selection.max_detections);
            findings.push(Finding::warning(Code::DetectionCap, message, "raise --max-detections, or leave it out"));
        }
        let (results, pictures) =
            (out.join(results).components().collect(), options.pictures.then(|| out.join(PICTURES)));
        Ok(Predicted { images: done, detections, results, pictures, findings })
    }
}

/// `NAME.jpg`, numbered if an earlier image had that name.
fn picture_name(image: &Path, taken: &mut HashSet<String>) -> String {
    let stem = image.file_stem().unwrap_or_default().to_string_lossy();
    let mut names = (1..).map(|count| if count == 1 { format!("{stem}.jpg") } else { format!("{stem}-{count}.jpg") });
    names.find(|name| taken.insert(name.clone())).expect("there are more numbers than images")
}

/// Results among the sources would change a data set, and be read as images the next time.
fn refuse_writing_among(images: &[PathBuf], sources: &[PathBuf], out: &Path) -> Result<()> {
    let out = resolved(out);
    let inside_a_source = sources.iter().any(|source| out.starts_with(resolved(source)));
    let folders: HashSet<_> = images.iter().filter_map(|image| image.parent()).collect();
    if inside_a_source || folders.into_iter().any(|folder| resolved(folder) == out.join(PICTURES)) {
        return Err(Finding::error(
            Code::OutInData,
            "the results would lie among the images",
            "choose an --out elsewhere",
        )
        .in_file(out)
        .into());
    }
    Ok(())
}
