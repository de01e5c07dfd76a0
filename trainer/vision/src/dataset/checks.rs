//! The checks of single images and objects, which are the same for every format.

use super::Object;
use super::report::Report;
use crate::Code;
use crate::geometry::{Rect, Region, RotatedBox, Shape};
use crate::image::Header;
use image::metadata::Orientation;
use plumbline_findings::Finding;
use std::path::Path;

/// Larger than any image, and small enough to stay exact to a pixel in single precision.
const MAX_COORDINATE: f64 = 1e7;
const MAX_MASK_SIDE: u32 = 65_535;
/// In pixels, the side that a box gets if its keypoints lie on one line.
const LEAST_SKELETON_SIDE: f64 = 4.0;
/// Two shapes with this IoU are the same shape, written twice.
const COPY_IOU: f64 = 0.999;
/// Two shapes with this IoU were drawn around the same object.
const SAME_OBJECT_IOU: f64 = 0.95;
/// How many objects to its left an object is compared with. This keeps the work linear in a crowded image.
const NEIGHBOURS: usize = 64;

pub(super) fn coordinates(values: &[f64]) -> Result<(), Finding> {
    match values.iter().find(|value| value.is_nan() || value.abs() > MAX_COORDINATE) {
        None => Ok(()),
        Some(value) => {
            Err(Finding::error(Code::LabelUnits, format!("{value:e} is not a position in an image"), "write pixels"))
        }
    }
}

/// One run can cross every column, so this limit bounds the work that a few bytes of a mask can cause.
pub(super) fn mask_size(width: u32, height: u32) -> Result<(), Finding> {
    if width.max(height) <= MAX_MASK_SIDE {
        return Ok(());
    }
    let message = format!("the mask is {width} × {height}, and a side may have {MAX_MASK_SIDE} pixels");
    Err(Finding::error(Code::ImageSize, message, "check its size, or cut the image into tiles"))
}

pub(super) fn image(file: &Path, header: &Header, report: &mut Report) {
    if header.orientation != Orientation::NoTransforms {
        let help = "unless a label file gives the size before turning, labels refer to the turned image";
        report.tally(Finding::note(Code::ImageTurned, "images turned as their EXIF tag says", help).in_file(file));
    }
    if header.cut_short {
        let message = "the JPEG file is cut short, so only part of the image is there";
        report.add(Finding::warning(Code::ImageTruncated, message, "copy it again, or remove it").in_file(file));
    }
    if header.deep {
        let message = "images of more than 8 bits";
        let help = "a fit scales all of them to 8 bits by one range, which it takes from the training images";
        report.tally(Finding::note(Code::ImageDepth, message, help).in_file(file));
    }
    if header.many_bands {
        let message = "images of more than three bands, of which the first three are read as red, green and blue";
        report.tally(Finding::warning(Code::ImageBands, message, "to use others, put them first").in_file(file));
    }
}

/// Returns the objects of one image that can be used. `frame` is the image, if its size is known.
pub(super) fn objects(mut objects: Vec<Object>, frame: Option<Rect>, file: &Path, report: &mut Report) -> Vec<Object> {
    objects.iter_mut().for_each(widen_flat_skeleton);
    objects.retain(|object| is_usable(object, frame, file, report));
    let mut is_copy = find_copies(&objects, file, report).into_iter();
    objects.retain(|_| is_copy.next() == Some(false));
    objects.shrink_to_fit();
    objects
}

/// Tools take a skeleton's box from its points, so one point, or points on a level line, get a box with no area.
fn widen_flat_skeleton(object: &mut Object) {
    let Shape::Upright(rect) = &mut object.shape else { return };
    let points = object.keypoints.iter().filter(|point| point.is_labelled()).map(|point| point.at);
    // A difficult object may be a sliver that a tile's edge has cut off.
    let least = if object.difficult { f64::MIN_POSITIVE } else { 1.0 };
    if rect.width().min(rect.height()) >= least || points.clone().next().is_none() {
        return;
    }
    let centre = [(rect.x1 + rect.x2) / 2.0, (rect.y1 + rect.y2) / 2.0];
    // A box of four zeros says nothing about where the object is.
    let corners = if centre == [0.0; 2] { Vec::new() } else { rect.corners().to_vec() };
    *rect = Rect::around(&Vec::from_iter(points.chain(corners)));
    let [x, y] = [rect.width(), rect.height()].map(|side| (LEAST_SKELETON_SIDE - side).max(0.0) / 2.0);
    *rect = Rect { x1: rect.x1 - x, y1: rect.y1 - y, x2: rect.x2 + x, y2: rect.y2 + y };
}

fn is_usable(object: &Object, frame: Option<Rect>, file: &Path, report: &mut Report) -> bool {
    let (region, here) = (Region::of(&object.shape), |finding| object.place.mark(finding, file));
    // Rounding gives a tiny area to corners that lie on one line.
    if region.area < 1e-6 {
        let message = "the object has no area, and is left out";
        report.add(here(Finding::warning(Code::ObjectEmpty, message, "draw it again, or remove it")));
        return false;
    }
    let Some(frame) = frame else { return true };
    if !frame.meets(&region.envelope) {
        let message = format!("the object is outside the {} × {} image, and is left out", frame.x2, frame.y2);
        report.add(here(Finding::warning(Code::ObjectOutside, message, "check that the labels are this image's")));
        report.objects_outside += 1;
        return false;
    }
    let short_side = match &object.shape {
        Shape::Upright(rect) => rect.width().min(rect.height()),
        Shape::Quad(corners) => RotatedBox::fit(corners).h,
    };
    // Six decimals of a fraction can make a side of one pixel a little shorter.
    if short_side < 0.99 && !object.difficult {
        let message = format!("a side of the object is only {short_side:.2} pixels long");
        report.add(here(Finding::warning(Code::ObjectTiny, message, "if it was a slip of the mouse, remove it")));
    }
    // They can also put a box that touches the edge a little past it.
    if !(Rect { x1: -0.5, y1: -0.5, x2: frame.x2 + 0.5, y2: frame.y2 + 0.5 }).holds(&region.envelope) {
        let message = "objects that cross their image's edge, and are kept";
        report.tally(here(Finding::note(Code::ObjectOverhang, message, "")));
    }
    true
}

/// Tells for each object whether it repeats an earlier one, and reports objects that are labelled twice.
fn find_copies(objects: &[Object], file: &Path, report: &mut Report) -> Vec<bool> {
    let envelopes = Vec::from_iter(objects.iter().map(|object| object.shape.envelope()));
    let mut order = Vec::from_iter(0..objects.len());
    order.sort_by(|&a, &b| {
        let (a, b) = (envelopes[a], envelopes[b]);
        a.x1.total_cmp(&b.x1).then(a.y1.total_cmp(&b.y1))
    });
    let (mut is_copy, mut kept) = (vec![false; objects.len()], Vec::<usize>::new());
    for index in order {
        let (object, envelope) = (&objects[index], envelopes[index]);
        let could_overlap = |other: &&usize| envelope.x1 - envelopes[**other].x1 <= 0.1 * envelope.width();
        let mut doubled = None;
        for other in kept.iter().rev().take(NEIGHBOURS).take_while(could_overlap).map(|&other| &objects[other]) {
            let iou = if object.crowd == other.crowd { object.shape.iou(&other.shape) } else { 0.0 };
            let same_details = object.outline == other.outline && object.keypoints == other.keypoints;
            // Outlines are not kept when boxes are wanted, so the areas stand in for them.
            if iou >= COPY_IOU && object.class == other.class && same_details && object.area == other.area {
                (is_copy[index], doubled) = (true, Some(other));
                break;
            } else if iou >= SAME_OBJECT_IOU && (same_details || object.class != other.class) {
                doubled = Some(other);
            }
        }
        if let Some(other) = doubled {
            report.add(object.place.mark(labelled_twice(object, other, is_copy[index]), file));
        }
        if !is_copy[index] {
            kept.push(index);
        }
    }
    is_copy
}

fn labelled_twice(object: &Object, other: &Object, is_copy: bool) -> Finding {
    let other_place = other.place;
    if is_copy {
        let message = format!("the object repeats the one at {other_place}, and is read once");
        Finding::warning(Code::ObjectRepeated, message, "remove one of them")
    } else if object.class == other.class {
        let message = format!("the object has nearly the same box as the one at {other_place}; both are kept");
        Finding::warning(Code::ObjectRepeated, message, "if they are one object, remove one of them")
    } else {
        let message = format!("the object has the same box as the one at {other_place}, but another class");
        Finding::warning(Code::ObjectConflict, message, "both are kept; remove the one with the wrong class")
    }
}

pub(super) fn unlabelled_image(split: &str, image: &Path) -> Finding {
    let message = format!("{split} images with no label file, read as backgrounds");
    let help = "if they show objects, label them; an empty label file marks a true background";
    Finding::warning(Code::LabelMissing, message, help).in_file(image)
}

pub(super) fn in_two_splits(split: &str, other: &str) -> Finding {
    let message = format!("images of {split} that are in {other} too");
    Finding::warning(Code::SplitOverlap, message, "keep the splits apart; a fit uses each image on one side only")
}
