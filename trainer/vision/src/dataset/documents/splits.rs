//! Deciding which split each labelled image belongs to.

use super::Record;
use super::choice::Role;
use crate::dataset::layout::{Layout, identities};
use crate::dataset::report::{Report, quoted};
use crate::dataset::split_names::{folder_names, is_default, split_in_words, split_of_folder};
use crate::{Code, files};
use plumbline_findings::Finding;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// Returns the split of each record, whose image is in `images`. `None` leaves the image out, which is reported.
pub(super) fn assign(
    records: &[Record],
    images: &[PathBuf],
    layout: Option<&Layout>,
    root: &Path,
    report: &mut Report,
) -> Vec<Option<&'static str>> {
    let mut splits = stated(records, images, layout, root);
    // A word in a folder's name counts only beside a folder for train: `crash_test` alone is not a test split.
    let worded =
        Vec::from_iter(images.iter().map(|image| folder_names(image, root).find_map(|name| split_in_words(&name))));
    let has_other = |all: &[Option<&str>]| all.iter().flatten().any(|&split| split != "train");
    if splits.iter().chain(&worded).any(|&split| split == Some("train")) && (has_other(&splits) || has_other(&worded)) {
        splits.iter_mut().zip(worded).for_each(|(split, worded)| *split = split.or(worded));
    }
    let is_default =
        |record: &Record| record.role == Role::Remainder || record.subset.as_deref().is_some_and(is_default);
    let has_train = splits.contains(&Some("train")) || records.iter().any(is_default);
    let unknown_subsets = records.iter().zip(&splits).filter(|(record, split)| split.is_none() && !is_default(record));
    let unknown_subsets = BTreeSet::from_iter(unknown_subsets.filter_map(|(record, _)| record.subset.as_deref()));
    if let Some(record) = records.iter().find(|record| record.subset.as_deref() == unknown_subsets.first().copied())
        && (unknown_subsets.len() > 1 || !unknown_subsets.is_empty() && has_train)
    {
        report.add(unknown_subset(&unknown_subsets, has_train).at(record.file, record.line));
    }
    let has_splits = splits.iter().any(Option::is_some);
    for ((record, image), split) in records.iter().zip(images).zip(&mut splits).filter(|(_, split)| split.is_none()) {
        let joins_train = !has_train || is_default(record) || record.subset.is_some();
        if joins_train {
            *split = Some("train");
        }
        if record.label_file().is_none() {
            continue;
        } else if !joins_train {
            let message = "labelled images that are in no split, and are not used";
            let help = format!("{} is one; move it to a split's folder, or add it to a list", image.display());
            report.tally(Finding::warning(Code::SplitUnknown, message, help).at(record.file, record.line));
        } else if has_splits {
            let message = "images that the labels put in no split, read as train";
            report.tally(Finding::note(Code::SplitFound, message, "").at(record.file, record.line));
        }
    }
    splits
}

/// By the first of these that names a split: the image's subset, the label file's path, the YAML file and the lists
/// of images, and the image's folder.
fn stated(records: &[Record], images: &[PathBuf], layout: Option<&Layout>, root: &Path) -> Vec<Option<&'static str>> {
    let mut listed: HashMap<PathBuf, &'static str> = HashMap::new();
    if records.iter().any(|record| record.split.is_none()) {
        // Later splits replace earlier ones, so an image that is in two is not trained on.
        for (split, images) in layout.iter().filter(|layout| !layout.is_flat).flat_map(|layout| &layout.splits) {
            listed.extend(identities(images).map(|image| (image, *split)));
        }
    }
    let split = |((record, image), identity): ((&Record, &PathBuf), PathBuf)| {
        let by_subset = record.subset.as_deref().and_then(split_in_words);
        let by_file = || record.split.or_else(|| listed.get(&identity).copied());
        by_subset.or_else(by_file).or_else(|| split_of_folder(image, root))
    };
    records.iter().zip(images).zip(identities(images)).map(split).collect()
}

fn unknown_subset(names: &BTreeSet<&str>, has_train: bool) -> Finding {
    let names = quoted(&Vec::from_iter(names.iter().copied()).join(", "));
    let help = "put `train`, `val` or `test` in each subset's name, in the labelling tool or in this file";
    if has_train {
        Finding::error(Code::SplitUnknown, format!("it is not known which split these subsets are for: {names}"), help)
    } else {
        Finding::warning(
            Code::SplitUnknown,
            format!("these subsets name no split, and are read as train: {names}"),
            help,
        )
    }
}

/// For an image that only a file of [`Role::Unknown`] has.
pub(super) fn in_unknown_file(record: &Record) -> Finding {
    let message = "images that are labelled only in a file whose name gives no split";
    let name = quoted(&files::lower_name(record.file));
    let help = format!("put `train`, `val` or `test` in the name of {name}, or move the file away");
    Finding::error(Code::SplitUnknown, message, help).at(record.file, record.line)
}
