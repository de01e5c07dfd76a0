//! Telling DOTA from YOLO, and upright from oriented, by what most rows look like.

use super::pairing::DOTA_FOLDERS;
use super::rows::{self, Row, number};
use super::{LabelFile, yolo};
use crate::dataset::foreign;
use crate::dataset::report::Report;
use crate::files;
use plumbline_findings::Finding;
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Dota,
    YoloUpright,
    YoloOriented,
}

/// The format of the most rows, so that the odd ones out are reported one by one. `None` after an error
/// that concerns the labels as a whole.
pub(super) fn recognise(labels: &[&LabelFile], root: &Path, report: &mut Report) -> Option<Format> {
    let (mut dota, mut upright, mut oriented, mut longer) =
        (Votes::default(), Votes::default(), Votes::default(), Votes::default());
    let (mut any_pixels, mut any_fractions) = (false, false);
    for file in labels {
        let in_dota_folder =
            file.path.ancestors().take(3).any(|up| DOTA_FOLDERS.contains(&files::lower_name(up).as_str()));
        for row in rows::of(&file.text) {
            let votes = match row.fields.len() {
                _ if is_dota(&row, in_dota_folder) => {
                    let corners = || row.fields[..8].iter().filter_map(|field| number(field));
                    any_pixels = any_pixels || corners().any(|value| !yolo::FRACTIONS.contains(&value));
                    any_fractions = any_fractions || corners().any(|value| value.fract() != 0.0);
                    &mut dota
                }
                5 => &mut upright,
                9 => &mut oriented,
                // Eight or ten fields are likelier an oriented box with a field too few or too many.
                7 | 11.. => &mut longer,
                _ => continue,
            };
            votes.count += 1;
            votes.first.get_or_insert((&file.path, row.line));
        }
    }
    let most = dota.count.max(upright.count).max(oriented.count);
    if let Some((file, line)) = longer.first.filter(|_| longer.count >= most) {
        report.add(foreign::unsupported("YOLO polygon and keypoint rows").at(file, line));
        return None;
    }
    if let Some((file, line)) = dota.first.filter(|_| dota.count == most && any_fractions && !any_pixels) {
        let message = "the rows are in DOTA's order, but their corners are fractions of the image";
        let help = "write pixels, or use YOLO's order: the class id, then the corners";
        report.add(Finding::error("label-units", message, help).at(file, line));
        return None;
    }
    let (format, message, help) = match most {
        0 => return Some(Format::YoloUpright),
        _ if dota.count == most => (Format::Dota, "the labels are DOTA rows: oriented boxes in pixels", ""),
        _ if upright.count == most => {
            (Format::YoloUpright, "the labels are YOLO rows of five fields: upright boxes", "")
        }
        _ => (
            Format::YoloOriented,
            "the labels are YOLO rows of nine fields, read as oriented boxes rather than polygons",
            "to train on the upright boxes around them, pass --task detect",
        ),
    };
    report.add(Finding::note("format", message, help).in_file(root));
    Some(format)
}

#[derive(Default)]
struct Votes<'a> {
    count: usize,
    first: Option<(&'a Path, usize)>,
}

/// A name in ninth place settles it. A class called by a number needs pixels before it, and either a
/// difficult flag after it or DOTA's folder around it.
fn is_dota(row: &Row, in_dota_folder: bool) -> bool {
    let Some((corners, [name, rest @ ..])) = row.fields.split_at_checked(8) else { return false };
    let in_pixels =
        || corners[1..].iter().filter_map(|field| number(field)).any(|value| !yolo::FRACTIONS.contains(&value));
    !rows::is_numeric(name) || ((rest.len() == 1 || (rest.is_empty() && in_dota_folder)) && in_pixels())
}
