//! Turning labels as they were read into the one kind that is wanted.

use super::report::{self, Report};
use super::{Dataset, Item, Kind, Object};
use crate::Code;
use crate::geometry::{Outline, Point, Shape};
use plumbline_findings::Finding;
use std::path::Path;
use std::sync::Arc;

impl Kind {
    fn task(self) -> &'static str {
        match self {
            Self::Boxes => "detect",
            Self::Oriented => "obb",
            Self::Masks => "segment",
            Self::Keypoints => "pose",
        }
    }

    fn plural(self) -> &'static str {
        match self {
            Self::Boxes => "upright boxes",
            Self::Oriented => "oriented boxes",
            Self::Masks => "masks",
            Self::Keypoints => "keypoints",
        }
    }
}

/// Whether the labels can be read as this kind. Every object has a box.
pub(super) fn can_be(dataset: &Dataset, kind: Kind) -> bool {
    match kind {
        Kind::Boxes | Kind::Oriented => true,
        Kind::Masks => objects(dataset).any(|object| object.outline.is_some()),
        Kind::Keypoints => objects(dataset).any(has_points),
    }
}

/// The most detailed kind that the labels were drawn as.
pub(super) fn likeliest(dataset: &Dataset) -> Kind {
    let is_quad = |object: &Object| matches!(object.shape, Shape::Quad(_));
    let outlined = || objects(dataset).filter(|object| object.outline.is_some() && !is_quad(object));
    if can_be(dataset, Kind::Keypoints) {
        Kind::Keypoints
    } else if outlined().any(|object| !is_outlined_by_its_box(object))
        && 2 * outlined().count() >= objects(dataset).count()
    {
        Kind::Masks
    } else if objects(dataset).any(is_quad) {
        Kind::Oriented
    } else {
        Kind::Boxes
    }
}

/// Some tools give each box its own four corners as a polygon.
fn is_outlined_by_its_box(object: &Object) -> bool {
    let points = || object.outline.iter().flat_map(|outline| outline.vertices());
    let corners = object.shape.envelope().corners();
    let is_near = |a: Point, b: Point| (a[0] - b[0]).abs() + (a[1] - b[1]).abs() <= 1.0;
    points().all(|point| corners.iter().any(|&corner| is_near(point, corner)))
        && corners.iter().all(|&corner| points().any(|point| is_near(point, corner)))
}

/// Leaves each object with what its kind needs and nothing else. `None` if the labels lack that.
pub(super) fn convert_all(
    mut dataset: Dataset,
    wanted: Option<Kind>,
    place: &Path,
    report: &mut Report,
) -> Option<Dataset> {
    let drawn = dataset.kind;
    let mut kind = wanted.unwrap_or(drawn);
    if !can_be(&dataset, kind) {
        // After an error, what is lacking may be in the rows that could not be read.
        if !report.has_errors() {
            let message = format!("the labels hold {}, but no {}", likeliest(&dataset).plural(), kind.plural());
            let help = format!("export labels that have them, or pass --task {}", likeliest(&dataset).task());
            report.add(Finding::error(Code::TaskLabels, message, help).in_file(place));
        }
        return None;
    }
    if kind == Kind::Masks && !require_outlines(&mut dataset, wanted.is_some(), report) {
        kind = wanted.unwrap_or(Kind::Boxes);
    }
    let has_outlines = can_be(&dataset, Kind::Masks);
    if wanted.is_none() && (has_outlines || kind == Kind::Keypoints) {
        let others = [Kind::Boxes, Kind::Oriented, Kind::Masks].into_iter();
        let others = others.filter(|&other| other != kind && (other == Kind::Boxes || has_outlines));
        let flags = Vec::from_iter(others.map(|other| format!("--task {} for {}", other.task(), other.plural())));
        let message = format!("the labels are read as {}, for --task {}", kind.plural(), kind.task());
        report.add(Finding::note(Code::TaskChosen, message, format!("pass {}", flags.join(", or "))).in_file(place));
    }
    if kind == Kind::Oriented && drawn != kind && !has_outlines {
        let message = "the labels are upright boxes, so every oriented box is upright too";
        let help = "label the angles, or pass --task detect";
        report.add(Finding::warning(Code::TaskLabels, message, help).in_file(place));
    }
    for item in dataset.splits.iter_mut().flat_map(|split| &mut split.items) {
        item.objects.iter_mut().for_each(|object| convert(object, kind));
    }
    dataset.kind = kind;
    dataset.skeleton.take_if(|_| kind != Kind::Keypoints);
    if dataset.skeleton.as_ref().is_some_and(|skeleton| skeleton.mirror.is_none()) {
        let message = "no flip pairs are known for the keypoints, so images are not flipped";
        let help = "give `flip_idx`, or name the points in pairs, as `left_eye` and `right_eye`";
        report.add(Finding::note(Code::SkeletonUnpaired, message, help).in_file(place));
    }
    Some(dataset)
}

/// Leaves out the images in which an object has no outline, if they are few. Returns whether masks can be learnt.
///
/// The whole image goes, because the box would be a wrong mask, and without its box the object would be background.
fn require_outlines(dataset: &mut Dataset, masks_were_asked_for: bool, report: &mut Report) -> bool {
    fn lacking(item: &Item) -> Option<&Object> {
        item.objects.iter().find(|object| object.outline.is_none() && !object.crowd)
    }
    let items = || dataset.splits.iter().flat_map(|split| &split.items);
    let incomplete = items().filter_map(lacking).count();
    let keeps_objects = |items: &[Item]| items.iter().any(|item| !item.objects.is_empty() && lacking(item).is_none());
    let few = incomplete == 0
        || report::is_tolerated(incomplete, items().count() - incomplete)
            && dataset.splits.iter().all(|split| keeps_objects(&split.items));
    for (item, object) in items().filter_map(|item| Some((item, lacking(item)?))) {
        let file = item.label_file.as_deref().unwrap_or(&item.image);
        if few {
            let message = "the object has a box but no outline; the image is left out";
            let help = "draw its outline, or pass --task detect";
            report.add(object.place.mark(Finding::warning(Code::OutlineMissing, message, help), file));
        } else if masks_were_asked_for {
            let message = "images with an object that has a box but no outline";
            let help = "draw the outlines, or pass --task detect";
            report.tally(object.place.mark(Finding::error(Code::OutlineMissing, message, help), file));
        } else {
            let message = "all labels are read as boxes, because of images with an object that has no outline";
            let help = "to learn masks, draw the missing outlines";
            report.tally(object.place.mark(Finding::warning(Code::OutlineMissing, message, help), file));
        }
    }
    if few {
        dataset.splits.iter_mut().for_each(|split| split.items.retain(|item| lacking(item).is_none()));
    }
    few
}

fn convert(object: &mut Object, kind: Kind) {
    let (outline, corners) = (object.outline.take(), object.shape.corners());
    object.shape = match kind {
        Kind::Oriented if matches!(object.shape, Shape::Quad(_)) => object.shape,
        Kind::Oriented => {
            let tightest = outline.as_ref().and_then(|outline| outline.smallest_box());
            Shape::Quad(tightest.map_or(corners, |tightest| tightest.corners()))
        }
        _ => Shape::Upright(object.shape.envelope()),
    };
    if kind == Kind::Masks {
        // A crowd with no outline is ignored over its whole box.
        object.outline = outline.or_else(|| Some(Arc::new(Outline::polygons(vec![corners.to_vec()]))));
    }
    if kind != Kind::Keypoints {
        object.keypoints = Vec::new();
    }
}

fn objects(dataset: &Dataset) -> impl Iterator<Item = &Object> {
    dataset.splits.iter().flat_map(|split| &split.items).flat_map(|item| &item.objects)
}

fn has_points(object: &Object) -> bool {
    object.keypoints.iter().any(|keypoint| keypoint.is_labelled())
}
