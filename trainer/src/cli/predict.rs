use super::inference::{Inference, Loaded};
use super::{print, tell};
use crate::data::read_dataset;
use crate::error::catching;
use crate::files::{self, resolved};
use crate::predict::{Format, ImageIds};
use crate::{Result, counted};
use plumbline_findings::Finding;
use plumbline_vision::geometry::Detection;
use plumbline_vision::image::{self, Image};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Detect objects in images
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub inference: Inference,
    /// Image files, and folders to search for them
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<PathBuf>,
    /// The folder for the results
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// The results' format
    #[arg(long, value_enum, default_value = "json", ignore_case = true)]
    pub format: Format,
    /// The lowest score that is kept
    #[arg(long, default_value_t = 0.25, value_parser = score)]
    pub conf: f64,
    /// Also write each image with its detections drawn, under pictures/
    #[arg(long)]
    pub pictures: bool,
    /// With --format coco: the data set whose image ids the results should have
    #[arg(long, value_name = "DIR_OR_FILE")]
    pub data: Option<PathBuf>,
}

fn score(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|score| (0.0..=1.0).contains(score)).ok_or("use a number from 0 to 1")
}

/// An unreadable image is reported, the others are still done, and the command then fails.
pub fn run(arguments: &Arguments) -> Result<()> {
    let Loaded { checkpoint, mut detector, pace } = arguments.inference.load(arguments.conf)?;
    let images = image::list(&arguments.sources)?;
    refuse_writing_among(&images, &arguments.sources, &arguments.out)?;
    let subject = &checkpoint.header.subject;
    let mut ids = ImageIds::new();
    if let Some(data) = &arguments.data {
        let (dataset, _) = read_dataset(data, checkpoint.config.model.task)?;
        files::refuse_writing_into(&dataset, data, &arguments.out)?;
        let items = dataset.splits.into_iter().flat_map(|split| split.items);
        ids = items.filter_map(|item| Some((item.image.file_name()?.to_owned(), item.id?))).collect();
    }
    let pictures = arguments.out.join("pictures");
    let mut writer = arguments.format.writer(&arguments.out, subject, &images, ids)?;
    if arguments.pictures {
        files::create_folder(&pictures)?;
    }

    let (mut done, mut detections, mut capped, mut names) = (0, 0, 0, HashSet::new());
    let record = |index: usize, image: Arc<Image>, found: Vec<Detection>| {
        let (path, mut image) = (&images[index], Arc::unwrap_or_clone(image));
        (done, detections) = (done + 1, detections + found.len());
        capped += usize::from(pace.tiling.is_none() && found.len() == arguments.inference.max_detections);
        writer.add(path, [image.width, image.height], &found)?;
        if arguments.pictures {
            plumbline_vision::draw::detections(&mut image, &found, &subject.classes, subject.limbs());
            image.write(&pictures.join(picture_name(path, &mut names)))?;
        }
        Ok(())
    };
    let load = |index: usize| Ok(Image::read(&images[index]).map(Arc::new).map_err(tell).ok());
    catching(|| detector.detect_each(images.len(), pace, load, |image| image, record))
        .map_err(|error| error.at_batch(pace.batch))?;
    let place = writer.finish()?;

    print(format!("{} in {}: {}", counted(detections, "detection"), counted(done, "image"), place.display()));
    if arguments.pictures {
        print(format!("pictures: {}", pictures.display()));
    }
    if detections == 0 && done > 0 && arguments.conf > 0.0 {
        tell(Finding::note("no-detections", format!("nothing scored {} or more", arguments.conf), "lower --conf"));
    }
    if capped > 0 {
        let message = format!(
            "{} reached the cap of {} detections",
            counted(capped, "image"),
            arguments.inference.max_detections
        );
        tell(Finding::warning("detection-cap", message, "raise --conf or --max-detections"));
    }
    if done < images.len() {
        let message =
            format!("{} of {} images could not be read, and have no results", images.len() - done, images.len());
        return Err(Finding::error("images-skipped", message, "see the findings above").into());
    }
    Ok(())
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
    if inside_a_source || folders.into_iter().any(|folder| resolved(folder) == out.join("pictures")) {
        return Err(Finding::error(
            "out-in-data",
            "the results would lie among the images",
            "choose an --out elsewhere",
        )
        .in_file(out)
        .into());
    }
    Ok(())
}
