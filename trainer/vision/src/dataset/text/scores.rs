//! Recognising a model's keypoint rows, which end in a score and can have as many fields as a polygon.

use super::LabelFile;
use super::rows::{self, Row};
use crate::Code;
use crate::dataset::numbers::number;
use crate::geometry::Point;
use plumbline_findings::Finding;

/// Enough rows to tell.
const MOST_ROWS: usize = 1000;
/// Longer rows are tested only this far, since the test for crossing edges is quadratic.
const MOST_VERTICES: usize = 64;

/// An error if the rows are `class cx cy w h`, then `x y probability` for each point, and then a score.
///
/// Such rows all have one length, and are sorted by their last value. Read as polygons, they are tangled.
pub(super) fn find(labels: &[&LabelFile]) -> Option<Finding> {
    let (mut first, mut rows, mut like_poses) = (None, 0, 0);
    for file in labels {
        let mut last_score = 1.0;
        for row in rows::of(&file.text).take(MOST_ROWS - rows) {
            let (_, _, length) = *first.get_or_insert((&file.path, row.line, row.fields.len()));
            let values = values(&row).filter(|_| row.fields.len() == length && length >= 9 && length % 3 == 0)?;
            let score = values[values.len() - 1];
            if !(0.0..=last_score).contains(&score) {
                return None;
            }
            (last_score, rows) = (score, rows + 1);
            like_poses +=
                usize::from(fits_a_pose(&values) && !fits_a_polygon(&values) && !fits_points_without_flags(&values));
        }
    }
    let (file, line, length) = first.filter(|_| 2 * like_poses >= rows)?;
    let message = format!("the rows are predictions: a box, {} keypoints and a score", (length - 6) / 3);
    let help = "a score does not belong in a label; write labels with `predict --dataset yolo`";
    Some(Finding::error(Code::LabelRow, message, help).at(file, line))
}

/// The numbers after the class.
fn values(row: &Row) -> Option<Vec<f64>> {
    row.fields[1..].iter().map(|field| number(field)).collect()
}

/// Whether each third value is a probability, and at least half of the points are in or near the box.
fn fits_a_pose(values: &[f64]) -> bool {
    let (&[cx, cy, w, h], rest) = values.split_first_chunk().expect("the row has nine fields or more");
    let points = rest.as_chunks::<3>().0;
    let near = points.iter().filter(|[x, y, _]| (x - cx).abs() <= w + 0.1 && (y - cy).abs() <= h + 0.1).count();
    points.iter().all(|[.., probability]| (0.0..=2.0).contains(probability)) && 2 * near >= points.len()
}

/// Whether the values are a box and then pairs, each inside the box or not labelled.
fn fits_points_without_flags(values: &[f64]) -> bool {
    let (&[cx, cy, w, h], rest) = values.split_first_chunk().expect("the row has nine fields or more");
    let (points, left_over) = rest.as_chunks::<2>();
    let fits = |&[x, y]: &Point| x.max(y) <= 0.0 || (x - cx).abs() <= 0.55 * w && (y - cy).abs() <= 0.55 * h;
    left_over.is_empty() && points.iter().all(fits)
}

fn fits_a_polygon(values: &[f64]) -> bool {
    match values.as_chunks::<2>() {
        (&[a, b, c, d], []) => [[a, b, c, d], [a, c, b, d], [a, b, d, c]].into_iter().any(is_about_a_parallelogram),
        (vertices, []) => !crosses_itself(&vertices[..vertices.len().min(MOST_VERTICES)]),
        _ => false,
    }
}

/// The diagonals of a parallelogram have the same middle.
fn is_about_a_parallelogram([a, b, c, d]: [Point; 4]) -> bool {
    let distance = |from: Point, to: Point| (to[0] - from[0]).hypot(to[1] - from[1]);
    let middle = |from: Point, to: Point| [(from[0] + to[0]) / 2.0, (from[1] + to[1]) / 2.0];
    distance(middle(a, c), middle(b, d)) <= 0.25 * distance(a, c).min(distance(b, d))
}

fn crosses_itself(vertices: &[Point]) -> bool {
    let side = |[a, b]: [Point; 2], p: Point| (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0]);
    let separates = |line: [Point; 2], [p, q]: [Point; 2]| side(line, p) * side(line, q) < 0.0;
    let edges = Vec::from_iter((0..vertices.len()).map(|at| [vertices[at], vertices[(at + 1) % vertices.len()]]));
    edges.iter().any(|&one| edges.iter().any(|&other| separates(one, other) && separates(other, one)))
}
