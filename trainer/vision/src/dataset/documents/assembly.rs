//! From sheets to splits of images that exist.

use super::Sheet;
use super::catalogue::Catalogue;
use super::choice::{Choice, Format, split_of_folder};
use super::images::Images;
use crate::dataset::report::{Report, quoted};
use crate::dataset::{Dataset, Item, Kind, SPLITS, Split, kinds, vet};
use crate::geometry::Rect;
use crate::{files, image};
use plumbline_findings::Finding;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

pub(super) fn assemble(
    sheets: Vec<Sheet>,
    catalogue: Catalogue,
    choice: &Choice,
    report: &mut Report,
) -> Option<Dataset> {
    let root = &choice.root;
    let images = locate(&sheets, root, report);
    let headers = files::in_parallel(&images, |image| image.as_deref().map(image::header));
    let mut folders: BTreeSet<PathBuf> = choice.files.iter().map(|(file, _)| files::parent(file).to_owned()).collect();
    let mut splits = SPLITS.map(|name| Split { name: name.to_owned(), items: Vec::new() });
    let mut homes: HashMap<&Path, (&str, &Path)> = HashMap::new();
    for ((sheet, image), header) in sheets.into_iter().zip(&images).zip(headers) {
        let (Some(image), Some(header)) = (image, header) else {
            let help = format!("{} is one; put the images under {}", quoted(&sheet.image), root.display());
            let message = "labelled images that are nowhere to be found, left out";
            report.tally(Finding::warning("image-missing", message, help).at(sheet.file, sheet.line));
            continue;
        };
        let Some(header) = report.check(header) else { continue };
        let split = sheet.split.or_else(|| split_of_folder(image, root)).unwrap_or("train");
        match homes.insert(image, (split, sheet.file)) {
            Some((home, earlier)) if home == split => {
                let message = "images that are labelled a second time, which is left out";
                let help = format!("{} labels {} too; keep one", earlier.display(), image.display());
                report.tally(Finding::warning("label-repeated", message, help).at(sheet.file, sheet.line));
                continue;
            }
            Some((home, _)) => report.tally(vet::in_two_splits(split, home).in_file(image)),
            None => {}
        }
        vet::image(image, &header, report);
        folders.insert(files::parent(image).to_owned());
        let item = item(sheet, image.clone(), [header.width, header.height], report);
        splits[SPLITS.iter().position(|&name| name == split)?].items.push(item);
    }

    let mut splits = Vec::from_iter(splits.into_iter().filter(|split| !split.items.is_empty()));
    let sound = report.errors() == 0;
    if splits.is_empty() && sound {
        let message = "none of the images that the labels name is here";
        report.add(Finding::error("no-images", message, "put the images under this folder").in_file(root));
    }
    for split in splits.extract_if(.., |split| sound && split.items.iter().all(|item| item.objects.is_empty())) {
        report
            .add(vet::unlabelled_split(&split.name, "label its images").in_file(files::parent(&split.items[0].image)));
    }
    if splits.is_empty() && report.errors() == 0 {
        report.add(
            Finding::error("split-unlabelled", "no split has a labelled object", "label the images").in_file(root),
        );
    }
    for split in &mut splits {
        split.items.sort_by(|a, b| a.image.file_name().cmp(&b.image.file_name()).then_with(|| a.image.cmp(&b.image)));
    }
    let folders = Vec::from_iter(folders);
    let mut dataset =
        Dataset { classes: Vec::new(), kind: Kind::Boxes, skeleton: None, category_ids: None, splits, folders };
    catalogue.describe(&mut dataset, choice.format == Format::Coco, root, report);
    dataset.kind = kinds::likeliest(&dataset);
    Some(dataset)
}

/// Each sheet's image. One that was only found by its name must not be another sheet's by right.
fn locate(sheets: &[Sheet], root: &Path, report: &mut Report) -> Vec<Option<PathBuf>> {
    let images = Images::under(root);
    let found: Vec<_> = sheets.iter().map(|sheet| report.check(images.find(&sheet.image, sheet)).flatten()).collect();
    let taken: HashSet<&PathBuf> =
        found.iter().flatten().filter(|found| !found.moved).map(|found| &found.path).collect();
    let kept = sheets.iter().zip(&found).map(|(sheet, found)| {
        let found = found.as_ref().filter(|found| !found.moved || !taken.contains(&found.path))?;
        if found.moved {
            let message = "images that are not where the labels say, and were found by name";
            let help = format!("it was read as {}", found.path.display());
            report.tally(Finding::note("image-moved", message, help).at(sheet.file, sheet.line));
        }
        Some(found.path.clone())
    });
    kept.collect()
}

fn item(sheet: Sheet, image: PathBuf, [width, height]: [u32; 2], report: &mut Report) -> Item {
    if let Some([w, h]) = sheet.size.filter(|&size| size != [width, height]) {
        let (message, advice) = match [h, w] == [width, height] {
            true => ("images whose width and height the labels give the other way round", "was its EXIF tag ignored?"),
            false => ("images of another size than the labels give", "was it resized after labelling?"),
        };
        let help = format!("{} is {width} × {height}, not {w} × {h}: {advice}", image.display());
        report.tally(Finding::warning("label-size", message, help).at(sheet.file, sheet.line));
    }
    let frame = Some(Rect::of_size(width, height));
    let mut objects = Vec::with_capacity(sheet.objects.len());
    for (place, object) in sheet.objects {
        if vet::object(&object, frame, |finding| place.mark(finding, sheet.file), report) {
            objects.push(object);
        }
    }
    Item { id: sheet.id, ..Item::new(image, width, height, objects) }
}
