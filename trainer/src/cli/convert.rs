use super::{label_format, print, task, tell};
use crate::{Converted, LabelFormat, Result, TaskName, convert, counted};
use std::path::PathBuf;

/// Copy a data set, with its labels in another format
#[derive(clap::Args)]
pub struct Arguments {
    /// The data set's folder or file
    #[arg(long, value_name = "DIR_OR_FILE")]
    data: PathBuf,
    /// The format to write
    #[arg(long, alias = "to", value_parser = label_format(), ignore_case = true)]
    format: LabelFormat,
    /// A new or empty folder for the images and their labels
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// detect, obb, segment or pose [default: what the labels are]
    #[arg(long, value_parser = task)]
    task: Option<TaskName>,
}

pub fn run(Arguments { data, format, out, task }: &Arguments) -> Result<()> {
    let Converted { images, objects, findings } = convert(data, *task, *format, out)?;
    findings.iter().for_each(tell);
    print(format!("{} in {}: {}", counted(objects, "object"), counted(images, "image"), out.display()));
    Ok(())
}
