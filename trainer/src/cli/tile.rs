use super::{print, task, tell};
use crate::{Result, TaskName, Tiler};
use indicatif::ProgressBar;
use plumbline_vision::tiling::Written;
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
    #[arg(long, value_parser = task)]
    task: Option<TaskName>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tiler = Tiler::new(&arguments.data, arguments.task.map(TaskName::kind), arguments.tile, arguments.overlap)?;
    tiler.findings().iter().for_each(tell);
    let bar = ProgressBar::new(tiler.images() as u64);
    let written = tiler.write(&arguments.out, || bar.inc(1));
    bar.finish_and_clear();
    let Written { images, tiles, empty, objects, difficult, .. } = written?;
    let out = arguments.out.display();
    print(format!(
        "{out}: {tiles} tiles ({empty} empty) of {images} images, with {objects} objects ({difficult} difficult)"
    ));
    Ok(())
}
