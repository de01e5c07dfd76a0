//! From sheets to splits of images.

use super::Sheet;
use super::choice::{Choice, Format};
use super::images::Images;
use crate::Code;
use crate::dataset::report::{Report, quoted};
use crate::dataset::{Item, SPLITS, Split, split_of_folder, vet};
use crate::geometry::Rect;
use crate::{files, image};
use plumbline_findings::Finding;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// Each image with the name of its split.
type Placed = Vec<(&'static str, Item)>;

pub(super) fn splits(sheets: Vec<Sheet>, choice: &mut Choice, report: &mut Report) -> Vec<Split> {
    let images = locate(&sheets, &choice.root, report);
    let imageless = images.iter().all(Option::is_none);
    let mut placed =
        if imageless { labels_alone(sheets, report) } else { with_images(sheets, &images, &choice.root, report) };
    if choice.format == Format::Voc && !choice.named {
        placed.extend(backgrounds(&images, choice, report));
    }
    if imageless && report.errors() == 0 {
        let message = format!("none of the {} images that the labels name is here", placed.len());
        report.add(Finding::error(Code::NoImages, message, "put the images under this folder").in_file(&choice.root));
    }
    placed.sort_by(|(_, a), (_, b)| a.image.file_name().cmp(&b.image.file_name()).then_with(|| a.image.cmp(&b.image)));
    let mut splits = Vec::from(SPLITS.map(|name| Split { name: name.to_owned(), items: Vec::new() }));
    for (name, item) in placed {
        if let Some(split) = splits.iter_mut().find(|split| split.name == name) {
            split.items.push(item);
        }
    }
    splits.retain(|split| !split.items.is_empty());
    let sound = report.errors() == 0;
    for split in splits.extract_if(.., |split| sound && split.items.iter().all(|item| item.objects.is_empty())) {
        report
            .add(vet::unlabelled_split(&split.name, "label its images").in_file(files::parent(&split.items[0].image)));
    }
    vet::some_split(&splits, &choice.root, report);
    splits
}

/// Each sheet's image. One that was only found by its name must not be another sheet's by right.
fn locate(sheets: &[Sheet], root: &Path, report: &mut Report) -> Vec<Option<PathBuf>> {
    let images = Images::under(root);
    let found: Vec<_> = files::in_parallel(sheets, |sheet| images.find(sheet));
    let found: Vec<_> = found.into_iter().map(|found| report.check(found).flatten()).collect();
    let taken: HashSet<&PathBuf> =
        found.iter().flatten().filter(|found| !found.moved).map(|found| &found.path).collect();
    let kept = sheets.iter().zip(&found).map(|(sheet, found)| {
        let Some(found) = found.as_ref().filter(|found| !found.moved || !taken.contains(&found.path)) else {
            let help = format!("{} is one; put the images under {}", quoted(&sheet.images[0]), root.display());
            let message = "labelled images that are nowhere to be found";
            report.tally(Finding::warning(Code::ImageMissing, message, help).at(sheet.file, sheet.line));
            return None;
        };
        if found.moved {
            let message = "images that are not where the labels say, and were found by name";
            let help = format!("it was read as {}", found.path.display());
            report.tally(Finding::note(Code::ImageMoved, message, help).at(sheet.file, sheet.line));
        }
        Some(found.path.clone())
    });
    kept.collect()
}

fn labels_alone(sheets: Vec<Sheet>, report: &mut Report) -> Placed {
    let place = |sheet: Sheet| {
        let (image, size) = (files::parent(sheet.file).join(&sheet.images[0]), sheet.size);
        (sheet.split.unwrap_or("train"), item(sheet, image, size, report))
    };
    sheets.into_iter().map(place).collect()
}

fn with_images(sheets: Vec<Sheet>, images: &[Option<PathBuf>], root: &Path, report: &mut Report) -> Placed {
    let headers = files::in_parallel(images, |image| image.as_deref().map(image::header));
    let (mut placed, mut homes) = (Vec::new(), HashMap::<&Path, (&str, &Path)>::new());
    for ((sheet, image), header) in sheets.into_iter().zip(images).zip(headers) {
        let (Some(image), Some(header)) = (image, header.and_then(|header| report.check(header))) else { continue };
        let split = sheet.split.or_else(|| split_of_folder(image, root)).unwrap_or("train");
        match homes.insert(image, (split, sheet.file)) {
            Some((home, earlier)) if home == split => {
                let message = "images that are labelled a second time, which is left out";
                let help = format!("{} labels {} too; keep one", earlier.display(), image.display());
                report.tally(Finding::warning(Code::LabelRepeated, message, help).at(sheet.file, sheet.line));
                continue;
            }
            Some((home, _)) => report.tally(vet::in_two_splits(split, home).in_file(image)),
            None => {}
        }
        vet::image(image, &header, report);
        placed.push((split, item(sheet, image.clone(), Some([header.width, header.height]), report)));
    }
    placed
}

/// Tools that save a file for each image save none for an image without objects.
fn backgrounds(labelled: &[Option<PathBuf>], choice: &mut Choice, report: &mut Report) -> Placed {
    let labelled: HashSet<&PathBuf> = labelled.iter().flatten().collect();
    let folders: BTreeSet<&Path> = labelled.iter().map(|image| files::parent(image)).collect();
    let mut placed = Vec::new();
    // The image of a label file that could not be read is not without labels.
    let sound = report.errors() == 0;
    for image in folders.into_iter().filter(|_| sound).flat_map(|folder| files::list(folder).unwrap_or_default().files)
    {
        if labelled.contains(&image) || !image::is_named_as_image(&image) {
            continue;
        }
        for split in choice.splits_of(&image).into_iter().map(|split| split.unwrap_or("train")) {
            let Some(header) = report.check(image::header(&image)) else { break };
            report.tally(vet::unlabelled_image(split, &image));
            vet::image(&image, &header, report);
            placed.push((split, Item::new(image.clone(), header.width, header.height, Vec::new())));
        }
    }
    choice.image_sets.iter().filter(|_| sound).for_each(|sets| sets.report_unmet(report));
    placed
}

fn item(sheet: Sheet, image: PathBuf, size: Option<[u32; 2]>, report: &mut Report) -> Item {
    let [width, height] = size.unwrap_or_default();
    let mut scale = None;
    if let Some([w, h]) = sheet.size.filter(|_| sheet.size != size) {
        let (message, advice) = match [h, w] == [width, height] {
            true => ("images whose width and height the labels give the other way round", "was its EXIF tag ignored?"),
            false => ("images of another size than the labels give", "was it resized after labelling?"),
        };
        let help = format!("{} is {width} × {height}, not {w} × {h}: {advice}", image.display());
        report.tally(Finding::warning(Code::LabelSize, message, help).at(sheet.file, sheet.line));
        scale = sheet.relative.then(|| [f64::from(width) / f64::from(w), f64::from(height) / f64::from(h)]);
    }
    let frame = size.map(|_| Rect::of_size(width, height));
    let kept = sheet.objects.into_iter().filter_map(|(place, mut object)| {
        if let Some(scale) = scale {
            object = object.map(|[x, y]| [x * scale[0], y * scale[1]]);
        }
        vet::object(&object, frame, |finding| place.mark(finding, sheet.file), report).then_some(object)
    });
    let mut objects: Vec<_> = kept.collect();
    objects.shrink_to_fit();
    Item { id: sheet.id, ..Item::new(image, width, height, objects) }
}
