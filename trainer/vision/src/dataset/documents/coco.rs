//! COCO JSON: lists of images, categories and annotations that refer to each other by id.

mod boxes;
mod crowds;
mod segmentation;

use super::catalogue::Catalogue;
use super::json::{Flag, Id, Json, Number, Whole};
use super::{Context, Record, malformed, stated_size, turned};
use crate::dataset::box_order::BoxOrder;
use crate::dataset::report::{Report, quoted};
use crate::dataset::{Kind, Object, Place, Skeleton, checks, skeleton};
use crate::geometry::{Keypoint, Outline, Rect, Shape};
use crate::{Code, files};
use boxes::Boxes;
use crowds::{Crowds, Signs};
use plumbline_findings::Finding;
use segmentation::Segmentation;
use serde::Deserialize;
use serde_json::Value;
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
    #[serde(default, alias = "subset")]
    split: Value,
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
    bbox_mode: Option<Id>,
    iscrowd: Option<Flag>,
    difficult: Option<Flag>,
    segmentation: Option<Segmentation>,
    keypoints: Option<Vec<Number>>,
    #[serde(default)]
    attributes: Value,
}

/// As much of an annotation as tells which image has lost it.
#[derive(Deserialize)]
struct Owner {
    image_id: Id,
}

/// What a category id stands for in the catalogue.
struct Known {
    class: usize,
    slots: Vec<usize>,
}

pub(super) fn parse<'a>(file: &'a Path, text: &str, context: &mut Context) -> Result<Vec<Record<'a>>, Finding> {
    let Context { wanted, catalogue, report, .. } = context;
    let json = Json::new(file, text);
    let lists: File = json.whole()?;
    let failures = report.failures();
    let mut categories = categories(file, &json, &lists.categories, catalogue, report);
    // Every annotation of a faulty category would be reported again.
    if report.failures() > failures {
        return Ok(Vec::new());
    }
    let (mut records, by_id) = images(file, &json, &lists.images, report);
    let sizes: Vec<_> = records.iter().map(|record| record.size).collect();
    let parse = |entry: &&RawValue| {
        let mut annotation: Annotation = json.entry(entry, "annotation")?;
        let place = Place { line: json.line(entry), id: annotation.id.as_ref().and_then(Id::number) };
        let size = by_id.get(&annotation.image_id).copied().flatten().and_then(|index| sizes[index]);
        let segmentation = annotation.segmentation.take().unwrap_or_default();
        let is_run_lengths = segmentation.is_run_lengths();
        let outline = segmentation.outline(size).map_err(|finding| place.mark(finding, file))?;
        let signs = Signs::of(outline.as_ref(), is_run_lengths, &annotation.attributes, annotation.difficult.is_some());
        Ok((place, annotation, outline, signs))
    };
    let (mut boxes, mut crowds) = (Boxes::new(), Crowds::default());
    crowds.is_from_supervision = lists.categories.iter().all(|entry| entry.get().contains("\"common-objects\""));
    let parsed = lists.annotations.chunks(BATCH).flat_map(|batch| files::in_parallel(batch, parse));
    for (entry, parsed) in lists.annotations.iter().zip(parsed) {
        let Some((place, annotation, outline, signs)) = report.check_shape(parsed) else {
            let owner = json.entry::<Owner>(entry, "annotation").ok().and_then(|owner| *by_id.get(&owner.image_id)?);
            owner.into_iter().for_each(|index| records[index].is_damaged = true);
            continue;
        };
        let Some(&index) = by_id.get(&annotation.image_id) else {
            let message = "annotations whose `image_id` is not among the images, left out";
            report
                .tally(place.mark(Finding::warning(Code::LabelOrphan, message, "list the image, or remove it"), file));
            continue;
        };
        let Some(index) = index else { continue };
        let Some(known) = categories.get_mut(&annotation.category_id) else {
            let message = format!("there is no category with the id {}", quoted(&annotation.category_id.to_string()));
            report.add(place.mark(Finding::error(Code::ClassId, message, "add it to `categories`"), file));
            continue;
        };
        catalogue.use_id(known.class, annotation.category_id.number());
        let (plain_box, around_outline) = (annotation.plain_box(), outline.as_ref().and_then(Outline::envelope));
        let object =
            annotation.object(known, outline, sizes[index], catalogue).map_err(|finding| place.mark(finding, file));
        let Some(mut object) = records[index].check(object, report) else { continue };
        // Outlines are most of the memory.
        object.outline.take_if(|_| *wanted == Some(Kind::Boxes));
        let plain_box = plain_box.filter(|_| matches!(object.shape, Shape::Upright(_)));
        records[index].objects.push(Object { place, ..object });
        plain_box.into_iter().for_each(|values| boxes.add(&records, index, values, around_outline));
        crowds.add(&records, index, signs);
    }
    boxes.correct(&mut records, file, report);
    crowds.correct(&mut records, report);
    Ok(records)
}

/// The records, and the index of each image id among them. An image that could not be read has no index.
fn images<'a, 't>(
    file: &'a Path,
    json: &Json<'t>,
    entries: &[&'t RawValue],
    report: &mut Report,
) -> (Vec<Record<'a>>, HashMap<Id, Option<usize>>) {
    let (mut records, mut by_id) = (Vec::new(), HashMap::new());
    for &entry in entries {
        let Some(image) = report.check_image(json.entry::<Image>(entry, "image"), None) else { continue };
        let (line, id) = (json.line(entry), image.id.number());
        let unnamed = || malformed("an image has no `file_name`", "give its path").at(file, line);
        let name = report.check_image(image.file_name.or(image.coco_url).ok_or_else(unnamed), None);
        let is_repeated = by_id.insert(image.id, name.as_ref().map(|_| records.len())).is_some();
        let Some(name) = name else { continue };
        if is_repeated {
            let message = format!("{} has the id of an earlier image", quoted(&name));
            report.add(malformed(message, "give each image an id of its own").at(file, line));
        }
        let size = stated_size(image.width.map(|width| width.0), image.height.map(|height| height.0));
        let subset = image.split.as_str().filter(|name| !name.is_empty()).map(str::to_owned);
        records.push(Record { id, size, subset, ..Record::new(file, line, name) });
    }
    (records, by_id)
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
            let mirrors: Option<Vec<usize>> = mirror.iter().map(|point| slots.get(point.0 as usize).copied()).collect();
            let unfit = || skeleton::fault("`flip_idx` does not fit `keypoints`", "give each point's mirror, from 0");
            catalogue.mirror.extend(
                slots.iter().copied().zip(mirrors.filter(|mirrors| mirrors.len() == slots.len()).ok_or_else(unfit)?),
            );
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
    /// The numbers of a `bbox` that has an area, unless `bbox_mode` says what they are.
    fn plain_box(&self) -> Option<[f64; 4]> {
        let values: [Number; 4] = self.bbox.as_deref()?.try_into().ok().filter(|_| self.bbox_mode.is_none())?;
        Some(values.map(|value| value.0)).filter(|[.., w, h]| w * h != 0.0)
    }

    fn object(
        self,
        known: &mut Known,
        outline: Option<Outline>,
        size: Option<[u32; 2]>,
        catalogue: &mut Catalogue,
    ) -> Result<Object, Finding> {
        let keypoints = keypoints(&self.keypoints.unwrap_or_default(), &mut known.slots, catalogue)?;
        let values = Vec::from_iter(self.bbox.iter().flatten().map(|value| value.0));
        checks::coordinates(&values)?;
        let stated = match (&self.bbox_mode, &values[..]) {
            (_, []) => None,
            (Some(mode), _) => Some(boxes::by_mode(mode, &values, size)?),
            (None, &[x, y, w, h]) => {
                // CVAT writes a rotated box as the box before turning, and the angle.
                let degrees = self.attributes["rotation"].as_f64().filter(|_| outline.is_none());
                Some(turned(BoxOrder::TopLeft.ordered_rect([x, y, w, h]), degrees.unwrap_or(0.0)))
            }
            (None, other) => {
                let help = "write [x, y, width, height], and a rotated box as a polygon in `segmentation`";
                return Err(malformed(format!("`bbox` has {} numbers", other.len()), help));
            }
        };
        let corners = outline.as_ref().filter(|_| self.attributes["oriented"] == true);
        let corners = corners.and_then(|outline| Vec::from_iter(outline.vertices()).try_into().ok());
        let labelled = Vec::from_iter(keypoints.iter().filter(|point| point.is_labelled()).map(|point| point.at));
        let shape = (corners.map(Shape::Quad))
            .or(stated.filter(|shape| shape.envelope().area() > 0.0))
            .or_else(|| outline.as_ref().and_then(Outline::envelope).map(Shape::Upright))
            .or_else(|| (!labelled.is_empty()).then(|| Shape::Upright(Rect::around(&labelled))))
            .or(stated)
            .ok_or_else(|| malformed("the annotation has no `bbox`, `segmentation` or `keypoints`", "give it a box"))?;
        Ok(Object {
            difficult: self.difficult.is_some_and(|flag| flag.0),
            crowd: self.iscrowd.is_some_and(|flag| flag.0),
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
        checks::coordinates(&[x, y])?;
        keypoints[slot] = Keypoint { at: [x, y], visibility: visibility.ceil().clamp(0.0, 2.0) };
    }
    Ok(keypoints)
}
