//! Everything that is wrong with a data set, and what it holds.

use crate::config::TaskName;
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
}

/// Reads a data set for `task`. If `sheet` names a folder or an image file, a contact sheet is written there.
pub fn check_data(data: &Path, task: Option<TaskName>, sheet: Option<&Path>) -> DataCheck {
    let (dataset, mut findings) = dataset::read_for(data, task.map(TaskName::kind));
    let Some(dataset) = dataset else { return DataCheck { findings, survey: None, sheet: None } };
    let (survey, more) = dataset::survey(&dataset);
    findings.extend(more);
    let is_drawable = survey.total.objects > 0 && survey.images_missing == 0;
    let drawn = sheet.filter(|_| is_drawable).map(|out| draw_sheet(&dataset, data, out)).transpose();
    // A sheet that cannot be written is no fault of the data set, and the counts are still wanted.
    let sheet = drawn.unwrap_or_else(|error| {
        let cause = &error.findings()[0];
        let mut warning =
            Finding::warning(Code::NoSheet, format!("there is no contact sheet: {}", cause.message), &cause.help);
        warning.file.clone_from(&cause.file);
        findings.push(warning);
        None
    });
    DataCheck { findings, survey: Some(survey), sheet }
}

fn draw_sheet(dataset: &Dataset, data: &Path, out: &Path) -> Result<PathBuf> {
    let name = format!("{}-labels.jpg", files::dataset_name(data));
    let file = if out.is_dir() || out.extension().is_none() { out.join(name) } else { out.to_owned() };
    files::refuse_writing_into(dataset, data, &file)?;
    let sheet = dataset::contact_sheet(dataset, SHEET_IMAGES)?;
    file.parent().map_or(Ok(()), files::create_folder)?;
    sheet.write(&file)?;
    Ok(file)
}
