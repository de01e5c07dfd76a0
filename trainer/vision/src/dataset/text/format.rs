//! Telling DOTA from YOLO, and YOLO's kinds of row from each other, by what most rows look like.

use super::pairing::is_dota_folder;
use super::pose::PointShape;
use super::rows::{self, Row};
use super::{LabelFile, yolo};
use crate::Code;
use crate::dataset::Kind;
use crate::dataset::numbers::number;
use crate::dataset::report::Report;
use crate::dataset::skeleton::MAX_POINTS;
use plumbline_findings::Finding;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Dota,
    YoloUpright,
    YoloOriented,
    /// Polygons, with boxes among them.
    YoloPolygons,
    YoloPose(PointShape),
}

/// The format that most rows have. The other rows are later reported one by one. `None` after an error that
/// concerns all labels.
pub(super) fn recognise(
    labels: &[&LabelFile],
    wanted: Option<Kind>,
    root: &Path,
    report: &mut Report,
) -> Option<Format> {
    let (mut dota, mut first_dota) = (0, None);
    let (mut any_pixels, mut any_fractions) = (false, false);
    let mut by_length: BTreeMap<usize, usize> = BTreeMap::new();
    let mut with_visibilities = 0;
    for file in labels {
        let in_dota_folder = file.path.ancestors().take(3).any(is_dota_folder);
        for row in rows::of(&file.text) {
            if is_dota(&row, in_dota_folder) {
                let corners = || row.fields[..8].iter().filter_map(|field| number(field));
                any_pixels = any_pixels || corners().any(|value| !yolo::FRACTIONS.contains(&value));
                any_fractions = any_fractions || corners().any(|value| value.fract() != 0.0);
                dota += 1;
                first_dota.get_or_insert((&file.path, row.line));
            } else {
                *by_length.entry(row.fields.len()).or_default() += 1;
                with_visibilities += usize::from(has_visibilities(&row));
            }
        }
    }
    let rows =
        |fits: &dyn Fn(usize) -> bool| by_length.iter().filter(|(length, _)| fits(**length)).map(|(_, n)| n).sum();
    let (upright, nine, longer): (usize, usize, usize) = (rows(&|n| n == 5), rows(&|n| n == 9), rows(&|n| n >= 7));
    let polygons: usize = rows(&|n| n >= 7 && n % 2 == 1);
    if let Some((file, line)) = first_dota.filter(|_| dota >= upright + polygons) {
        if any_fractions && !any_pixels {
            let message = "the rows are in DOTA's order, but their corners are fractions of the image";
            let help = "write pixels, or use YOLO's order: the class id, then the corners";
            report.add(Finding::error(Code::LabelUnits, message, help).at(file, line));
            return None;
        }
        report.add(Finding::note(Code::Format, "the labels are DOTA rows: oriented boxes in pixels", "").in_file(root));
        return Some(Format::Dota);
    }
    let commonest = by_length.range(7..=5 + 3 * MAX_POINTS).max_by_key(|(_, rows)| **rows);
    let points =
        commonest.filter(|(_, rows)| 10 * **rows >= 9 * longer && **rows >= upright).and_then(|(&length, &rows)| {
            let values = if with_visibilities >= rows { 3 } else { 2 };
            let likely = values == 3 || wanted == Some(Kind::Keypoints);
            (likely && (length - 5).is_multiple_of(values))
                .then_some(PointShape { count: (length - 5) / values, values })
        });
    let (format, message, help) = match points.filter(|_| wanted != Some(Kind::Masks) || polygons == 0) {
        Some(shape @ PointShape { count, values }) => (
            Format::YoloPose(shape),
            format!("the labels are YOLO rows of a box and {count} keypoints of {values} values"),
            "if that is wrong, give `kpt_shape` in the YAML file, or pass --task segment for polygons",
        ),
        None if by_length.is_empty() => return Some(Format::YoloUpright),
        None if polygons == 0 => {
            (Format::YoloUpright, "the labels are YOLO rows of five fields: upright boxes".into(), "")
        }
        None if polygons == nine && upright == 0 && wanted != Some(Kind::Masks) => (
            Format::YoloOriented,
            "the labels are YOLO rows of nine fields, read as oriented boxes rather than polygons".into(),
            "pass --task segment for polygons, or --task detect for the upright boxes around them",
        ),
        None => (Format::YoloPolygons, "the labels are YOLO polygons".into(), ""),
    };
    report.add(Finding::note(Code::Format, message, help).in_file(root));
    Some(format)
}

/// Whether every third value after the box is 0, 1 or 2, which is not so in a polygon.
fn has_visibilities(row: &Row) -> bool {
    let (points, rest) = row.fields.get(5..).unwrap_or_default().as_chunks::<3>();
    let is_flag = |[_, _, flag]: &[&str; 3]| number(flag).is_some_and(|flag| yolo::VISIBILITIES.contains(&flag));
    !points.is_empty() && rest.is_empty() && points.iter().all(is_flag)
}

/// A row is DOTA's if its ninth field is a name. If that field is a number, the corners must be in pixels, and the
/// row must also end in a difficult flag or be in one of DOTA's folders.
fn is_dota(row: &Row, in_dota_folder: bool) -> bool {
    let Some((corners, [name, rest @ ..])) = row.fields.split_at_checked(8) else { return false };
    let in_pixels =
        || corners[1..].iter().filter_map(|field| number(field)).any(|value| !yolo::FRACTIONS.contains(&value));
    !rows::is_numeric(name) || ((rest.len() == 1 || (rest.is_empty() && in_dota_folder)) && in_pixels())
}
