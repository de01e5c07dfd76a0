//! The formats that have one text file of rows for each image: DOTA and YOLO.

mod dota;
mod format;
mod pairing;
mod rows;
mod yolo;

use super::classes::Classes;
use super::layout::Layout;
use super::report::Report;
use super::{Dataset, Item, Kind, Object, Split, foreign, source};
use crate::files;
use crate::geometry::{Rect, Region};
use crate::image::{self, Header};
use format::Format;
use pairing::Pair;
use plumbline_findings::Finding;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::thread;

const WHERE_LABELS_GO: &str = "put the labels of images/x.jpg in labels/x.txt or labelTxt/x.txt, or beside the image";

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

pub(super) fn read(layout: &Layout, report: &mut Report) -> Option<Dataset> {
    if let Some(config) = &layout.config
        && let Some(setting) = config.get("kpt_shape")
    {
        report.add(foreign::unsupported("keypoint labels (`kpt_shape`)").at(&config.file, setting.line));
        return None;
    }
    let paired = pairing::pair(layout, report);
    let label_files = || paired.iter().flatten().filter_map(|pair| pair.labels.as_deref());
    if label_files().next().is_none() {
        let none =
            || Finding::error("split-unlabelled", "no image has a label file", WHERE_LABELS_GO).in_file(&layout.root);
        report.add(foreign::under(&layout.root).unwrap_or_else(none));
        return None;
    }
    let label_folders: BTreeSet<&Path> = label_files().map(files::parent).collect();

    let mut loaded = Vec::new();
    for ((name, images), pairs) in layout.splits.iter().zip(&paired) {
        if pairs.iter().any(|pair| pair.labels.is_some()) {
            let errors = report.errors();
            loaded.push((*name, load(pairs, report), report.errors() == errors));
        } else {
            report.add(unlabelled(name, &images[0]));
        }
    }
    let texts: Vec<&LabelFile> = loaded.iter().flat_map(|(_, split, _)| split).flat_map(|one| &one.labels).collect();
    let format = format::recognise(&texts, &layout.root, report)?;
    let classes = classes(format, layout, &label_folders, &texts, report);
    let classes = report.check(classes)?;

    let mut splits = Vec::new();
    for (name, split, sound) in &loaded {
        let errors = report.errors();
        let items: Vec<Item> = split.iter().filter_map(|one| item(one, name, format, &classes, report)).collect();
        if *sound && report.errors() == errors && items.iter().all(|item| item.objects.is_empty()) {
            report.add(unlabelled(name, &split[0].image));
            continue;
        }
        splits.push(Split { name: (*name).to_owned(), items });
    }
    if splits.is_empty() && report.errors() == 0 {
        let message = "no split has a labelled object";
        report.add(Finding::error("split-unlabelled", message, "label the images").in_file(&layout.root));
    }
    let mut folders = label_folders;
    folders.extend(layout.splits.iter().flat_map(|(_, images)| images).map(|image| files::parent(image)));
    let folders = folders.into_iter().map(Path::to_owned).collect();
    let kind = if format == Format::YoloUpright { Kind::Boxes } else { Kind::Oriented };
    Some(Dataset { classes: classes.names, kind, skeleton: None, category_ids: None, splits, folders })
}

/// Reads on several threads, since a network disk spends its time waiting.
fn load(pairs: &[Pair], report: &mut Report) -> Vec<Loaded> {
    let threads = thread::available_parallelism().map_or(1, usize::from).clamp(4, 16);
    let read = |pair: &Pair| (image::header(pair.image), pair.labels.as_deref().map(source::load));
    let results: Vec<_> = thread::scope(|scope| {
        let shares = pairs.chunks(pairs.len().div_ceil(threads));
        let workers: Vec<_> = shares.map(|share| scope.spawn(|| share.iter().map(read).collect::<Vec<_>>())).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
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

/// `None` for an unreadable image, whose rows are checked all the same.
fn item(loaded: &Loaded, split: &str, format: Format, classes: &Classes, report: &mut Report) -> Option<Item> {
    let frame = loaded.header.as_ref().map(|header| Rect::of_size(header.width, header.height));
    let objects = match &loaded.labels {
        Some(file) => objects(file, split, format, frame, classes, report),
        None => {
            let message = format!("{split} images with no label file, read as backgrounds");
            let help = "if they show objects, label them; an empty label file marks a true background";
            report.tally(Finding::warning("label-missing", message, help).in_file(&loaded.image));
            Vec::new()
        }
    };
    let header = loaded.header.as_ref()?;
    if header.turned {
        let help = "labels must have been drawn on the image as a photo viewer shows it";
        report
            .tally(Finding::note("image-turned", "images turned as their EXIF tag says", help).in_file(&loaded.image));
    }
    if header.cut_short {
        let message = "the JPEG file is cut short, so only part of the image is there";
        report.add(Finding::warning("image-truncated", message, "copy it again, or remove it").in_file(&loaded.image));
    }
    if header.deep {
        let message = "images of more than 8 bits, scaled down from their type's whole range";
        let help = "if their values fill only part of that range, stretch them first, or they will be dark";
        report.tally(Finding::warning("image-depth", message, help).in_file(&loaded.image));
    }
    Some(Item::new(loaded.image.clone(), header.width, header.height, objects))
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
        report.tally(Finding::note("label-empty", message, "").in_file(&file.path));
    }
    let mut objects = Vec::new();
    for row in rows {
        let here = |finding: Finding| finding.at(&file.path, row.line);
        let parsed = match format {
            Format::Dota => dota::object(&row, classes),
            _ => yolo::object(&row, format, &frame.unwrap_or(Rect::of_size(1, 1)), classes),
        };
        let (Some(object), Some(frame)) = (report.check(parsed.map_err(here)), &frame) else { continue };
        let region = Region::of(&object.shape);
        // Rounding gives corners on one line a trace of area.
        if region.area < 1e-6 {
            let message = "the object has no area, and is left out";
            report.add(here(Finding::warning("object-empty", message, "draw it again, or remove the row")));
        } else if !frame.meets(&region.envelope) {
            let message = format!("the object is outside the {} × {} image, and is left out", frame.x2, frame.y2);
            report.add(here(Finding::warning("object-outside", message, "check that the labels are this image's")));
        } else {
            // Six decimals of a fraction can put a box that touches the edge a hair past it.
            if !(Rect { x1: -0.5, y1: -0.5, x2: frame.x2 + 0.5, y2: frame.y2 + 0.5 }).holds(&region.envelope) {
                report.tally(here(Finding::note(
                    "object-overhang",
                    "objects that cross their image's edge, and are kept",
                    "",
                )));
            }
            objects.push(object);
        }
    }
    objects
}

/// Test images often come without labels; a split that a run learns or chooses from may not.
fn unlabelled(split: &str, image: &Path) -> Finding {
    match split {
        "test" => Finding::note("split-unlabelled", "the test split has no labelled object, and is left out", ""),
        _ => Finding::error("split-unlabelled", format!("the {split} split has no labelled object"), WHERE_LABELS_GO),
    }
    .in_file(files::parent(image))
}
