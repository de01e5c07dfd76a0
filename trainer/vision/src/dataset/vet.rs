//! The checks that images and objects pass, whatever format they come from.

use super::report::Report;
use super::{Object, Split};
use crate::Code;
use crate::geometry::{Rect, Region};
use crate::image::Header;
use plumbline_findings::Finding;
use std::path::Path;

/// Beyond any image, and small enough to stay exact to a pixel in single precision.
const MAX_COORDINATE: f64 = 1e7;
const MAX_MASK_SIDE: u32 = 65_535;

pub(super) fn coordinates(values: &[f64]) -> Result<(), Finding> {
    match values.iter().find(|value| value.is_nan() || value.abs() > MAX_COORDINATE) {
        None => Ok(()),
        Some(value) => {
            Err(Finding::error(Code::LabelUnits, format!("{value:e} is no position in an image"), "write pixels"))
        }
    }
}

/// One run can cross every column, so the sides bound the work that a few bytes of a mask can cause.
pub(super) fn mask_size(width: u32, height: u32) -> Result<(), Finding> {
    if width.max(height) <= MAX_MASK_SIDE {
        return Ok(());
    }
    let message = format!("the mask is {width} × {height}, and a side may have {MAX_MASK_SIDE} pixels");
    Err(Finding::error(Code::ImageSize, message, "check its size, or cut the image into tiles"))
}

pub(super) fn image(file: &Path, header: &Header, report: &mut Report) {
    if header.turned {
        let help = "labels must have been drawn on the image as a photo viewer shows it";
        report.tally(Finding::note(Code::ImageTurned, "images turned as their EXIF tag says", help).in_file(file));
    }
    if header.cut_short {
        let message = "the JPEG file is cut short, so only part of the image is there";
        report.add(Finding::warning(Code::ImageTruncated, message, "copy it again, or remove it").in_file(file));
    }
    if header.deep {
        let message = "images of more than 8 bits, each scaled down from the bits that it uses";
        let help = "for one scale over all images, or for more contrast, convert them first";
        report.tally(Finding::note(Code::ImageDepth, message, help).in_file(file));
    }
    if header.many_bands {
        let message = "images of more than three bands, of which the first three are read as red, green and blue";
        report.tally(Finding::warning(Code::ImageBands, message, "to use others, put them first").in_file(file));
    }
}

/// Whether to keep the object. `frame` is its image, if the size is known, and `here` places a finding.
pub(super) fn object(
    object: &Object,
    frame: Option<Rect>,
    here: impl Fn(Finding) -> Finding,
    report: &mut Report,
) -> bool {
    let region = Region::of(&object.shape);
    // Rounding gives corners on one line a trace of area.
    if region.area < 1e-6 {
        let message = "the object has no area, and is left out";
        report.add(here(Finding::warning(Code::ObjectEmpty, message, "draw it again, or remove it")));
        return false;
    }
    let Some(frame) = frame else { return true };
    if !frame.meets(&region.envelope) {
        let message = format!("the object is outside the {} × {} image, and is left out", frame.x2, frame.y2);
        report.add(here(Finding::warning(Code::ObjectOutside, message, "check that the labels are this image's")));
        return false;
    }
    // Six decimals of a fraction can put a box that touches the edge a hair past it.
    if !(Rect { x1: -0.5, y1: -0.5, x2: frame.x2 + 0.5, y2: frame.y2 + 0.5 }).holds(&region.envelope) {
        report.tally(here(Finding::note(
            Code::ObjectOverhang,
            "objects that cross their image's edge, and are kept",
            "",
        )));
    }
    true
}

pub(super) fn unlabelled_image(split: &str, image: &Path) -> Finding {
    let message = format!("{split} images with no label file, read as backgrounds");
    let help = "if they show objects, label them; an empty label file marks a true background";
    Finding::warning(Code::LabelMissing, message, help).in_file(image)
}

/// Test images often come without labels; a split that a run learns or chooses from may not.
pub(super) fn unlabelled_split(split: &str, help: &str) -> Finding {
    match split {
        "test" => Finding::note(Code::SplitUnlabelled, "the test split has no labelled object, and is left out", ""),
        _ => Finding::error(Code::SplitUnlabelled, format!("the {split} split has no labelled object"), help),
    }
}

pub(super) fn some_split(splits: &[Split], root: &Path, report: &mut Report) {
    if splits.is_empty() && report.errors() == 0 {
        report.add(
            Finding::error(Code::SplitUnlabelled, "no split has a labelled object", "label the images").in_file(root),
        );
    }
}

pub(super) fn in_two_splits(split: &str, other: &str) -> Finding {
    let message = format!("images of {split} that are in {other} too");
    Finding::warning(Code::SplitOverlap, message, "keep the splits apart, or the scores will flatter")
}
