//! Making the splits of images from the records of all label files.

use super::choice::{self, Choice, Role};
use super::images::Images;
use super::units::Units;
use super::{Record, splits};
use crate::dataset::layout::Layout;
use crate::dataset::report::{Report, quoted};
use crate::dataset::{Item, SPLITS, Split, checks};
use crate::geometry::Rect;
use crate::{Code, files, image};
use plumbline_findings::Finding;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

pub(super) fn splits(
    records: Vec<Record>,
    images: &Images,
    layout: Option<&Layout>,
    choice: &mut Choice,
    report: &mut Report,
) -> Vec<Split> {
    let found = locate(&records, images, &choice.root, report);
    let has_images = found.iter().any(Option::is_some);
    let mut located = Vec::new();
    for (record, image) in records.into_iter().zip(found) {
        // Without any image the labels are still checked and counted.
        let assumed = || (!has_images).then(|| files::parent(record.file).join(&record.images[0]));
        located.extend(image.or_else(assumed).map(|image| (record, image)));
    }
    drop_covered(&mut located, report);
    if choice.is_per_image && !choice.named && has_images {
        located.extend(backgrounds(&located, choice, report));
    }
    let (records, images): (Vec<_>, Vec<_>) = located.into_iter().unzip();
    if !has_images && !report.has_errors() && (!records.is_empty() || report.failures() == 0) {
        let message = format!("none of the {} images that the labels name is here", records.len());
        report.add(Finding::error(Code::NoImages, message, "put the images under this folder").in_file(&choice.root));
    }
    let names = splits::assign(&records, &images, layout, &choice.root, report);
    let headers = files::in_parallel(&images, |image| has_images.then(|| image::header(image)));
    let units = Units::judge(&records, &headers, choice.format, report);

    let mut splits = Vec::from(SPLITS.map(|name| Split { name: name.to_owned(), items: Vec::new() }));
    let mut earlier = HashMap::<&Path, (&str, &Path)>::new();
    for (((mut record, image), header), name) in records.into_iter().zip(&images).zip(headers).zip(names) {
        let Some(split) = splits.iter_mut().find(|split| Some(split.name.as_str()) == name) else { continue };
        let Some(header) = report.check_image(header.transpose(), name) else { continue };
        match earlier.insert(image, (name.unwrap_or_default(), record.file)).filter(|_| has_images) {
            Some((other_split, other_file)) if other_split == split.name => {
                let message = "images that are labelled a second time, which is left out";
                let help = format!("{} labels {} too; keep one", other_file.display(), image.display());
                report.tally(Finding::warning(Code::LabelRepeated, message, help).at(record.file, record.line));
                continue;
            }
            Some((other_split, _)) => report.tally(checks::in_two_splits(&split.name, other_split).in_file(image)),
            None => {}
        }
        if record.label_file().is_none() {
            report.tally(checks::unlabelled_image(&split.name, image));
        }
        if let Some(header) = &header {
            checks::image(image, header, report);
            let moved = units.move_to_pixels(&mut record, image, header, report);
            if report.check_image(moved, name).is_none() {
                continue;
            }
            record.size = Some([header.width, header.height]);
        }
        // It shows objects, so it must not be learnt as a background.
        if record.is_damaged && record.objects.is_empty() && !report.has_errors() {
            report.count_image_left_out(name);
            continue;
        }
        split.items.push(item(record, image, report));
    }
    for split in &mut splits {
        split.items.sort_by(|a, b| a.image.file_name().cmp(&b.image.file_name()).then_with(|| a.image.cmp(&b.image)));
    }
    splits
}

/// Each record's image. An image that another record names exactly is not given to one that only has its name.
fn locate(records: &[Record], images: &Images, root: &Path, report: &mut Report) -> Vec<Option<PathBuf>> {
    let found = files::in_parallel(records, |record| images.find(record));
    let exact = found.iter().flatten().flatten().filter(|found| !found.moved);
    let taken: HashSet<PathBuf> = exact.map(|found| found.path.clone()).collect();
    let mut located = Vec::new();
    for (record, found) in records.iter().zip(found) {
        let found = found.map(|found| found.filter(|found| !found.moved || !taken.contains(&found.path)));
        let here = |finding: Finding| finding.at(record.file, record.line);
        match &found {
            _ if record.role == Role::Unknown => {}
            Err(finding) => report.add(finding.clone()),
            Ok(None) => {
                let help = format!("{} is one; put the images under {}", quoted(&record.images[0]), root.display());
                report.tally(here(Finding::warning(Code::ImageMissing, "labelled images that cannot be found", help)));
            }
            Ok(Some(found)) if found.moved => {
                let message = "images that are not where the labels say, and were found by name";
                let help = format!("it was read as {}", found.path.display());
                report.tally(here(Finding::note(Code::ImageMoved, message, help)));
            }
            Ok(Some(_)) => {}
        }
        located.push(found.ok().flatten().map(|found| found.path));
    }
    located
}

/// Of the files that are for no split, keeps only what their [`Role`] allows.
fn drop_covered(located: &mut Vec<(Record, PathBuf)>, report: &mut Report) {
    if located.iter().all(|(record, _)| record.role == Role::Main) {
        return;
    }
    let (mut covered, mut passed_over) = (HashSet::new(), BTreeSet::new());
    // The main files come first.
    located.retain(|(record, image)| {
        let is_new = covered.insert(image.clone());
        match record.role {
            Role::Unknown if is_new => report.tally(splits::in_unknown_file(record)),
            Role::Unknown | Role::Remainder if !is_new => drop(passed_over.insert(record.file)),
            _ => return true,
        }
        false
    });
    passed_over.into_iter().for_each(|file| report.tally(choice::passed_over().in_file(file)));
}

/// Tools that save a label file for each image save none for an image without objects.
fn backgrounds<'a>(
    located: &[(Record<'a>, PathBuf)],
    choice: &mut Choice,
    report: &mut Report,
) -> Vec<(Record<'a>, PathBuf)> {
    // After an error, such as an image that could not be told from another, an image may have labels after all.
    if report.has_errors() {
        return Vec::new();
    }
    let labelled: HashSet<&PathBuf> = located.iter().map(|(_, image)| image).collect();
    let folders: BTreeSet<&Path> = labelled.iter().map(|image| files::parent(image)).collect();
    let mut backgrounds = Vec::new();
    for image in folders.into_iter().flat_map(|folder| files::list(folder).unwrap_or_default().files) {
        if labelled.contains(&image) || !image::is_named_as_image(&image) {
            continue;
        }
        let splits = choice.splits_of(&image);
        if choice.unread.contains(&image.file_stem().unwrap_or_default().to_ascii_lowercase()) {
            continue;
        }
        for split in splits {
            backgrounds.push((Record { split, ..Record::without_file() }, image.clone()));
        }
    }
    choice.image_sets.iter().for_each(|sets| sets.report_unmet(report));
    backgrounds
}

fn item(record: Record, image: &Path, report: &mut Report) -> Item {
    let [width, height] = record.size.unwrap_or_default();
    let (frame, label_file) = (record.size.map(|_| Rect::of_size(width, height)), record.label_file());
    let objects = checks::objects(record.objects, frame, record.file, report);
    Item { id: record.id, label_file, ..Item::new(image.to_owned(), width, height, objects) }
}

impl Record<'_> {
    /// For an image that has no label file.
    fn without_file() -> Self {
        Self::new(Path::new(""), 0, String::new())
    }

    pub(super) fn label_file(&self) -> Option<PathBuf> {
        (self.line > 0).then(|| self.file.to_owned())
    }
}
