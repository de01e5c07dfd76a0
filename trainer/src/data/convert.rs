//! Writing a data set's labels in another format.

use super::read_dataset;
use crate::config::TaskName;
use crate::files::{self, Draft};
use crate::{Error, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{self, LabelFormat, Origin};
use std::path::Path;

/// What [`convert`] wrote.
#[derive(Debug)]
#[non_exhaustive]
pub struct Converted {
    /// The number of images in all splits.
    pub images: usize,
    /// The number of objects that were read in them.
    pub objects: usize,
    /// Notes and warnings from reading the data set, and about what the format cannot hold.
    pub findings: Vec<Finding>,
}

/// Copies the data set at `data` to the new or empty folder `out`, with its labels for `task` in `format`.
pub fn convert(data: &Path, task: Option<TaskName>, format: LabelFormat, out: &Path) -> Result<Converted> {
    let (mut dataset, mut findings) = read_dataset(data, task.map(TaskName::kind))?;
    files::refuse_writing_into(&dataset, data, out)?;
    dataset::check_folder_is_free(out)?;
    findings.extend(Error::check(dataset::leave_out_undecodable(&mut dataset))?);
    let draft = Draft::new(out)?;
    findings.extend(dataset::write(&dataset, format, Origin::Labels, &draft.folder)?);
    draft.publish(out)?;
    let items = || dataset.splits.iter().flat_map(|split| &split.items);
    Ok(Converted { images: items().count(), objects: items().map(|item| item.objects.len()).sum(), findings })
}
