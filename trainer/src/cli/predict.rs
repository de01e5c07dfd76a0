use super::inference::Inference;
use super::{label_format, print, tell};
use crate::{Code, Error, Format, LabelFormat, Model, PredictOptions, Result, counted};
use plumbline_findings::Finding;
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
    /// The lowest score that is kept, or `best` for the one that had the best F1 in the run's validation
    #[arg(long, default_value = "0.25", value_parser = threshold)]
    conf: Threshold,
    /// Also write each image and video with its detections drawn, under pictures/
    #[arg(long)]
    pictures: bool,
    /// With --format coco: the data set whose image and category ids the results should have
    #[arg(long, value_name = "DIR_OR_FILE")]
    data: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub enum Threshold {
    Score(f64),
    Best,
}

impl Threshold {
    pub fn score(self, model: &Model) -> Result<f64> {
        let message = "a checkpoint has a best threshold only if its run had validation images, and none for --nms";
        let help = "run `val` with the same flags, and give the number that it prints";
        match self {
            Self::Score(score) => Ok(score),
            Self::Best => {
                Ok(model.usable_threshold().ok_or_else(|| Finding::error(Code::NoThreshold, message, help))?)
            }
        }
    }
}

pub fn threshold(text: &str) -> std::result::Result<Threshold, &'static str> {
    if text.eq_ignore_ascii_case("best") {
        return Ok(Threshold::Best);
    }
    let score = text.parse().ok().filter(|score| (0.0..=1.0).contains(score));
    score.map(Threshold::Score).ok_or("use a number from 0 to 1, or best")
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { inference, sources, out, format, dataset, conf, pictures, data } = arguments;
    let mut model = inference.load()?;
    let min_score = conf.score(&model)?;
    predict(&mut model, &sources, &out, &PredictOptions { format, dataset, min_score, pictures, data })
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
