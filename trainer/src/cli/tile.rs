use super::{print, setting, tell};
use crate::data::read_dataset;
use crate::task::TaskName;
use crate::{Result, files};
use indicatif::ProgressBar;
use plumbline_vision::tiling::{self, Tiling, Written};
use std::path::PathBuf;

/// Cut a data set of large images into one of tiles
#[derive(clap::Args)]
pub struct Arguments {
    /// The data set's folder or file
    #[arg(long, value_name = "DIR_OR_FILE")]
    data: PathBuf,
    /// A new folder for the tiles and their labels
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The side of a tile
    #[arg(long, alias = "size", value_name = "PIXELS", default_value_t = 1024)]
    tile: u32,
    /// What neighbouring tiles share; at least the size of an object [default: half a tile]
    #[arg(long, value_name = "PIXELS")]
    overlap: Option<u32>,
    /// detect, obb, segment or pose [default: what the labels are]
    #[arg(long, value_parser = setting::<TaskName>)]
    task: Option<TaskName>,
}

pub fn tiling(side: u32, overlap: Option<u32>) -> Result<Tiling> {
    Ok(Tiling::new(side, overlap.unwrap_or(side / 2))?)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tiling = tiling(arguments.tile, arguments.overlap)?;
    let (dataset, findings) = read_dataset(&arguments.data, arguments.task)?;
    findings.iter().for_each(tell);
    files::refuse_writing_into(&dataset, &arguments.data, &arguments.out)?;
    let bar = ProgressBar::new(dataset.splits.iter().map(|split| split.items.len() as u64).sum());
    let written = tiling::write(&dataset, tiling, &arguments.out, |_| bar.inc(1));
    bar.finish_and_clear();
    let Written { images, tiles, empty, objects, difficult, .. } = written?;
    let out = arguments.out.display();
    print(format!(
        "{out}: {tiles} tiles ({empty} empty) of {images} images, with {objects} objects ({difficult} difficult)"
    ));
    Ok(())
}
