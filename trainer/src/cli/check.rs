use super::inference::{Device, device};
use super::{print, table, task, tell};
use crate::diagnose::{DataCheck, check_data, check_data_with};
use crate::{Code, DetectOptions, Model, Result, TaskName};
use plumbline_findings::{Finding, Severity};
use plumbline_vision::dataset::{Counts, Survey};
use serde_json::json;
use std::path::{Path, PathBuf};

const MISTAKES_PRINTED: usize = 10;

/// List everything that is wrong with a data set, count what it holds, and draw some of it
#[derive(clap::Args)]
pub struct Arguments {
    /// The data set's folder or file
    #[arg(long, value_name = "DIR_OR_FILE")]
    data: PathBuf,
    /// detect, obb, segment or pose [default: what the labels are]
    #[arg(long, value_parser = task)]
    task: Option<TaskName>,
    /// A folder, or a .jpg or .png file, for the contact sheet and the page of mistakes [default: runs, and with --json none]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Also have this checkpoint rank the labels by how likely they are wrong
    #[arg(long, value_name = "CKPT", conflicts_with = "task")]
    weights: Option<PathBuf>,
    /// With --weights: auto, cpu or cuda:N
    #[arg(long, default_value = "auto", value_parser = device)]
    device: Device,
    /// With --weights: cut each image into squares of this side, as val and predict can
    #[arg(long, value_name = "PIXELS", requires = "weights")]
    tile: Option<u32>,
    /// Print JSON, with the findings, instead of tables
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let out = arguments.out.as_deref().or((!arguments.json).then_some(Path::new("runs")));
    let DataCheck { findings, survey, sheet, mistakes, mistakes_page } = match &arguments.weights {
        Some(weights) => {
            let options =
                DetectOptions { device: arguments.device.0, tile: arguments.tile, ..DetectOptions::default() };
            check_data_with(&mut Model::load_with(weights, options)?, &arguments.data, out)?
        }
        None => check_data(&arguments.data, arguments.task, out),
    };

    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    if arguments.json {
        let task = survey.as_ref().map(|survey| TaskName::of(survey.kind));
        let mut report = survey.map_or(json!({"images": 0, "objects": 0}), |survey| json!(survey));

        let sheet = sheet.map(|sheet| sheet.display().to_string());
        for (key, value) in [
            ("format", json!(1)),
            ("ok", json!(errors == 0)),
            ("task", json!(task)),
            ("sheet", json!(sheet)),
            ("findings", json!(findings)),
        ] {
            report[key] = value;
        }
        if let Some(mistakes) = &mistakes {
            report["mistakes_page"] = json!(mistakes_page.map(|page| page.display().to_string()));
            report["mistakes"] = mistakes.to_json().collect();
        }
        print(format!("{report:#}"));
    } else {
        findings.iter().for_each(tell);
        survey.iter().for_each(print_survey);
        if let Some(mistakes) = &mistakes {
            let header = ["suspicion", "mistake", "what differs", "where"];
            print(format!("\n{}\n", table(header, mistakes.rows().take(MISTAKES_PRINTED))));
        }
        mistakes_page.iter().for_each(|page| print(format!("likely mistakes: {}", page.display())));
        sheet.iter().for_each(|sheet| print(format!("contact sheet: {}", sheet.display())));
        print(format!("errors: {errors}, warnings: {warnings}"));
    }
    let refusal =
        Finding::error(Code::Check, "this data set cannot be trained on as it is", "correct each error that is listed");
    if errors == 0 { Ok(()) } else { Err(refusal.in_file(&arguments.data).into()) }
}

fn print_survey(survey: &Survey) {
    print(format!("task: {}\n", TaskName::of(survey.kind)));
    let row = |name: &str, numbers: &[usize]| {
        [name.to_owned()].into_iter().chain(numbers.iter().map(usize::to_string)).collect::<Vec<_>>()
    };
    let counts = |name, Counts { images, objects, backgrounds }| row(name, &[images, objects, backgrounds]);
    let splits = survey.splits.iter().map(|split| counts(&split.name, split.counts));
    print(table(["split", "images", "objects", "backgrounds"], splits.chain([counts("all", survey.total)])) + "\n");

    let header =
        ["class", "images", "objects"].into_iter().chain(survey.splits.iter().map(|split| split.name.as_str()));
    let classes = survey
        .classes
        .iter()
        .map(|class| row(&class.name, &[&[class.images, class.objects], &class.by_split[..]].concat()));
    print(table(header, classes) + "\n");

    if let Some(sizes) = survey.sizes {
        let row = |name: &str, values: [f64; 5]| {
            [name.to_owned()].into_iter().chain(values.map(|value| format!("{value:.0}")))
        };
        let rows = [row("pixels", sizes.pixels), row("at --size 640", sizes.shares.map(|share| 640.0 * share))];
        print(table(["object size", "least", "5%", "median", "95%", "greatest"], rows) + "\n");
    }
    let Survey { most_objects, crowds, difficult, identical, .. } = survey;
    print(format!("most objects in an image: {most_objects}; crowds: {crowds}; difficult: {difficult}"));
    print(format!("sets of identical images: {}", identical.len()));
}
