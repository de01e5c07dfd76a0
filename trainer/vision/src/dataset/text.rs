//! The formats that have one text file of rows for each image: DOTA and YOLO.

mod dota;
mod format;
mod pairing;
mod pose;
mod rows;
mod yolo;

use super::classes::Classes;
use super::layout::Layout;
use super::report::Report;
use super::{Dataset, Item, Kind, Object, SPLITS, Split, foreign, kinds, source, split_of_folder, vet};
use crate::Code;
use crate::files;
use crate::geometry::Rect;
use crate::image::{self, Header};
use format::Format;
use pairing::Pair;
use plumbline_findings::Finding;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const WHERE_LABELS_GO: &str = "put the labels of images/x.jpg in labels/x.txt or labelTxt/x.txt, or beside the image";

/// Stands in for the size of an image that is missing or unreadable, so that its rows are checked all the same.
const NOMINAL_SIDE: u32 = 1000;

/// An image's header and its label file, as they were loaded.
struct Loaded {
    image: PathBuf,
    header: Option<Header>,
    labels: Option<LabelFile>,
}

struct LabelFile {
    path: PathBuf,
    text: String,
}

pub(super) fn read(layout: &Layout, wanted: Option<Kind>, report: &mut Report) -> Option<Dataset> {
    let points = report.check(layout.config.as_ref().map_or(Ok(None), pose::shape))?;
    let imageless = layout.splits.is_empty();
    let loaded = if imageless { labels_alone(&layout.root)? } else { with_images(layout, report)? };
    let texts: Vec<&LabelFile> = loaded.iter().flat_map(|(_, split, _)| split).flat_map(|one| &one.labels).collect();
    let label_folders: BTreeSet<&Path> = texts.iter().map(|file| files::parent(&file.path)).collect();
    let format = match points {
        Some(points) => Format::YoloPose(points),
        None => format::recognise(&texts, wanted, &layout.root, report)?,
    };
    let skeleton = match format {
        Format::YoloPose(points) => report.check(pose::skeleton(layout.config.as_ref(), points.count)),
        _ => None,
    };
    let classes = classes(format, layout, &label_folders, &texts, report);
    let classes = report.check(classes)?;

    let mut splits = Vec::new();
    for (name, split, sound) in &loaded {
        let errors = report.errors();
        let items = split.iter().map(|one| item(one, name, format, &classes, report));
        let items: Vec<Item> = items.filter(|item| imageless || item.width > 0).collect();
        if *sound && report.errors() == errors && items.iter().all(|item| item.objects.is_empty()) {
            report.add(unlabelled(name, &split[0].image));
            continue;
        }
        splits.push(Split { name: (*name).to_owned(), items });
    }
    vet::some_split(&splits, &layout.root, report);
    let mut folders = label_folders;
    folders.extend(layout.splits.iter().flat_map(|(_, images)| images).map(|image| files::parent(image)));
    let folders = folders.into_iter().map(Path::to_owned).collect();
    let mut dataset =
        Dataset { classes: classes.names, kind: Kind::Boxes, skeleton, category_ids: None, splits, folders };
    dataset.kind = kinds::likeliest(&dataset);
    Some(dataset)
}

/// A split's name, its files, and whether they all loaded.
type LoadedSplit = (&'static str, Vec<Loaded>, bool);

fn with_images(layout: &Layout, report: &mut Report) -> Option<Vec<LoadedSplit>> {
    let paired = pairing::pair(layout, report);
    if paired.iter().flatten().all(|pair| pair.labels.is_none()) {
        let help = format!("name the folder that holds both the images and their labels, or {WHERE_LABELS_GO}");
        let none = || Finding::error(Code::SplitUnlabelled, "no image has a label file", help).in_file(&layout.root);
        report.add(foreign::under(&layout.root).unwrap_or_else(none));
        return None;
    }
    let mut loaded = Vec::new();
    for ((name, images), pairs) in layout.splits.iter().zip(&paired) {
        if pairs.iter().any(|pair| pair.labels.is_some()) {
            let errors = report.errors();
            loaded.push((*name, load(pairs, report), report.errors() == errors));
        } else {
            report.add(unlabelled(name, &images[0]));
        }
    }
    Some(loaded)
}

/// The text files that start with a row of numbers, where there is no image to say which are labels.
fn labels_alone(root: &Path) -> Option<Vec<LoadedSplit>> {
    let mut loaded = Vec::from(SPLITS.map(|name| (name, Vec::new(), false)));
    for path in files::walk(root).ok()?.into_iter().filter(|file| files::has_extension(file, &["txt"])) {
        let is_row =
            |row: rows::Row| row.fields.len() >= 5 && row.fields[..5].iter().all(|field| rows::is_numeric(field));
        let Some(text) = source::load(&path).ok().filter(|text| rows::of(text).next().is_some_and(is_row)) else {
            continue;
        };
        let name = split_of_folder(&path, root).unwrap_or("train");
        let one = Loaded { image: path.with_extension("jpg"), header: None, labels: Some(LabelFile { path, text }) };
        loaded.iter_mut().find(|split| split.0 == name)?.1.push(one);
    }
    loaded.retain(|split| !split.1.is_empty());
    (!loaded.is_empty()).then_some(loaded)
}

fn load(pairs: &[Pair], report: &mut Report) -> Vec<Loaded> {
    let results =
        files::in_parallel(pairs, |pair| (image::header(pair.image), pair.labels.as_deref().map(source::load)));
    let loaded = pairs.iter().zip(results).filter_map(|(pair, (header, text))| {
        let header = report.check(header);
        let labels = match pair.labels.clone().zip(text) {
            Some((path, text)) => Some(LabelFile { path, text: report.check(text)? }),
            None => None,
        };
        Some(Loaded { image: pair.image.to_owned(), header, labels })
    });
    loaded.collect()
}

fn classes(
    format: Format,
    layout: &Layout,
    label_folders: &BTreeSet<&Path>,
    texts: &[&LabelFile],
    report: &mut Report,
) -> Result<Classes, Finding> {
    // A count alone cannot say which of DOTA's names is which.
    let config = layout.config.as_ref().filter(|config| format != Format::Dota || config.get("names").is_some());
    if let Some(classes) = config.map(|config| Classes::from_config(config, report)).transpose()?.flatten() {
        return Ok(classes);
    }
    let rows = texts.iter().flat_map(|file| rows::of(&file.text));
    if format == Format::Dota {
        let names = rows.filter_map(|row| dota::parse(&row).ok()).map(|label| label.name).collect();
        return Classes::from_labels(names, &layout.root, report);
    }
    let mut folders: BTreeSet<&Path> = BTreeSet::from([layout.root.as_path()]);
    folders
        .extend(label_folders.iter().flat_map(|folder| folder.ancestors()).filter(|up| up.starts_with(&layout.root)));
    folders.extend(label_folders);
    if let Some(classes) = Classes::from_files(&Vec::from_iter(folders), report)? {
        return Ok(classes);
    }
    let count = rows.filter_map(|row| yolo::class_id(&row).ok()).max().map_or(0, |id| id + 1);
    Ok(Classes::unnamed(count, &layout.root, report))
}

/// An image that could not be read has no width.
fn item(loaded: &Loaded, split: &str, format: Format, classes: &Classes, report: &mut Report) -> Item {
    let frame = loaded.header.as_ref().map(|header| Rect::of_size(header.width, header.height));
    let objects = match &loaded.labels {
        Some(file) => objects(file, split, format, frame, classes, report),
        None => {
            report.tally(vet::unlabelled_image(split, &loaded.image));
            Vec::new()
        }
    };
    let Some(header) = &loaded.header else { return Item::new(loaded.image.clone(), 0, 0, objects) };
    vet::image(&loaded.image, header, report);
    Item::new(loaded.image.clone(), header.width, header.height, objects)
}

fn objects(
    file: &LabelFile,
    split: &str,
    format: Format,
    frame: Option<Rect>,
    classes: &Classes,
    report: &mut Report,
) -> Vec<Object> {
    let rows = rows::data(file, report);
    if rows.is_empty() {
        let message = format!("{split} images with an empty label file, read as backgrounds");
        report.tally(Finding::note(Code::LabelEmpty, message, "").in_file(&file.path));
    }
    let mut objects = Vec::new();
    for row in rows {
        let here = |finding: Finding| finding.at(&file.path, row.line);
        let parsed = match format {
            Format::Dota => dota::object(&row, classes),
            _ => yolo::object(&row, format, &frame.unwrap_or(Rect::of_size(NOMINAL_SIDE, NOMINAL_SIDE)), classes),
        };
        let object = report.check(parsed.map_err(here));
        objects.extend(object.filter(|object| vet::object(object, frame, here, report)));
    }
    objects
}

fn unlabelled(split: &str, image: &Path) -> Finding {
    vet::unlabelled_split(split, WHERE_LABELS_GO).in_file(files::parent(image))
}
