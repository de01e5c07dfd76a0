use super::inference::{Inference, Loaded};
use super::{print, table, tell};
use crate::checkpoint::Checkpoint;
use crate::data::{Sources, Splits, fingerprint, read_dataset};
use crate::error::catching;
use crate::evaluate::{caveats, evaluate};
use crate::fit::metrics_of;
use crate::predict::Selection;
use crate::report::Report;
use crate::task::{Measure, Subject, TaskName};
use crate::{Result, counted, files};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Item};
use serde_json::json;
use std::path::{Path, PathBuf};

/// Score a checkpoint on labelled images
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inference: Inference,
    /// The data set's folder or file
    #[arg(long, value_name = "DIR_OR_FILE")]
    data: PathBuf,
    /// train, val or test [default: the one that a fit validates on; of new data without splits, all]
    #[arg(long)]
    split: Option<String>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Also write a page with curves, a confusion matrix and the best and worst images
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let inference = &arguments.inference;
    let Loaded { checkpoint, mut detector, pace } =
        inference.load(Selection::for_scoring(inference.nms).least_score)?;
    let (dataset, mut findings) = read_dataset(&arguments.data, checkpoint.config.model.task)?;
    let subject = &checkpoint.header.subject;
    if checkpoint.config.model.task == Some(TaskName::Pose) {
        match_points(subject, &dataset)?;
    }
    let (mut items, split) = match &arguments.split {
        Some(name) => named_split(&dataset, name).map_err(|finding| finding.in_file(&arguments.data))?,
        // Other data than the run's own, with no split to choose: none of it was trained on.
        None if dataset.splits.len() == 1 && !is_the_runs_own(&checkpoint, &dataset, &arguments.data) => {
            (dataset.splits[0].items.clone(), dataset.splits[0].name.clone())
        }
        None => {
            // The run's own limit on training images decides which of them it held out.
            let settings = crate::config::DataSettings { val_limit: None, ..checkpoint.config.data.clone() };
            let splits = Splits::choose(&dataset, &settings, &mut findings);
            (splits.validation, splits.validation_name)
        }
    };
    let classes = match_classes(&subject.classes, &dataset.classes, &mut items, &mut findings)?;
    findings.iter().chain(&caveats(&detector, &items).filter(|_| pace.tiling.is_none())).for_each(tell);

    let (images, sources) = (items.len(), Sources::uncached(items));
    let evaluation = catching(|| evaluate(&mut detector, &sources, classes.len(), pace));
    let evaluation = evaluation.map_err(|error| error.at_batch(inference.batch))?;
    if let Some(file) = &arguments.report {
        let report = Report {
            title: &inference.weights.display().to_string(),
            evaluation: &evaluation,
            split: &split,
            sources: &sources,
            subject: &Subject { classes: classes.clone(), ..subject.clone() },
            config: &checkpoint.config,
            epochs: checkpoint.header.progress.as_ref().map_or(&[], |progress| &progress.epochs),
        };
        report.write(files::ready_for(file, "html")?)?;
    }
    let measures = evaluation.measures;
    let merged = if pace.tiling.is_some() { ", tiles merged to whole images" } else { "" };
    let protocol = |measure: &Measure| {
        format!("{}, {} NMS{merged}", measure.protocol, if inference.nms { "with" } else { "without" })
    };
    if arguments.json {
        let mut report = json!({"format": 1, "split": split, "images": images, "metrics": metrics_of(&measures)});
        for measure @ Measure { prefix, scores, .. } in &measures {
            let per_class = scores.classes.iter().map(|class| {
                json!({"name": classes[class.class], "objects": class.objects, "ap50": class.ap50, "ap50_95": class.ap50_95})
            });
            report[format!("{prefix}protocol")] = protocol(measure).into();
            report[format!("{prefix}map50")] = scores.map50.into();
            report[format!("{prefix}map50_95")] = scores.map50_95.into();
            report[format!("{prefix}classes")] = per_class.collect();
        }
        print(format!("{report:#}"));
        return Ok(());
    }
    let row = |name: &str, objects: usize, loose: f64, strict: f64| {
        [name.to_owned(), objects.to_string(), format!("{loose:.4}"), format!("{strict:.4}")]
    };
    for measure @ Measure { scores, .. } in &measures {
        let all = row("all", scores.classes.iter().map(|class| class.objects).sum(), scores.map50, scores.map50_95);
        let rows =
            scores.classes.iter().map(|class| row(&classes[class.class], class.objects, class.ap50, class.ap50_95));
        print(format!("{} from {split}: {}", counted(images, "image"), protocol(measure)));
        print(table(["class", "objects", "mAP50", "mAP50-95"], rows.chain([all])));
    }
    Ok(())
}

/// By its place, or if it has moved, by its contents.
fn is_the_runs_own(checkpoint: &Checkpoint, dataset: &Dataset, path: &Path) -> bool {
    let Splits { train, validation, .. } = Splits::choose(dataset, &checkpoint.config.data, &mut Vec::new());
    checkpoint.config.data.path == files::resolved(path)
        || checkpoint
            .header
            .data_sha256()
            .is_some_and(|digest| digest == fingerprint(&Subject::of(dataset), train.iter().chain(&validation)))
}

fn match_points(trained: &Subject, dataset: &Dataset) -> std::result::Result<(), Finding> {
    let [ours, theirs] =
        [&trained.skeleton, &dataset.skeleton].map(|skeleton| skeleton.as_ref().map_or(0, |all| all.names.len()));
    let message = format!("the checkpoint predicts {ours} keypoints, and these labels have {theirs}");
    if ours == theirs { Ok(()) } else { Err(Finding::error("classes", message, "use data of the same skeleton")) }
}

fn named_split(dataset: &Dataset, name: &str) -> std::result::Result<(Vec<Item>, String), Finding> {
    dataset.split(&name.to_lowercase()).map(|split| (split.items.clone(), split.name.clone())).ok_or_else(|| {
        let names: Vec<_> = dataset.splits.iter().map(|split| split.name.as_str()).collect();
        Finding::error(
            "no-split",
            format!("there is no labelled split `{name}`"),
            format!("use one of {}", names.join(", ")),
        )
    })
}

/// Renumbers the labels by class name, since two exports of one data set may order the classes differently.
/// Returns the checkpoint's classes, followed by those that only the data has.
fn match_classes(
    trained: &[String],
    labelled: &[String],
    items: &mut [Item],
    findings: &mut Vec<Finding>,
) -> Result<Vec<String>> {
    let mut classes = trained.to_vec();
    let mut id_of = |name: &String| {
        classes.iter().position(|known| known == name).unwrap_or_else(|| {
            classes.push(name.clone());
            classes.len() - 1
        })
    };
    let ids: Vec<_> = labelled.iter().map(&mut id_of).collect();
    items.iter_mut().flat_map(|item| &mut item.objects).for_each(|object| object.class = ids[object.class]);
    let (unknown, help) =
        (classes[trained.len()..].join(", "), format!("the checkpoint's classes are: {}", trained.join(", ")));
    if ids.iter().all(|&id| id >= trained.len()) {
        return Err(
            Finding::error("classes", format!("the checkpoint knows none of these classes: {unknown}"), help).into()
        );
    }
    if !unknown.is_empty() {
        findings.push(Finding::warning(
            "classes",
            format!("objects of these classes count as missed: {unknown}"),
            help,
        ));
    }
    Ok(classes)
}
