//! The formats that have one text file of rows for each image: DOTA and YOLO.

mod dota;
mod format;
mod pairing;
mod pose;
mod rows;
mod scores;
mod yolo;

pub(super) use yolo::FRACTIONS;

use super::box_order::{BoxOrder, OrderCheck};
use super::classes::Classes;
use super::layout::Layout;
use super::report::Report;
use super::{
    Dataset, Item, Kind, Object, Place, SPLITS, Split, checks, kinds, source, split_of_folder, unsupported, usable,
};
use crate::Code;
use crate::files;
use crate::geometry::Rect;
use crate::image::{self, Header};
use format::Format;
use pairing::Pair;
pub(super) use pairing::label_folders_named_like;
use plumbline_findings::Finding;
pub(super) use pose::declared_skeleton;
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
    let texts: Vec<&LabelFile> = loaded.iter().flat_map(|(_, split)| split).flat_map(|one| &one.labels).collect();
    let label_folders: BTreeSet<&Path> = texts.iter().map(|file| files::parent(&file.path)).collect();
    let format = match points {
        Some(points) => Format::YoloPose(points),
        None => {
            report.check(scores::find(&texts).map_or(Ok(()), Err))?;
            format::recognise(&texts, wanted, &layout.root, report)?
        }
    };
    if format == Format::YoloUpright {
        report.check(check_box_order(&texts).map_err(|finding| finding.in_file(&layout.root)));
    }
    let skeleton = match format {
        Format::YoloPose(points) => report.check(pose::skeleton(layout.config.as_ref(), points.count)),
        _ => None,
    };
    let classes = classes(format, layout, &label_folders, &texts, report);
    let classes = report.check(classes)?;

    let point_orders = layout.config.as_ref().zip(skeleton.as_ref());
    let point_orders = point_orders.map_or(Vec::new(), |(config, skeleton)| pose::point_orders(config, skeleton));
    let reader = RowReader { format, classes: &classes, point_orders };
    let mut splits = Vec::new();
    for (name, split) in &loaded {
        let items = split.iter().filter_map(|one| reader.item(one, name, report));
        splits.push(Split {
            name: (*name).to_owned(),
            items: items.filter(|item| imageless || item.width > 0).collect(),
        });
    }
    let mut folders = label_folders;
    folders.extend(layout.splits.iter().flat_map(|(_, images)| images).map(|image| files::parent(image)));
    let folders = folders.into_iter().map(Path::to_owned).collect();
    let mut dataset =
        Dataset { classes: classes.names, kind: Kind::Boxes, skeleton, category_ids: None, splits, folders };
    dataset.kind = kinds::likeliest(&dataset);
    Some(dataset)
}

/// A split's name and its files.
type LoadedSplit = (&'static str, Vec<Loaded>);

fn with_images(layout: &Layout, report: &mut Report) -> Option<Vec<LoadedSplit>> {
    let paired = pairing::pair(layout, report);
    if paired.iter().flatten().all(|pair| pair.labels.is_none()) {
        let help = format!("name the folder that holds both the images and their labels, or {WHERE_LABELS_GO}");
        let none = || Finding::error(Code::SplitUnlabelled, "no image has a label file", help).in_file(&layout.root);
        report.add(unsupported::under(&layout.root).unwrap_or_else(none));
        return None;
    }
    let mut loaded = Vec::new();
    for ((name, images), pairs) in layout.splits.iter().zip(&paired) {
        if pairs.iter().any(|pair| pair.labels.is_some()) {
            loaded.push((*name, load(pairs, name, report)));
        } else {
            report.add(usable::unlabelled_split(name, WHERE_LABELS_GO).in_file(files::parent(&images[0])));
        }
    }
    Some(loaded)
}

/// For a folder without images: takes every text file that starts with a row of numbers for a label file.
fn labels_alone(root: &Path) -> Option<Vec<LoadedSplit>> {
    let mut loaded = Vec::from(SPLITS.map(|name| (name, Vec::new())));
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

fn load(pairs: &[Pair], split: &str, report: &mut Report) -> Vec<Loaded> {
    let results =
        files::in_parallel(pairs, |pair| (image::header(pair.image), pair.labels.as_deref().map(source::load)));
    let loaded = pairs.iter().zip(results).filter_map(|(pair, (header, text))| {
        let header = report.check_image(header, Some(split));
        let labels = match pair.labels.clone().zip(text) {
            Some((path, text)) => Some(LabelFile { path, text: report.check_image(text, Some(split))? }),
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
    // DOTA rows hold names, so `nc` without `names` is of no use for them.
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

fn check_box_order(texts: &[&LabelFile]) -> Result<(), Finding> {
    let mut check = OrderCheck::new(BoxOrder::Centre);
    for row in texts.iter().flat_map(|file| rows::of(&file.text)).filter(|row| row.fields.len() == 5) {
        row.numbers(1).into_iter().for_each(|values| check.add(values));
    }
    check.finding().map_or(Ok(()), Err)
}

struct RowReader<'a> {
    format: Format,
    classes: &'a Classes,
    /// See [`pose::point_orders`].
    point_orders: Vec<Vec<usize>>,
}

impl RowReader<'_> {
    /// The item has no width if its image could not be read. `None` if none of its rows could be read.
    fn item(&self, loaded: &Loaded, split: &str, report: &mut Report) -> Option<Item> {
        let [width, height] = loaded.header.as_ref().map_or([0; 2], |header| [header.width, header.height]);
        let mut item = Item::new(loaded.image.clone(), width, height, Vec::new());
        loaded.header.iter().for_each(|header| checks::image(&loaded.image, header, report));
        let Some(file) = &loaded.labels else {
            report.tally(checks::unlabelled_image(split, &loaded.image));
            return Some(item);
        };
        let rows = rows::data(file, report);
        if rows.is_empty() {
            let message = format!("{split} images with an empty label file, read as backgrounds");
            report.tally(Finding::note(Code::LabelEmpty, message, "").in_file(&file.path));
        }
        let frame = loaded.header.as_ref().map(|_| Rect::of_size(width, height));
        let read = |row: &rows::Row| self.object(row, frame).map_err(|finding| finding.at(&file.path, row.line));
        let objects = Vec::from_iter(rows.iter().filter_map(|row| report.check_shape(read(row))));
        // It shows objects, so it must not be learnt as a background.
        if objects.is_empty() && !rows.is_empty() && !report.has_errors() {
            report.count_image_left_out(Some(split));
            return None;
        }
        item.objects = checks::objects(objects, frame, &file.path, report);
        item.label_file = Some(file.path.clone());
        Some(item)
    }

    fn object(&self, row: &rows::Row, frame: Option<Rect>) -> Result<Object, Finding> {
        let frame = frame.unwrap_or(Rect::of_size(NOMINAL_SIDE, NOMINAL_SIDE));
        let mut object = match self.format {
            Format::Dota => dota::object(row, self.classes)?,
            _ => yolo::object(row, self.format, &frame, self.classes)?,
        };
        if !object.keypoints.is_empty()
            && let Some(order) = self.point_orders.get(yolo::class_id(row)?)
        {
            object.keypoints = order.iter().map(|&point| object.keypoints[point]).collect();
        }
        Ok(Object { place: Place::at(row.line), ..object })
    }
}
