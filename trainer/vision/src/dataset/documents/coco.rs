//! COCO JSON: lists of images, categories and annotations that refer to each other by id.

mod segmentation;

use super::catalogue::Catalogue;
use super::json::{Id, Json, Number, Whole};
use super::{Place, Sheet, malformed, stated_size, turned};
use crate::Code;
use crate::dataset::report::{Report, quoted};
use crate::dataset::{Kind, Object, Skeleton, skeleton, vet};
use crate::files;
use crate::geometry::{Keypoint, Outline, Rect};
use plumbline_findings::Finding;
use segmentation::Segmentation;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

/// Annotations are parsed on all cores, this many at a time.
const BATCH: usize = 8192;

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow)]
    images: Vec<&'a RawValue>,
    #[serde(borrow, default)]
    annotations: Vec<&'a RawValue>,
    #[serde(borrow)]
    categories: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Image {
    id: Id,
    file_name: Option<String>,
    /// LVIS has only this.
    coco_url: Option<String>,
    width: Option<Number>,
    height: Option<Number>,
}

#[derive(Deserialize)]
struct Category {
    id: Id,
    name: Id,
    keypoints: Option<Vec<Id>>,
    skeleton: Option<Vec<Vec<Number>>>,
    #[serde(alias = "oks_sigmas")]
    sigmas: Option<Vec<Number>>,
    flip_idx: Option<Vec<Whole>>,
}

#[derive(Deserialize)]
struct Annotation {
    id: Option<Id>,
    image_id: Id,
    category_id: Id,
    bbox: Option<Vec<Number>>,
    area: Option<Number>,
    iscrowd: Option<Number>,
    difficult: Option<Number>,
    segmentation: Option<Segmentation>,
    keypoints: Option<Vec<Number>>,
    attributes: Option<serde_json::Value>,
}

/// What a category id stands for in the catalogue.
struct Known {
    class: usize,
    slots: Vec<usize>,
}

pub(super) fn parse<'a>(
    file: &'a Path,
    text: &str,
    wanted: Option<Kind>,
    catalogue: &mut Catalogue,
    report: &mut Report,
) -> Result<Vec<Sheet<'a>>, Finding> {
    let json = Json::new(file, text);
    let lists: File = json.whole()?;
    let errors = report.errors();
    let mut categories = categories(file, &json, &lists.categories, catalogue, report);
    let (mut sheets, mut by_id) = (Vec::new(), HashMap::new());
    for &entry in &lists.images {
        let Some(image) = report.check(json.entry::<Image>(entry, "image")) else { continue };
        let (line, id) = (json.line(entry), image.id.number());
        let size = stated_size(image.width.map(|width| width.0), image.height.map(|height| height.0));
        match image.file_name.or(image.coco_url) {
            None => report.add(malformed("an image has no `file_name`", "give its path").at(file, line)),
            Some(name) if by_id.insert(image.id, sheets.len()).is_some() => {
                let message = format!("{} has the id of an earlier image", quoted(&name));
                report.add(malformed(message, "give each image an id of its own").at(file, line));
            }
            Some(name) => sheets.push(Sheet { id, size, ..Sheet::new(file, line, name) }),
        }
    }
    // Every annotation of a faulty image or category would be reported again.
    if report.errors() > errors {
        return Ok(Vec::new());
    }
    let sizes: Vec<_> = sheets.iter().map(|sheet| sheet.size).collect();
    let parse = |entry: &&RawValue| {
        let mut annotation: Annotation = json.entry(entry, "annotation")?;
        let place = Place { line: json.line(entry), id: annotation.id.as_ref().and_then(Id::number) };
        let size = by_id.get(&annotation.image_id).and_then(|&index| sizes[index]);
        let outline = annotation.segmentation.take().map_or(Ok(None), |segmentation| segmentation.outline(size));
        Ok((place, annotation, outline.map_err(|finding| place.mark(finding, file))?))
    };
    for parsed in lists.annotations.chunks(BATCH).flat_map(|batch| files::in_parallel(batch, parse)) {
        let Some((place, annotation, outline)) = report.check(parsed) else { continue };
        let Some(sheet) = by_id.get(&annotation.image_id).map(|&index| &mut sheets[index]) else {
            let message = "annotations whose `image_id` is not among the images, left out";
            report
                .tally(place.mark(Finding::warning(Code::LabelOrphan, message, "list the image, or remove it"), file));
            continue;
        };
        let Some(known) = categories.get_mut(&annotation.category_id) else {
            let message = format!("there is no category with the id {}", quoted(&annotation.category_id.to_string()));
            report.add(place.mark(Finding::error(Code::ClassId, message, "add it to `categories`"), file));
            continue;
        };
        catalogue.use_id(known.class, annotation.category_id.number());
        let object = annotation.object(known, outline, catalogue).map_err(|finding| place.mark(finding, file));
        if let Some(mut object) = report.check(object) {
            // Outlines are most of the memory.
            object.outline.take_if(|_| wanted == Some(Kind::Boxes));
            sheet.objects.push((place, object));
        }
    }
    Ok(sheets)
}

fn categories<'a>(
    file: &Path,
    json: &Json<'a>,
    entries: &[&'a RawValue],
    catalogue: &mut Catalogue,
    report: &mut Report,
) -> HashMap<Id, Known> {
    let (mut by_id, mut classes) = (HashMap::<Id, Known>::new(), HashSet::new());
    for &entry in entries {
        let here = |finding: Finding| finding.at(file, json.line(entry));
        let Some(category) = report.check(json.entry::<Category>(entry, "category")) else { continue };
        let Some(known) = report.check(category.enter(catalogue).map_err(here)) else { continue };
        let (class, name) = (known.class, quoted(&category.name.to_string()));
        match category.limbs(&known.slots) {
            Some(limbs) => catalogue.limbs.extend(limbs),
            None => {
                let message = format!("the `skeleton` of {name} is not pairs of its points, so no limbs are drawn");
                report.add(here(Finding::warning(
                    Code::Skeleton,
                    message,
                    "write pairs that count from 1, as [[1, 2]]",
                )));
            }
        }
        match by_id.insert(category.id, known) {
            Some(other) if other.class != class => {
                let message = format!("{name} has the id of an earlier category");
                report.add(here(Finding::error(Code::ClassNames, message, "give each category an id of its own")));
            }
            None if !classes.insert(class) => {
                let message = "categories merged with an earlier one of the same name";
                report.tally(here(Finding::note(Code::ClassMerged, message, format!("{name} is one"))));
            }
            _ => {}
        }
    }
    by_id
}

impl Category {
    fn enter(&self, catalogue: &mut Catalogue) -> Result<Known, Finding> {
        let class = catalogue.class(&self.name.to_string(), self.id.number())?;
        let slots = catalogue.slots(&Vec::from_iter(self.keypoints.iter().flatten().map(Id::to_string)))?;
        if let Some(sigmas) = &self.sigmas {
            if sigmas.len() != slots.len() {
                let message = format!("{} sigmas are given for {} keypoints", sigmas.len(), slots.len());
                return Err(skeleton::fault(message, "give one for each"));
            }
            catalogue.sigmas.extend(slots.iter().zip(sigmas).map(|(&slot, sigma)| (slot, sigma.0)));
        }
        if let Some(mirror) = &self.flip_idx {
            let twins: Option<Vec<usize>> = mirror.iter().map(|point| slots.get(point.0 as usize).copied()).collect();
            let unfit = || skeleton::fault("`flip_idx` does not fit `keypoints`", "give each point's mirror, from 0");
            catalogue
                .mirror
                .extend(slots.iter().copied().zip(twins.filter(|twins| twins.len() == slots.len()).ok_or_else(unfit)?));
        }
        Ok(Known { class, slots })
    }

    fn limbs(&self, slots: &[usize]) -> Option<Vec<[usize; 2]>> {
        // COCO counts the points from 1, and some exports from 0.
        let first = usize::from(self.skeleton.iter().flatten().flatten().all(|point| point.0 != 0.0));
        let slot = |point: Number| slots.get((point.0 as usize).checked_sub(first)?).copied();
        let limb = |pair: &Vec<Number>| if let [from, to] = pair[..] { Some([slot(from)?, slot(to)?]) } else { None };
        self.skeleton.iter().flatten().map(limb).collect()
    }
}

impl Annotation {
    fn object(self, known: &mut Known, outline: Option<Outline>, catalogue: &mut Catalogue) -> Result<Object, Finding> {
        let keypoints = keypoints(&self.keypoints.unwrap_or_default(), &mut known.slots, catalogue)?;
        let stated = match self.bbox.as_deref().unwrap_or_default() {
            [] => None,
            &[Number(x), Number(y), Number(w), Number(h)] => {
                vet::coordinates(&[x, y, w, h])?;
                // A box dragged up or to the left has a negative side.
                Some(Rect::around(&[[x, y], [x + w, y + h]]))
            }
            other => {
                let help = "write [x, y, width, height], and a rotated box as a polygon in `segmentation`";
                return Err(malformed(format!("`bbox` has {} numbers", other.len()), help));
            }
        };
        let labelled = Vec::from_iter(keypoints.iter().filter(|point| point.is_labelled()).map(|point| point.at));
        let rect = (stated.filter(|rect| rect.area() > 0.0))
            .or_else(|| outline.as_ref().and_then(Outline::envelope))
            .or_else(|| (!labelled.is_empty()).then(|| Rect::around(&labelled)))
            .or(stated)
            .ok_or_else(|| malformed("the annotation has no `bbox`, `segmentation` or `keypoints`", "give it a box"))?;
        // CVAT writes a rotated box as the box before turning, and the angle.
        let degrees = self.attributes.and_then(|attributes| attributes.get("rotation")?.as_f64());
        let shape = turned(rect, degrees.filter(|_| outline.is_none()).unwrap_or(0.0));
        Ok(Object {
            difficult: self.difficult.is_some_and(|flag| flag.0 != 0.0),
            crowd: self.iscrowd.is_some_and(|flag| flag.0 != 0.0),
            area: self.area.map(|area| area.0).filter(|&area| area > 0.0),
            outline: outline.map(Arc::new),
            keypoints,
            ..Object::new(known.class, shape)
        })
    }
}

fn keypoints(values: &[Number], slots: &mut Vec<usize>, catalogue: &mut Catalogue) -> Result<Vec<Keypoint>, Finding> {
    if values.is_empty() {
        return Ok(Vec::new());
    }
    if slots.is_empty() && values.len().is_multiple_of(3) {
        *slots = catalogue.slots(&Skeleton::plain(values.len() / 3).names)?;
    }
    if values.len() != 3 * slots.len() {
        let message = format!("`keypoints` has {} numbers, and its category {} points", values.len(), slots.len());
        return Err(malformed(message, "write x, y and visibility for every point, and 0, 0, 0 for one not labelled"));
    }
    let mut keypoints = vec![Keypoint::default(); slots.iter().max().map_or(0, |last| last + 1)];
    for (&slot, &[Number(x), Number(y), Number(visibility)]) in slots.iter().zip(values.as_chunks().0) {
        vet::coordinates(&[x, y])?;
        keypoints[slot] = Keypoint { at: [x, y], visibility: visibility.ceil().clamp(0.0, 2.0) };
    }
    Ok(keypoints)
}
