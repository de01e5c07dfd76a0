//! Everything that is wrong with a data set, and what it holds.

use crate::config::{Config, TaskName};
use crate::data::{Datasets, Splits, choose_depth};
use crate::infer::{Mistakes, Model, refuse_nothing_to_score};
use crate::{Code, Result, files};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{self, Dataset, Survey};
use std::path::{Path, PathBuf};

const SHEET_IMAGES: usize = 16;

/// What [`check_data`] found.
#[non_exhaustive]
pub struct DataCheck {
    /// The data set can be trained on if none of these is an error.
    pub findings: Vec<Finding>,
    /// The counts of what could be read.
    pub survey: Option<Survey>,
    /// The contact sheet's file, if one was written.
    pub sheet: Option<PathBuf>,
    /// The ranking of the labels, if a model was given and the data set could be read without an error.
    pub mistakes: Option<Mistakes>,
    /// The file of the page that shows them, if one was written.
    pub mistakes_page: Option<PathBuf>,
}

/// Reads a data set for `task`, and decodes its images. If `out` names a folder or an image file, a contact sheet is
/// written there.
pub fn check_data(data: &Path, task: Option<TaskName>, out: Option<&Path>) -> DataCheck {
    let (mut check, dataset) = read_and_check(data, task, out);
    if let Some(dataset) = dataset {
        check.findings.extend(refusals_of_a_fit(dataset, data));
    }
    check
}

/// Like [`check_data`] for the model's task, and also ranks the labels by how likely they are wrong. The page that
/// shows them is written beside the contact sheet.
pub fn check_data_with(model: &mut Model, data: &Path, out: Option<&Path>) -> Result<DataCheck> {
    let sheet = out.map(|out| if is_page(out) { out.with_extension("jpg") } else { out.to_owned() });
    let (mut check, dataset) = read_and_check(data, Some(model.task()), sheet.as_deref());
    let Some(dataset) = dataset else { return Ok(check) };
    let page =
        out.map(|out| if is_folder(out) { file_in(out, data, "mistakes.html") } else { out.with_extension("html") });
    page.iter().try_for_each(|page| files::refuse_writing_into(&dataset, data, page))?;
    // The labels of a data set that is only for scoring are ranked too.
    check.findings.extend(refusals_of_a_fit(dataset.clone(), data));
    let mistakes = model.find_mistakes(dataset, data, &mut check.findings)?;
    page.iter().try_for_each(|page| mistakes.write_page(page))?;
    Ok(DataCheck { mistakes: Some(mistakes), mistakes_page: page, ..check })
}

/// Also returns the data set, if no error was found in it.
fn read_and_check(data: &Path, task: Option<TaskName>, out: Option<&Path>) -> (DataCheck, Option<Dataset>) {
    let (dataset, findings) = dataset::read_for(data, task.map(TaskName::kind));
    let mut check = DataCheck { findings, survey: None, sheet: None, mistakes: None, mistakes_page: None };
    let Some(mut dataset) = dataset else { return (check, None) };
    check.findings.extend(dataset::leave_out_undecodable(&mut dataset));
    // After an error, the objects that count may be among those that could not be read.
    if !check.findings.iter().any(Finding::is_error) {
        check.findings.extend(dataset::check_flags(&dataset, data));
    }
    let (survey, findings) = dataset::survey(&dataset);
    check.findings.extend(findings);
    let is_drawable = survey.total.objects > 0 && survey.images_missing == 0;
    match out.filter(|_| is_drawable).map(|out| draw_sheet(&dataset, data, out)).transpose() {
        Ok(sheet) => check.sheet = sheet,
        // A sheet that cannot be written is not a fault of the data set, and the counts are still wanted.
        Err(error) => {
            let cause = &error.findings()[0];
            let message = format!("there is no contact sheet: {}", cause.message);
            let mut warning = Finding::warning(Code::NoSheet, message, &cause.help);
            warning.file.clone_from(&cause.file);
            check.findings.push(warning);
        }
    }
    check.survey = Some(survey);
    let is_sound = !check.findings.iter().any(Finding::is_error);
    (check, is_sound.then_some(dataset))
}

/// Chooses the training and validation images as a fit with the default settings does, and returns its errors.
fn refusals_of_a_fit(dataset: Dataset, data: &Path) -> Vec<Finding> {
    let datasets = Datasets { paths: vec![data.to_owned()], sets: vec![dataset] };
    let prepare = || {
        let splits = Splits::choose(&datasets, &Config::default().resolve().data, &[], &mut Vec::new())?;
        if splits.train.iter().all(|image| image.item.objects.is_empty()) {
            let help = "`val` can score a model on this data set, but `fit` needs a `train` split with labels";
            let message = "there is no training image with an object";
            return Err(Finding::error(Code::NoTrainingData, message, help).in_file(data).into());
        }
        choose_depth(&splits.train, None, &mut Vec::new())?;
        let validation = Vec::from_iter(splits.validation.into_iter().map(|image| image.item));
        refuse_nothing_to_score(&validation, &splits.validation_name)
    };
    prepare().err().map_or(Vec::new(), |error| error.findings().to_vec())
}

fn draw_sheet(dataset: &Dataset, data: &Path, out: &Path) -> Result<PathBuf> {
    let file = if is_folder(out) { file_in(out, data, "labels.jpg") } else { out.to_owned() };
    files::refuse_writing_into(dataset, data, &file)?;
    let sheet = dataset::contact_sheet(dataset, SHEET_IMAGES)?;
    file.parent().map_or(Ok(()), files::create_folder)?;
    sheet.write(&file)?;
    Ok(file)
}

fn is_folder(out: &Path) -> bool {
    out.is_dir() || out.extension().is_none()
}

fn is_page(out: &Path) -> bool {
    !is_folder(out) && out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("html"))
}

/// A file that is named after the data set.
fn file_in(folder: &Path, data: &Path, ending: &str) -> PathBuf {
    folder.join(format!("{}-{ending}", files::dataset_name(data)))
}
