//! Masks as COCO's files and scorer have them.

use super::{Mask, merged, number};
use crate::geometry::outline::edges;
use crate::geometry::{Outline, Point};

/// A length is written in digits of five bits, lowest first, as characters from `0` on.
const DIGIT: i64 = 0x1f;
const SIGN: i64 = 0x10;
const MORE: i64 = 0x20;
/// Lengths from this one on are written as their difference from the last length of the same colour.
const FIRST_DIFFERENCE: usize = 3;

impl Mask {
    /// The lengths of the runs down the columns, outside and inside by turns.
    pub(crate) fn lengths(&self) -> Vec<i64> {
        let pixels = i64::from(number(self.width, 0, self.height));
        let mut bounds: Vec<i64> = [0].into_iter().chain(self.bounds.iter().map(|&bound| bound.into())).collect();
        if self.bounds.is_empty() || bounds.last() != Some(&pixels) {
            bounds.push(pixels);
        }
        bounds.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    /// The `counts` text of COCO's compressed run-length encoding.
    pub fn coco_counts(&self) -> String {
        let lengths = self.lengths();
        let mut text = String::new();
        for (index, length) in lengths.iter().enumerate() {
            let mut rest = length - if index >= FIRST_DIFFERENCE { lengths[index - 2] } else { 0 };
            loop {
                let digit = rest & DIGIT;
                rest >>= 5;
                let last = rest == if digit & SIGN == 0 { 0 } else { -1 };
                text.push(char::from(b'0' + (if last { digit } else { digit | MORE }) as u8));
                if last {
                    break;
                }
            }
        }
        text
    }

    /// The reverse of [`Self::coco_counts`]; `None` if the text is not the runs of an image of this size.
    pub fn from_coco_counts(width: u32, height: u32, counts: &str) -> Option<Self> {
        let (mut lengths, mut value, mut shift) = (Vec::<u32>::new(), 0, 0);
        for character in counts.bytes() {
            let digit = i64::from(character.checked_sub(b'0').filter(|&digit| digit < 64 && shift < 40)?);
            value |= (digit & DIGIT) << shift;
            shift += 5;
            if digit & MORE == 0 {
                value -= if digit & SIGN == 0 { 0 } else { 1 << shift };
                value += if lengths.len() >= FIRST_DIFFERENCE { lengths[lengths.len() - 2].into() } else { 0 };
                lengths.push(value.try_into().ok()?);
                (value, shift) = (0, 0);
            }
        }
        Self::from_lengths(width, height, &lengths).filter(|_| shift == 0)
    }

    /// From the lengths of runs down the columns, outside and inside by turns, which must add up to the image.
    pub(crate) fn from_lengths(width: u32, height: u32, lengths: &[u32]) -> Option<Self> {
        let (mut bounds, mut end) = (Vec::with_capacity(lengths.len()), 0u32);
        for &length in lengths {
            end = end.checked_add(length)?;
            bounds.push(end);
        }
        bounds.truncate(lengths.len() & !1);
        (width.checked_mul(height)? == end).then(|| Self::of_changes(width, height, bounds))
    }

    /// The pixels that COCO's scorer takes an outline to cover. For rings along pixel edges that is exact.
    pub(crate) fn as_scored(outline: &Outline, width: u32, height: u32) -> Self {
        let mut runs = Vec::new();
        for part in outline.parts() {
            let mut changes = Vec::new();
            for edge in part.iter().flat_map(|ring| edges(ring)) {
                crossings(edge, width, |x, y| changes.push(number(x, y.min(height), height)));
            }
            runs.extend(Self::of_changes(width, height, changes).runs().iter().map(|&[start, end]| (0, start..end)));
        }
        let bounds = merged(runs).into_iter().flat_map(|(_, run)| [run.start, run.end]).collect();
        Self { width, height, bounds }
    }
}

/// For each column whose middle an edge passes, the first row below it. The scorer draws the edge as a line
/// of cells on a grid five times as fine, so this rounds as it does.
fn crossings(edge: [Point; 2], width: u32, mut found: impl FnMut(u32, u32)) {
    let round = |value: f64| (value + 0.5) as i64;
    let mut ends = edge.map(|point| point.map(|value| round(5.0 * value.clamp(-1e9, 1e9))));
    let extent = [0, 1].map(|axis| (ends[1][axis] - ends[0][axis]).abs());
    let long = usize::from(extent[0] < extent[1]);
    ends.sort_by_key(|end| end[long]);
    let [from, to] = ends;
    let slope = (to[1 - long] - from[1 - long]) as f64 / extent[long] as f64;
    let across = |step: i64| round(from[1 - long] as f64 + slope * step as f64);
    // The middle of column x lies between the cells 5x + 2 and 5x + 3.
    let [first, end] = [from[0].min(to[0]), from[0].max(to[0])].map(|cell| ((cell + 2) / 5).clamp(0, width.into()));
    for x in first..end {
        let cell = 5 * x + 2;
        let y = if long == 0 {
            across(cell - from[0]).min(across(cell + 1 - from[0]))
        } else {
            let (mut before, mut after) = (0, extent[1]);
            while after - before > 1 {
                let middle = (before + after) / 2;
                if (across(middle) <= cell) == (slope > 0.0) { before = middle } else { after = middle }
            }
            from[1] + before
        };
        found(x as u32, ((y + 2) / 5).max(0) as u32);
    }
}
