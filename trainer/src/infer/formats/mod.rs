//! Detections as files. `docs/trainer/predict.md` shows the formats.

mod json;
mod labels;
mod text;

use super::coco_ids::CocoIds;
use crate::data::LabelSchema;
use crate::infer::Inputs;
use crate::{Code, Error, Result, files};
use plumbline_findings::Finding;
use plumbline_vision::geometry::Detection;
use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

pub(super) use labels::Labels;

/// A file format for predictions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// predictions.json
    Json,
    /// results.json, as COCO's scorer reads it
    Coco,
    /// Task1_<class>.txt, as DOTA's scorers read them
    Dota,
    /// labels/<image>.txt, as YOLO labels with the score last
    Yolo,
}

/// An image file, or one frame of a video file.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub file: &'a Path,
    /// The frame's index, and its time in seconds.
    pub frame: Option<(usize, f64)>,
}

impl Source<'_> {
    /// The file's name without its extension, and for a frame its index, as in `clip_000012`.
    fn name(self) -> String {
        self.frame.map_or_else(|| stem(self.file), |(index, _)| format!("{}_{index:06}", stem(self.file)))
    }
}

/// Takes the detections image by image.
pub trait Writer {
    /// `size` is the image's width and height.
    fn add(&mut self, source: Source, size: [u32; 2], found: &[Detection]) -> Result<()>;

    /// Returns the file or folder that holds the results, and adds what it has to say to `findings`.
    fn finish(&self, findings: &mut Vec<Finding>) -> Result<&Path>;
}

impl Format {
    /// Files in `labels` may be a data set's own labels, or predictions that somebody has corrected since.
    pub(super) fn refuse_replacing_labels(self, folder: &Path) -> Result<()> {
        let labels = folder.join("labels");
        if self == Self::Yolo && labels.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            let message = "this folder holds files already, and labels are never replaced";
            return Err(Finding::error(Code::OutInData, message, "choose another --out").in_file(labels).into());
        }
        Ok(())
    }

    /// Writes nothing if it refuses.
    pub(super) fn writer<'a>(
        self,
        folder: &Path,
        schema: &'a LabelSchema,
        inputs: &Inputs,
        ids: Option<CocoIds>,
    ) -> Result<Box<dyn Writer + 'a>> {
        match self {
            Self::Json => {}
            // `CocoIds` has checked the images among themselves.
            Self::Coco => distinct_frames(inputs, stem)?,
            Self::Dota => distinct_inputs(inputs, |file| text::one_word(&stem(file)))?,
            Self::Yolo => distinct_inputs(inputs, stem)?,
        }
        Ok(match self {
            Self::Json => Box::new(json::Predictions::new(folder, &schema.classes)?),
            Self::Coco => Box::new(json::Coco::new(folder, ids.expect("COCO results come with their ids"))?),
            Self::Dota => Box::new(text::Dota::new(folder, &schema.classes)?),
            Self::Yolo => Box::new(text::Yolo::new(folder)?),
        })
    }
}

fn stem(image: &Path) -> String {
    image.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Each of `named` is a name in the output, and the class or image that it stands for. Fails if a name is used twice.
fn distinct(named: impl Iterator<Item = (String, String)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (name, original) in named {
        if let Some(first) = seen.insert(name.clone(), original.clone()) {
            let message = format!("`{first}` and `{original}` would both be `{name}` in this format");
            return Err(Finding::error(
                Code::NameClash,
                message,
                "use --format json, or predict the images folder by folder",
            )
            .into());
        }
    }
    Ok(())
}

fn distinct_inputs(inputs: &Inputs, name: fn(&Path) -> String) -> Result<()> {
    distinct(inputs.images.iter().map(|image| (name(image), image.display().to_string())))?;
    distinct_frames(inputs, name)
}

/// Fails if a video's frames could get the name of another video's frames, or of an image.
fn distinct_frames(inputs: &Inputs, name: fn(&Path) -> String) -> Result<()> {
    let mut series = HashMap::new();
    for image in &inputs.images {
        if let Some((start, index)) = name(image).rsplit_once('_')
            && index.len() >= 6
            && index.bytes().all(|byte| byte.is_ascii_digit())
        {
            series.entry(start.to_owned()).or_insert(image);
        }
    }
    let series = series.into_iter().chain(inputs.videos.iter().map(|video| (name(video), video)));
    distinct(series.map(|(start, file)| (format!("{start}_NNNNNN"), file.display().to_string())))
}

fn create(path: &Path, text: &str) -> Result<()> {
    path.parent().map_or(Ok(()), files::create_folder)?;
    std::fs::write(path, text).map_err(|cause| Error::io("write the file", path, cause))
}

/// Opens the file each time: there may be more classes than the process may hold files open.
fn append(path: &Path, text: &str) -> Result<()> {
    let append = || -> io::Result<()> { OpenOptions::new().append(true).open(path)?.write_all(text.as_bytes()) };
    append().map_err(|cause| Error::io("write the file", path, cause))
}
