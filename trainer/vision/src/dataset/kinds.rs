//! Turning labels as they were read into the one kind that is wanted.

use super::report::Report;
use super::{Dataset, Kind, Object};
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

/// Whether the labels can be read as this kind. Anything has a box.
pub(super) fn can_be(dataset: &Dataset, kind: Kind) -> bool {
    match kind {
        Kind::Boxes | Kind::Oriented => true,
        Kind::Masks => objects(dataset).any(|object| object.outline.is_some()),
        Kind::Keypoints => objects(dataset).any(has_points),
    }
}

/// The richest kind that the labels were drawn as.
pub(super) fn likeliest(dataset: &Dataset) -> Kind {
    // Some tools give each box its own four corners as a polygon.
    let is_shaped = |object: &Object| {
        let Some(outline) = &object.outline else { return false };
        let (points, corners) = (|| outline.parts().iter().flatten().flatten(), object.shape.envelope().corners());
        let apart = |a: &Point, b: &Point| (a[0] - b[0]).abs() + (a[1] - b[1]).abs() > 1.0;
        points().any(|point| corners.iter().all(|corner| apart(point, corner)))
            || corners.iter().any(|corner| points().all(|point| apart(point, corner)))
    };
    if can_be(dataset, Kind::Keypoints) {
        Kind::Keypoints
    } else if objects(dataset).any(is_shaped)
        && 2 * objects(dataset).filter(|object| object.outline.is_some()).count() >= objects(dataset).count()
    {
        Kind::Masks
    } else if objects(dataset).any(|object| matches!(object.shape, Shape::Quad(_))) {
        Kind::Oriented
    } else {
        Kind::Boxes
    }
}

/// Leaves each object with what its kind needs and nothing else. `None` if the labels lack that.
pub(super) fn settle(mut dataset: Dataset, wanted: Option<Kind>, place: &Path, report: &mut Report) -> Option<Dataset> {
    let drawn = dataset.kind;
    let kind = wanted.unwrap_or(drawn);
    if !can_be(&dataset, kind) {
        // Rows that could not be read may be the ones that hold it.
        if report.errors() == 0 {
            let message = format!("the labels hold {}, but no {}", likeliest(&dataset).plural(), kind.plural());
            let help = format!("export labels that have them, or pass --task {}", likeliest(&dataset).task());
            report.add(Finding::error(Code::TaskLabels, message, help).in_file(place));
        }
        return None;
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
        report
            .add(Finding::warning(Code::TaskLabels, message, "label the angles, or pass --task detect").in_file(place));
    }
    for item in dataset.splits.iter_mut().flat_map(|split| &mut split.items) {
        for object in &mut item.objects {
            if kind == Kind::Masks && object.outline.is_none() {
                let message = "objects with a box but no outline, whose mask is the whole box";
                let help = "draw their outlines, or pass --task detect";
                report.tally(Finding::warning(Code::OutlineMissing, message, help).in_file(&item.image));
            }
            convert(object, kind);
        }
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

fn convert(object: &mut Object, kind: Kind) {
    let (outline, corners) = (object.outline.take(), object.shape.corners());
    object.shape = match kind {
        Kind::Oriented => {
            let tightest = outline.as_ref().and_then(|outline| outline.smallest_box());
            Shape::Quad(tightest.map_or(corners, |tightest| tightest.corners()))
        }
        _ => Shape::Upright(object.shape.envelope()),
    };
    if kind == Kind::Masks {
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
