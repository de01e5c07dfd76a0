//! The image and category ids in COCO results. A scorer matches results to labels by these alone.

use crate::data::LabelSchema;
use crate::files::resolved;
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_findings::files::read_text;
use plumbline_vision::dataset::{Dataset, Item};
use plumbline_vision::merge::match_classes;
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub struct CocoIds {
    /// By the image's path, as it was given.
    of_images: HashMap<PathBuf, Ids>,
    /// Those of the training set.
    categories: Rc<[Option<Value>]>,
}

pub struct Ids {
    pub image: Value,
    /// For each of the model's classes. `None` if the data set has no such class.
    pub categories: Rc<[Option<Value>]>,
}

/// Ids are copied from the label file as they stand there: `"7"` is not `7` to a scorer, and files of one data set
/// may number their categories differently.
#[derive(Deserialize)]
struct LabelFile {
    images: Vec<Entry>,
    categories: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    id: Value,
    #[serde(default, alias = "file_name")]
    name: Value,
}

impl Entry {
    fn name(&self) -> String {
        self.name.as_str().map_or_else(|| self.name.to_string(), |name| name.trim().to_owned())
    }
}

impl CocoIds {
    /// Without a data set, the categories are those of the training set.
    pub fn new(images: &[PathBuf], schema: &LabelSchema, dataset: Option<&Dataset>) -> Result<Self> {
        let id = |class: usize| schema.category_ids.as_ref().and_then(|ids| ids.get(class).copied());
        let categories: Rc<[_]> =
            (0..schema.classes.len()).map(|class| Some(id(class).unwrap_or(class as u64).into())).collect();
        let ids = match dataset {
            Some(dataset) => of_dataset(images, &schema.classes, dataset)?,
            None => {
                images.iter().map(|image| Ids { image: id_from_name(image), categories: categories.clone() }).collect()
            }
        };
        let mut taken = HashMap::new();
        for (image, ids) in images.iter().zip(&ids) {
            if let Some(first) = taken.insert(ids.image.to_string(), image) {
                let message = format!(
                    "`{}` and `{}` would both be image {} in this format",
                    first.display(),
                    image.display(),
                    ids.image
                );
                return Err(Finding::error(
                    Code::NameClash,
                    message,
                    "use --format json, or predict the images folder by folder",
                )
                .into());
            }
        }
        Ok(Self { of_images: images.iter().cloned().zip(ids).collect(), categories })
    }

    pub fn of(&self, image: &Path) -> &Ids {
        &self.of_images[image]
    }

    /// A video's frame has its name as its id.
    pub fn of_frame(&self, name: String) -> Ids {
        Ids { image: name.into(), categories: self.categories.clone() }
    }
}

/// COCO's own files are named by their ids.
fn id_from_name(image: &Path) -> Value {
    let stem = image.file_stem().unwrap_or_default().to_string_lossy();
    stem.parse::<u64>().map_or_else(|_| stem.as_ref().into(), Value::from)
}

fn of_dataset(images: &[PathBuf], classes: &[String], dataset: &Dataset) -> Result<Vec<Ids>> {
    let (mut by_path, mut by_name) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for item in dataset.splits.iter().flat_map(|split| &split.items) {
        by_path.insert(resolved(&item.image), item);
        by_name.entry(item.image.file_name()).or_default().push(item);
    }
    let id = |class: usize| dataset.category_ids.as_ref().map_or(class as u64, |ids| ids[class]).into();
    let numbered: Rc<[_]> = match_classes(classes, &dataset.classes).into_iter().map(|class| class.map(id)).collect();

    let (mut files, mut all) = (HashMap::new(), Vec::new());
    for image in images {
        let namesakes = by_name.get(&image.file_name()).map_or(&[][..], Vec::as_slice);
        let Some(item) = by_path.get(&resolved(image)).copied().or_else(|| only_copy(image, namesakes)) else {
            let message =
                "this image is not in the data set that --data names, or its name is ambiguous there, so it has no id";
            return Err(Finding::error(
                Code::NameClash,
                message,
                "predict on the data set's own images, or leave --data out",
            )
            .in_file(image)
            .into());
        };
        let file = item
            .label_file
            .as_deref()
            .and_then(|path| files.entry(path).or_insert_with(|| FileIds::read(path, classes)).as_ref());
        let ids = match file.and_then(|file| Some((file.image_id(item)?, file))) {
            Some((image, file)) => Ids { image, categories: file.categories.clone() },
            None => {
                Ids { image: item.id.map_or_else(|| id_from_name(image), Value::from), categories: numbered.clone() }
            }
        };
        if ids.categories.iter().all(Option::is_none) {
            let help = format!("the checkpoint's classes are: {}", classes.join(", "));
            return Err(Finding::error(Code::Classes, "the data set has none of the checkpoint's classes", help).into());
        }
        all.push(ids);
    }
    Ok(all)
}

/// For an image that lies elsewhere than the data set: the one item of its name that has the same bytes.
fn only_copy<'a>(image: &Path, namesakes: &[&'a Item]) -> Option<&'a Item> {
    let bytes = fs::read(image).ok()?;
    let mut copies = namesakes.iter().filter(|item| fs::read(&item.image).is_ok_and(|theirs| theirs == bytes));
    copies.next().copied().filter(|_| copies.next().is_none())
}

/// The ids in one COCO file.
struct FileIds {
    /// The entries of its images, by their file names without the extension.
    images: HashMap<String, Vec<(PathBuf, Value)>>,
    categories: Rc<[Option<Value>]>,
}

fn plain_stem(path: &Path) -> String {
    path.file_stem().map(OsStr::to_string_lossy).unwrap_or_default().to_lowercase()
}

impl FileIds {
    /// `None` for a label file of another format.
    fn read(path: &Path, classes: &[String]) -> Option<Self> {
        let file: LabelFile = serde_json::from_str(&read_text(path, 4 << 30).ok()?.text).ok()?;
        // Of two categories with one name, Roboflow's first is an unused placeholder.
        let by_name: HashMap<_, _> = file.categories.iter().map(|entry| (entry.name(), &entry.id)).collect();
        let (names, ids): (Vec<_>, Vec<_>) = by_name.into_iter().unzip();
        let categories = match_classes(classes, &names).into_iter().map(|index| Some(ids[index?].clone())).collect();
        let mut images = HashMap::<_, Vec<_>>::new();
        for entry in file.images {
            let path = PathBuf::from(entry.name().replace('\\', "/"));
            images.entry(plain_stem(&path)).or_default().push((path, entry.id));
        }
        Some(Self { images, categories })
    }

    /// Of the entry whose path ends most like the item's.
    fn image_id(&self, item: &Item) -> Option<Value> {
        let shared_end =
            |path: &Path| path.iter().rev().zip(item.image.iter().rev()).take_while(|(a, b)| a == b).count();
        let has_its_number =
            |id: &Value| item.id.is_some_and(|own| id.to_string().trim_matches('"') == own.to_string());
        let entries = self.images.get(&plain_stem(&item.image)).into_iter().flatten();
        let entry = entries.max_by_key(|(path, id)| (has_its_number(id), shared_end(path)));
        entry.map(|(_, id)| id.clone()).or(item.id.map(Value::from))
    }
}
