//! Writing the labels of a split whose images are in `SPLIT/images`, so that they read back the same.

use super::classes::loose;
use super::{Dataset, Item, Object, Split};
use crate::files;
use crate::geometry::{Mask, Outline};
use plumbline_findings::Finding;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

/// `SPLIT/labelTxt`, and a `data.yaml` with the classes of `dataset`. DOTA has no crowds, so they are difficult.
pub(crate) fn dota(dataset: &Dataset, split: &Split, root: &Path) -> Result<(), Finding> {
    // JSON's strings are YAML's too.
    let names = String::from_iter(dataset.classes.iter().map(|name| format!("  - {}\n", json!(name))));
    save(&root.join("data.yaml"), format!("names:\n{names}"))?;
    let (words, folder) = (dota_words(&dataset.classes), root.join(&split.name).join("labelTxt"));
    fs::create_dir_all(&folder).map_err(|error| files::unwritable(&folder, error))?;
    let row = |object: &Object| {
        let corners = object.shape.corners().map(|[x, y]| format!("{x:.4} {y:.4} ")).concat();
        format!("{corners}{} {}\n", words[object.class], u8::from(object.difficult || object.crowd))
    };
    split.items.iter().try_for_each(|item| {
        let file = folder.join(item.image.file_name().unwrap_or_default()).with_extension("txt");
        save(&file, item.objects.iter().map(row).collect())
    })
}

/// Each class as one word of a row: its name with hyphens for spaces, or its id where that would not do.
fn dota_words(classes: &[String]) -> Vec<String> {
    let mut spellings: HashMap<String, usize> = HashMap::new();
    classes.iter().for_each(|name| *spellings.entry(loose(name)).or_default() += 1);
    let names: HashSet<&String> = classes.iter().collect();
    let word = |(id, name): (usize, &String)| {
        let plain =
            name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || " -_".contains(c));
        if plain && spellings[&loose(name)] == 1 {
            return name.replace(' ', "-");
        }
        // A name is looked up before an id, and a class may be called `3`.
        let mut word = id.to_string();
        while names.contains(&word) && word != *name {
            word.insert(0, '0');
        }
        word
    };
    classes.iter().enumerate().map(word).collect()
}

/// `SPLIT/_annotations.coco.json`, with the classes and skeleton of `dataset`, and an entry a line.
pub(crate) fn coco(dataset: &Dataset, split: &Split, root: &Path) -> Result<(), Finding> {
    let category_id = |class: usize| dataset.category_ids.as_ref().map_or(class as u64 + 1, |ids| ids[class]);
    let categories = dataset.classes.iter().enumerate().map(|(class, name)| {
        let mut category = json!({ "id": category_id(class), "name": name });
        if let Some(skeleton) = &dataset.skeleton {
            category["keypoints"] = json!(skeleton.names);
            category["skeleton"] = skeleton.limbs.iter().map(|limb| json!(limb.map(|point| point + 1))).collect();
            category["sigmas"] = json!(skeleton.sigmas);
            category["flip_idx"] = json!(skeleton.mirror);
        }
        category
    });
    let numbered = || (1u64..).zip(&split.items);
    let images = numbered().map(|(id, item)| {
        let name = format!("images/{}", item.image.file_name().unwrap_or_default().display());
        json!({ "id": id, "file_name": name, "width": item.width, "height": item.height })
    });
    let objects = numbered().flat_map(|(id, item)| item.objects.iter().map(move |object| (id, item, object)));
    let annotations = (1u64..).zip(objects).map(|(id, (image_id, item, object))| {
        let mut annotation = json!({ "id": id, "image_id": image_id, "category_id": category_id(object.class) });
        describe(&mut annotation, object, item);
        annotation
    });
    let [images, categories, annotations] = [list(images), list(categories), list(annotations)];
    let text = format!("{{\"images\": {images}, \"categories\": {categories}, \"annotations\": {annotations}}}\n");
    save(&root.join(&split.name).join("_annotations.coco.json"), text)
}

fn describe(annotation: &mut Value, object: &Object, item: &Item) {
    let rect = object.shape.envelope();
    let pixels = || object.mask(item.width, item.height).map(|mask| mask.area() as f64);
    annotation["bbox"] = json!([rect.x1, rect.y1, rect.width(), rect.height()]);
    annotation["area"] = json!(object.area.or_else(pixels).unwrap_or(rect.area()));
    annotation["iscrowd"] = json!(u8::from(object.crowd));
    annotation["difficult"] = json!(u8::from(object.difficult));
    if let Some(outline) = &object.outline {
        annotation["segmentation"] = segmentation(outline, object.crowd, item);
    }
    if !object.keypoints.is_empty() {
        let values = object
            .keypoints
            .iter()
            .flat_map(|point| [json!(point.at[0]), json!(point.at[1]), json!(point.visibility as u8)]);
        annotation["keypoints"] = values.collect();
        annotation["num_keypoints"] = json!(object.keypoints.iter().filter(|point| point.is_labelled()).count());
    }
}

/// COCO's polygons cannot have holes, and its crowds are run lengths.
fn segmentation(outline: &Outline, crowd: bool, item: &Item) -> Value {
    if crowd || outline.parts().iter().any(|rings| rings.len() > 1) {
        let mask = Mask::as_scored(outline, item.width, item.height);
        if mask.area() > 0 {
            return json!({ "size": [item.height, item.width], "counts": mask.coco_counts() });
        }
    }
    outline.parts().iter().flatten().map(|ring| json!(ring.as_flattened())).collect()
}

fn list(entries: impl Iterator<Item = Value>) -> String {
    let lines = entries.enumerate().map(|(index, entry)| format!("{}\n{entry}", if index == 0 { "" } else { "," }));
    format!("[{}\n]", String::from_iter(lines))
}

fn save(file: &Path, text: String) -> Result<(), Finding> {
    fs::write(file, text).map_err(|error| files::unwritable(file, error))
}
