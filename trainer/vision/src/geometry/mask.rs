//! Sets of pixels, held as runs.

mod coco;

use super::{Outline, Rect, cancel_pairs};
use std::ops::Range;

/// Some of an image's pixels. Only the first 2³² can be among them, far more than an image may have.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Mask {
    width: u32,
    height: u32,
    /// The start and end of each run, rising. Pixels are numbered down the columns, as COCO numbers them.
    bounds: Vec<u32>,
}

impl Mask {
    /// The pixels at which `inside(x, y)` holds. It is asked only about those that `window` touches.
    pub fn from_fn(width: u32, height: u32, window: &Rect, inside: impl Fn(u32, u32) -> bool) -> Self {
        let touched =
            |from: f64, to: f64, end: u32| if from < to { from as u32..end.min(to.ceil() as u32) } else { 0..0 };
        let rows = touched(window.y1, window.y2, height);
        let mut changes = Vec::new();
        for x in touched(window.x1, window.x2, width) {
            let mut within = false;
            for y in rows.clone() {
                if inside(x, y) != within {
                    within = !within;
                    changes.push(number(x, y, height));
                }
            }
            changes.extend(within.then(|| number(x, rows.end, height)));
        }
        Self::of_changes(width, height, changes)
    }

    /// The pixels whose centres are inside: those of [`Outline::fill`].
    pub fn of_outline(outline: &Outline, width: u32, height: u32) -> Self {
        let mut spans = Vec::new();
        outline.fill(width, height, |row, columns| spans.push((row, columns)));
        let mut changes = Vec::new();
        for &[[y, left], [_, right]] in corners_of(merged(spans).into_iter()).as_chunks().0 {
            changes.extend((left..right).map(|x| number(x, y, height)));
        }
        Self::of_changes(width, height, changes)
    }

    /// The image's width and height.
    pub fn size(&self) -> [u32; 2] {
        [self.width, self.height]
    }

    /// How many pixels it has.
    pub fn area(&self) -> u64 {
        self.runs().iter().map(|[start, end]| u64::from(end - start)).sum()
    }

    /// Intersection over union; 0 if either mask is empty, or their images differ in size.
    pub fn iou(&self, other: &Mask) -> f64 {
        match self.intersection(other) {
            0 => 0.0,
            shared => shared as f64 / (self.area() + other.area() - shared) as f64,
        }
    }

    pub(crate) fn intersection(&self, other: &Mask) -> u64 {
        let (mut ours, mut theirs, mut shared) = (self.runs(), other.runs(), 0);
        let apart = self.bounds.last() <= other.bounds.first() || other.bounds.last() <= self.bounds.first();
        if apart || self.size() != other.size() {
            return 0;
        }
        while let ([a, our_rest @ ..], [b, their_rest @ ..]) = (ours, theirs) {
            shared += u64::from(a[1].min(b[1]).saturating_sub(a[0].max(b[0])));
            if a[1] < b[1] { ours = our_rest } else { theirs = their_rest }
        }
        shared
    }

    /// The pixels that are in any of the masks, which must be of one image.
    pub(crate) fn union<'a>(masks: impl Iterator<Item = &'a Mask>) -> Option<Self> {
        let (mut size, mut runs) = (None, Vec::new());
        for mask in masks {
            size = Some(mask.size());
            runs.extend(mask.runs().iter().map(|&[start, end]| (0, start..end)));
        }
        let bounds = merged(runs).into_iter().flat_map(|(_, run)| [run.start, run.end]).collect();
        size.map(|[width, height]| Self::of_changes(width, height, bounds))
    }

    /// Its pixels inside a window whose edges are whole numbers.
    pub(crate) fn within(&self, window: &Rect) -> Self {
        let (columns, top, bottom) = (window.x1 as u32..window.x2 as u32, window.y1 as u32, window.y2 as u32);
        let mut bounds = Vec::new();
        for (x, rows) in self.columns().filter(|(x, _)| columns.contains(x)) {
            bounds.extend([rows.start, rows.end].map(|y| number(x, y.max(top).min(bottom), self.height)));
        }
        Self::of_changes(self.width, self.height, bounds)
    }

    /// The same pixels in a larger image, in which this one's top left corner is at `corner`.
    pub(crate) fn placed(&self, corner: [u32; 2], [width, height]: [u32; 2]) -> Self {
        let ends = |(x, rows): (u32, Range<u32>)| {
            [rows.start, rows.end].map(|y| number(corner[0] + x, height.min(corner[1] + y), height))
        };
        let inside = self.columns().filter(|(x, _)| corner[0] + x < width);
        Self::of_changes(width, height, inside.flat_map(ends).collect())
    }

    /// Each stretch of a column: its x and its rows.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (u32, Range<u32>)> {
        let height = self.height;
        self.runs().iter().flat_map(move |&[start, end]| {
            (start / height..=(end - 1) / height)
                .map(move |x| (x, start.saturating_sub(x * height)..height.min(end - x * height)))
        })
    }

    /// Where the border turns, as `[x, y]` in rising order.
    pub(super) fn corners(&self) -> Vec<[u32; 2]> {
        corners_of(self.columns())
    }

    fn runs(&self) -> &[[u32; 2]] {
        self.bounds.as_chunks().0
    }

    /// From the pixels at which outside and inside swap, in any order.
    fn of_changes(width: u32, height: u32, mut bounds: Vec<u32>) -> Self {
        bounds.sort_unstable();
        cancel_pairs(&mut bounds);
        bounds.shrink_to_fit();
        Self { width, height, bounds }
    }
}

fn number(x: u32, y: u32, height: u32) -> u32 {
    x.saturating_mul(height).saturating_add(y)
}

/// Joins the spans of each line that overlap or touch.
fn merged(mut spans: Vec<(u32, Range<u32>)>) -> Vec<(u32, Range<u32>)> {
    spans.sort_unstable_by_key(|(line, span)| (*line, span.start));
    spans.dedup_by(|(line, span), (kept_line, kept)| {
        let joins = line == kept_line && span.start <= kept.end;
        if joins {
            kept.end = kept.end.max(span.end);
        }
        joins
    });
    spans
}

/// The corners of the area that disjoint spans cover, as `[line, position]` in rising order.
fn corners_of(spans: impl Iterator<Item = (u32, Range<u32>)>) -> Vec<[u32; 2]> {
    let four = |(line, Range { start, end })| [[line, start], [line, end], [line + 1, start], [line + 1, end]];
    let mut corners: Vec<[u32; 2]> = spans.flat_map(four).collect();
    corners.sort_unstable();
    cancel_pairs(&mut corners);
    corners
}
