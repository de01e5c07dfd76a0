use super::inference::{Device, device};
use super::{print, python, table, tell, tell_finding};
use crate::{CompareOptions, Comparison, DetectOptions, Result, counted};
use std::path::PathBuf;

/// Score several runs on the same images, and show how they differ from the first
#[derive(clap::Args)]
pub struct Arguments {
    /// The runs' folders, or their checkpoints
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The data set's folder or file. Repeat it to score several together [default: the first run's]
    #[arg(long, value_name = "DIR_OR_FILE")]
    data: Vec<PathBuf>,
    /// train, val or test [default: val, else test, else all images]
    #[arg(long)]
    split: Option<String>,
    /// auto, cpu or cuda:N
    #[arg(long, default_value = "auto", value_parser = device)]
    device: Device,
    /// The page to write
    #[arg(long, value_name = "FILE.html", default_value = "comparison.html")]
    out: PathBuf,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { runs, data, split, device: Device(device), out, json } = arguments;
    let options = CompareOptions { data, split, detect: DetectOptions { device, ..DetectOptions::default() } };
    let comparison = Comparison::of(&runs, &options, tell_finding)?;
    if json {
        print(format!("{:#}", serde_json::json!(comparison)));
    } else {
        let rows = comparison.rows.iter().filter(|row| row.class.is_none());
        let rows = rows.map(|row| [row.metric.clone()].into_iter().chain((0..runs.len()).map(|run| row.describe(run))));
        let images = counted(comparison.images, "image");
        print(format!("{images} from {}; differences have 95% intervals, and * if those exclude 0", comparison.split));
        print(table(["metric"].into_iter().chain(comparison.runs.iter().map(String::as_str)), rows));
    }
    comparison.write_report(&out)?;
    tell(format!("report: {}", out.display()));
    python::send_result(&comparison);
    Ok(())
}
