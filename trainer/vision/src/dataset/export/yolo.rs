//! Writing YOLO rows.

use super::{cut_to, label_file, point_names, reach, save};
use crate::dataset::text::FRACTIONS;
use crate::dataset::{Dataset, Item, Object, Split};
use crate::geometry::{Point, Rect, Shape};
use plumbline_findings::Finding;
use std::path::Path;

pub(super) fn write(split: &Split, dataset: &Dataset, root: &Path) -> Result<(), Finding> {
    let folder = root.join(&split.name).join("labels");
    for item in &split.items {
        let rows = item.objects.iter().map(|object| row(object, item, point_names(dataset).len()));
        save(&label_file(&folder, item, "txt"), &String::from_iter(rows))?;
    }
    Ok(())
}

/// A fraction far outside 0 to 1 would be read as pixels. Tells `lose` of each change, and returns whether the object
/// is written.
pub(super) fn fit(object: &mut Object, frame: Rect, lose: &mut impl FnMut(&str)) -> bool {
    let (reach, is_oriented) = (reach(object), matches!(object.shape, Shape::Quad(_)));
    let size = if is_oriented { [0.0; 2] } else { [reach.width(), reach.height()] };
    let is_readable = |&[x, y]: &Point| FRACTIONS.contains(&(x / frame.x2)) && FRACTIONS.contains(&(y / frame.y2));
    if reach.corners().iter().chain([&size]).all(is_readable) {
        return true;
    }
    lose(if is_oriented {
        "oriented boxes that reach far past the image's edge, which are left out"
    } else {
        "objects that reach far past the image's edge, which are cut there"
    });
    cut_to(object, frame)
}

fn row(object: &Object, item: &Item, points: usize) -> String {
    let pair = |[x, y]: Point| format!(" {:.6} {:.6}", x / f64::from(item.width), y / f64::from(item.height));
    let pairs = match (&object.outline, object.shape) {
        (Some(outline), _) => {
            let mut polygon = outline.joined(item.width, item.height);
            // Four points would be read as an oriented box, and fewer than three as no polygon.
            if polygon.len() == 4 {
                polygon.push(polygon[0]);
            }
            if polygon.is_empty() { object.shape.corners().to_vec() } else { polygon }
        }
        (None, Shape::Quad(corners)) => corners.to_vec(),
        (None, Shape::Upright(rect)) => {
            vec![[(rect.x1 + rect.x2) / 2.0, (rect.y1 + rect.y2) / 2.0], [rect.width(), rect.height()]]
        }
    };
    let mut row = object.class.to_string();
    row.extend(pairs.into_iter().map(pair));
    for point in (0..points).map(|point| object.keypoints.get(point).filter(|point| point.is_labelled())) {
        row += &point.map_or(" 0 0 0".to_owned(), |point| format!("{} {}", pair(point.at), point.visibility));
    }
    row + "\n"
}
