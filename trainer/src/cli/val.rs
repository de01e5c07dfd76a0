use super::inference::Inference;
use super::{print, table, tell};
use crate::{Result, ValidateOptions, counted};
use std::path::PathBuf;

/// Score a checkpoint on labelled images
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inference: Inference,
    /// The data set's folder or file. Repeat it to score several together
    #[arg(long, value_name = "DIR_OR_FILE", required = true)]
    data: Vec<PathBuf>,
    /// train, val or test [default: val, else test, else all images]
    #[arg(long)]
    split: Option<String>,
    /// Also score the images that the checkpoint was trained on
    #[arg(long)]
    include_trained: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Also write a page with curves, a confusion matrix and the best and worst images
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut model = arguments.inference.load()?;
    let options = ValidateOptions { split: arguments.split.clone(), include_trained: arguments.include_trained };
    let validation = model.validate_with(&arguments.data, &options, |finding| tell(finding))?;
    if let Some(file) = &arguments.report {
        validation.write_report(file)?;
    }
    if arguments.json {
        print(format!("{:#}", validation.to_json()));
        return Ok(());
    }
    let row = |name: &str, objects: usize, ap50: f64, ap50_95: f64| {
        [name.to_owned(), objects.to_string(), format!("{ap50:.4}"), format!("{ap50_95:.4}")]
    };
    for (protocol, scores) in validation.scores() {
        let all = row("all", scores.classes.iter().map(|class| class.objects).sum(), scores.map50, scores.map50_95);
        let names = validation.classes();
        let rows =
            scores.classes.iter().map(|class| row(&names[class.class], class.objects, class.ap50, class.ap50_95));
        print(format!("{} from {}: {protocol}", counted(validation.images(), "image"), validation.split()));
        print(table(["class", "objects", "mAP50", "mAP50-95"], rows.chain([all])));
    }
    Ok(())
}
