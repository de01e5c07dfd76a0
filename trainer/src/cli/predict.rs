use super::inference::Inference;
use super::{label_format, print, tell};
use crate::{Error, Format, LabelFormat, Model, PredictOptions, Result, counted};
use std::path::{Path, PathBuf};

/// Detect objects in images and videos
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inference: Inference,
    /// Image files, folders to search for images, and video files
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The folder for the results
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The results' format
    #[arg(long, value_enum, default_value = "json", ignore_case = true)]
    format: Format,
    /// Write a data set to correct instead: copies of the images, with the detections as labels in this format
    #[arg(long, value_name = "FORMAT", value_parser = label_format(), ignore_case = true)]
    #[arg(conflicts_with_all = ["format", "pictures", "data"])]
    dataset: Option<LabelFormat>,
    /// The lowest score that is kept
    #[arg(long, default_value_t = 0.25, value_parser = score)]
    conf: f64,
    /// Also write each image and video with its detections drawn, under pictures/
    #[arg(long)]
    pictures: bool,
    /// With --format coco: the data set whose image and category ids the results should have
    #[arg(long, value_name = "DIR_OR_FILE")]
    data: Option<PathBuf>,
}

fn score(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|score| (0.0..=1.0).contains(score)).ok_or("use a number from 0 to 1")
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { inference, sources, out, format, dataset, conf, pictures, data } = arguments;
    predict(
        &mut inference.load()?,
        &sources,
        &out,
        &PredictOptions { format, dataset, min_score: conf, pictures, data },
    )
}

/// An unreadable file is reported, the others are still done, and the command then fails.
pub fn predict(model: &mut Model, sources: &[PathBuf], out: &Path, options: &PredictOptions) -> Result<()> {
    let done = model.predict_files(sources, out, options, |finding| tell(finding))?;
    let sources = match (done.images, done.frames) {
        (images, 0) => counted(images, "image"),
        (0, frames) => counted(frames, "frame"),
        (images, frames) => format!("{} and {}", counted(images, "image"), counted(frames, "frame")),
    };
    print(format!("{} in {sources}: {}", counted(done.detections, "detection"), done.results.display()));
    if let Some(pictures) = &done.pictures {
        print(format!("pictures: {}", pictures.display()));
    }
    Error::check(done.findings)?.iter().for_each(tell);
    Ok(())
}
