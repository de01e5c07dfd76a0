use super::inference::Inference;
use super::{print, table, tell};
use crate::{Result, ValidateOptions, counted};
use plumbline_vision::metrics::{ClassScores, Counts};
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
    for (protocol, scores) in validation.scores() {
        let best = scores.best_threshold.as_ref();
        let row = |name: &str, objects: usize, [ap50, ap50_95]: [f64; 2], counts: Option<Counts>| {
            let figures =
                [Some(ap50), Some(ap50_95), counts.and_then(Counts::precision), counts.and_then(Counts::recall)];
            let cells = figures.map(|figure| figure.map_or("-".to_owned(), |value| format!("{value:.4}")));
            [name.to_owned(), objects.to_string()].into_iter().chain(cells)
        };
        let objects = scores.classes.iter().map(|class| class.objects).sum();
        let all = row("all", objects, [scores.map50, scores.map50_95], best.map(|best| best.total));
        let rows = scores.classes.iter().map(|&ClassScores { class, objects, ap50, ap50_95 }| {
            row(&validation.classes()[class], objects, [ap50, ap50_95], best.map(|best| best.classes[class]))
        });
        print(format!("{} from {}: {protocol}", counted(validation.images(), "image"), validation.split()));
        print(table(["class", "objects", "mAP50", "mAP50-95", "precision", "recall"], rows.chain([all])));
        if let Some(best) = best {
            print(format!(
                "precision and recall are as with predict --conf {}, which has the best F1 here",
                best.score
            ));
        }
    }
    Ok(())
}
