//! Writing COCO JSON.

use super::{file_name, json_list, point_names, save};
use crate::dataset::{Dataset, Item, Object, Split};
use crate::geometry::{Mask, Outline, Shape};
use plumbline_findings::Finding;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::Path;

/// Writes `SPLIT/_annotations.coco.json`, with the classes and the skeleton of `dataset`.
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
    let own_ids: HashSet<u64> = split.items.iter().filter_map(|item| item.id).collect();
    let keeps_ids = own_ids.len() == split.items.len();
    let numbered =
        || (1u64..).zip(&split.items).map(|(number, item)| (item.id.filter(|_| keeps_ids).unwrap_or(number), item));
    let images = numbered().map(|(id, item)| {
        let name = format!("images/{}", file_name(item));
        json!({ "id": id, "file_name": name, "width": item.width, "height": item.height })
    });
    let objects = numbered().flat_map(|(id, item)| item.objects.iter().map(move |object| (id, item, object)));
    let annotations = (1u64..).zip(objects).map(|(id, (image_id, item, object))| {
        let mut annotation = json!({ "id": id, "image_id": image_id, "category_id": category_id(object.class) });
        describe(&mut annotation, object, item, point_names(dataset).len());
        annotation
    });
    let [images, categories, annotations] = [json_list(images), json_list(categories), json_list(annotations)];
    let text = format!(
        "{{\"info\": {{}}, \"images\": {images}, \"categories\": {categories}, \"annotations\": {annotations}}}\n"
    );
    save(&root.join(&split.name).join("_annotations.coco.json"), &text)
}

fn describe(annotation: &mut Value, object: &Object, item: &Item, points: usize) {
    let rect = object.shape.envelope();
    let pixels = || object.mask(item.width, item.height).map(|mask| mask.area() as f64);
    annotation["bbox"] = json!([rect.x1, rect.y1, rect.width(), rect.height()]);
    annotation["area"] = json!(object.area.or_else(pixels).unwrap_or(rect.area()));
    annotation["iscrowd"] = json!(u8::from(object.crowd));
    annotation["difficult"] = json!(u8::from(object.difficult));
    if let Some(outline) = &object.outline {
        annotation["segmentation"] = segmentation(outline, object.crowd, item);
    } else if let Shape::Quad(corners) = object.shape {
        annotation["segmentation"] = json!([corners.as_flattened()]);
        annotation["attributes"] = json!({"oriented": true});
    }
    // COCO's scorer needs the points of every object, and zeros for those that are not labelled.
    if points > 0 {
        let point =
            |index: usize| object.keypoints.get(index).copied().filter(|point| point.is_labelled()).unwrap_or_default();
        let values = (0..points)
            .map(point)
            .flat_map(|point| [json!(point.at[0]), json!(point.at[1]), json!(point.visibility as u8)]);
        annotation["keypoints"] = values.collect();
        annotation["num_keypoints"] = json!(object.keypoints.iter().filter(|point| point.is_labelled()).count());
    }
}

/// COCO's polygons cannot have holes, and its crowds are run lengths.
fn segmentation(outline: &Outline, crowd: bool, item: &Item) -> Value {
    if crowd || outline.has_holes() {
        let mask = Mask::as_scored(outline, item.width, item.height);
        if mask.area() > 0 {
            return json!({ "size": [item.height, item.width], "counts": mask.coco_counts() });
        }
    }
    outline.simple_polygons().iter().map(|polygon| json!(polygon.as_flattened())).collect()
}
