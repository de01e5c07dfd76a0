//! Drawing detections and labels on images.

mod text;

use crate::dataset::Object;
use crate::geometry::{Detection, Keypoint, Mask, Point, Rect};
use crate::image::Image;
use noto_sans_mono_bitmap::RasterHeight;
use text::Line;
use unicode_normalization::UnicodeNormalization;

type Colour = [u8; 3];

/// Bright enough for black captions, and far apart in hue from one class to the next.
const PALETTE: [Colour; 12] = [
    [255, 200, 40],
    [50, 215, 255],
    [255, 120, 200],
    [130, 240, 100],
    [255, 140, 70],
    [180, 155, 255],
    [70, 235, 195],
    [255, 115, 115],
    [215, 235, 90],
    [120, 170, 255],
    [235, 200, 165],
    [235, 235, 235],
];
const INK: Colour = [0, 0, 0];
const MASK_OPACITY: f64 = 0.45;
const LONGEST_NAME: usize = 32;

/// Outlines each detection in its class's colour, with a caption such as `ship 0.87`. Masks are
/// tinted, and keypoints of visibility 0.5 or more are dotted and joined by `limbs`.
///
/// Where captions would cover each other, only that of the higher score is drawn, and none may hide another
/// detection. A name that is not Latin is set in the system's fonts. If they lack its letters, the class's index
/// is shown instead, as in `#3 0.87`.
pub fn detections(image: &mut Image, found: &[Detection], classes: &[String], limbs: &[[usize; 2]]) {
    marks(image, found, limbs, classes, |detection| format!(" {:.2}", detection.score));
}

/// Draws labelled objects as [`detections`] does, with only the class in each caption.
pub fn labels(image: &mut Image, objects: &[Object], classes: &[String], limbs: &[[usize; 2]]) {
    let drawn = |object: &Object| Detection {
        mask: object.outline.as_ref().map(|outline| Mask::of_outline(outline, image.width, image.height)),
        keypoints: object.keypoints.clone(),
        ..Detection::new(object.shape, object.class, 1.0)
    };
    let found: Vec<Detection> = objects.iter().map(drawn).collect();
    marks(image, &found, limbs, classes, |_| String::new());
}

/// Writes a name on white from this corner on, without its beginning if it is wider than `room` pixels.
pub(crate) fn heading(image: &mut Image, [x1, y1]: Point, room: f64, name: &str) {
    let font = RasterHeight::Size16;
    let in_ascii = || text::set(&name.replace(|letter: char| !(' '..='~').contains(&letter), "?"), font);
    let line = text::set(name, font).or_else(in_ascii).unwrap_or_default();
    let shown = &line[line.len().saturating_sub((room as usize).saturating_sub(2 * margin(font)))..];
    let [width, height] = [shown.len() + 2 * margin(font), font.val()].map(|length| length as f64);
    label(image, &Rect { x1, y1, x2: x1 + width, y2: y1 + height }, shown, [255; 3]);
}

/// A caption is the class's name, and then what `after_name` gives.
fn marks(
    image: &mut Image,
    found: &[Detection],
    limbs: &[[usize; 2]],
    classes: &[String],
    after_name: fn(&Detection) -> String,
) {
    let frame = Rect::of_size(image.width, image.height);
    let visible = |detection: &&Detection| {
        let finite = detection.shape.corners().as_flattened().iter().all(|value| value.is_finite());
        finite && detection.shape.envelope().meets(&frame)
    };
    let mut found: Vec<&Detection> = found.iter().filter(visible).collect();
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    let colour = |detection: &Detection| PALETTE[detection.class % PALETTE.len()];

    let side = frame.width().max(frame.height());
    let radius = (side / 1000.0).clamp(0.8, 4.0);
    for detection in found.iter().rev() {
        for (x, rows) in detection.mask.iter().flat_map(Mask::columns) {
            rows.for_each(|y| blend(image, x as usize, y as usize, colour(detection), MASK_OPACITY));
        }
    }
    for detection in found.iter().rev() {
        let corners = detection.shape.corners();
        // A dark rim keeps the outline visible on ground of its own colour.
        for (radius, colour, opacity) in [(radius + 0.8, INK, 0.35), (radius, colour(detection), 1.0)] {
            for i in 0..4 {
                line(image, corners[i], corners[(i + 1) % 4], radius, colour, opacity);
            }
        }
        skeleton(image, &detection.keypoints, limbs, radius, colour(detection));
    }

    let font = if side > 1400.0 { RasterHeight::Size24 } else { RasterHeight::Size16 };
    let mut placed: Vec<Rect> = Vec::new();
    let envelopes: Vec<Rect> = found.iter().map(|detection| detection.shape.envelope()).collect();
    for (detection, own) in found.into_iter().zip(&envelopes) {
        let mut caption = shown_name(detection.class, classes, font);
        caption.extend(text::set(&after_name(detection), font).unwrap_or_default());
        let width = (caption.len() + 2 * margin(font)) as f64;
        let spots = spots(detection, [width, font.val() as f64], radius, &frame);
        let free = |spot: &Rect| {
            let hidden = |other: &Rect| other != own && other.clamped_to(spot).area() > 0.5 * other.area();
            !placed.iter().any(|other| other.meets(spot)) && !envelopes.iter().any(hidden)
        };
        if let Some(spot) = spots.into_iter().find(free) {
            label(image, &spot, &caption, colour(detection));
            placed.push(spot);
        }
    }
}

/// Each point has a colour of its own, so that left can be told from right.
fn skeleton(image: &mut Image, keypoints: &[Keypoint], limbs: &[[usize; 2]], radius: f64, colour: Colour) {
    let shown = |point: usize| keypoints.get(point).filter(|keypoint| keypoint.visibility >= 0.5);
    for limb in limbs {
        if let [Some(from), Some(to)] = limb.map(shown) {
            line(image, from.at, to.at, radius, colour, 1.0);
        }
    }
    for point in 0..keypoints.len() {
        let Some(&Keypoint { at, .. }) = shown(point) else { continue };
        for (radius, colour) in [(radius + 2.0, INK), (radius + 1.2, PALETTE[point % PALETTE.len()])] {
            // A dot is drawn as a very short stroke with round ends.
            line(image, at, [at[0] + 0.01, at[1]], radius, colour, 1.0);
        }
    }
}

/// The name alone if it can be shown whole. Otherwise the class's index tells the classes apart, and is followed by
/// what can be shown of the name.
fn shown_name(class: usize, classes: &[String], font: RasterHeight) -> Line {
    let name: String = classes.get(class).map_or("", |name| name.trim()).nfc().take(LONGEST_NAME + 1).collect();
    let is_short = (1..=LONGEST_NAME).contains(&name.chars().count());
    if let Some(whole) = is_short.then(|| text::set(&name, font)).flatten() {
        return whole;
    }
    let is_drawable = |letter: &char| text::set(&letter.to_string(), font).is_some();
    let part: String = name.chars().take(LONGEST_NAME).filter(is_drawable).collect();
    let index = if part.trim().is_empty() { format!("#{class}") } else { format!("#{class} ") };
    [&index, part.trim()].iter().filter_map(|words| text::set(words, font)).flatten().collect()
}

/// The pixels on either side of a caption's text.
fn margin(font: RasterHeight) -> usize {
    font.val() / 4
}

/// Places for a caption, on whole pixels inside the frame: over the top corner, then under the bottom one.
fn spots(detection: &Detection, [width, height]: [f64; 2], radius: f64, frame: &Rect) -> [Rect; 2] {
    let mut corners = detection.shape.corners();
    corners.sort_by(|a, b| a[1].total_cmp(&b[1]).then(a[0].total_cmp(&b[0])));
    let top = corners[0];
    let bottom = if corners[2][1] == corners[3][1] { corners[2] } else { corners[3] };
    [[top[0], top[1] - height], bottom].map(|[x, y]| {
        let x1 = (x - radius).round().min(frame.x2 - width).max(0.0);
        let y1 = y.round().min(frame.y2 - height).max(0.0);
        Rect { x1, y1, x2: x1 + width, y2: y1 + height }
    })
}

/// Fills the spot, and writes the line in its middle.
fn label(image: &mut Image, spot: &Rect, line: &[Vec<u8>], colour: Colour) {
    let (left, top) = (spot.x1 as usize, spot.y1 as usize);
    for y in top..spot.y2 as usize {
        for x in left..spot.x2 as usize {
            blend(image, x, y, colour, 1.0);
        }
    }
    let left = left + (spot.width() as usize - line.len()) / 2;
    for (x, column) in line.iter().enumerate() {
        for (y, &coverage) in column.iter().enumerate() {
            // Small glyphs are mostly part-covered pixels, and look pale unless darkened.
            blend(image, left + x, top + y, INK, (f64::from(coverage) / 255.0).powf(0.7));
        }
    }
}

/// A smooth stroke with round ends. Only pixels near the line, and in the image, are visited.
fn line(image: &mut Image, from: Point, to: Point, radius: f64, colour: Colour, opacity: f64) {
    let step = [to[0] - from[0], to[1] - from[1]];
    let length_squared = step[0] * step[0] + step[1] * step[1];
    if !length_squared.is_normal() {
        return;
    }
    let (long, short) = if step[0].abs() >= step[1].abs() { (0, 1) } else { (1, 0) };
    let size = [image.width as usize, image.height as usize];
    let reach = 1.5 * radius + 2.0;
    let span = |a: f64, b: f64, axis: usize| (a.min(b) - reach) as usize..size[axis].min((a.max(b) + reach) as usize);
    for along in span(from[long], to[long], long) {
        let middle = from[short] + (along as f64 + 0.5 - from[long]) / step[long] * step[short];
        for across in span(middle, middle, short) {
            let (x, y) = if long == 0 { (along, across) } else { (across, along) };
            let offset = [x as f64 + 0.5 - from[0], y as f64 + 0.5 - from[1]];
            let share = ((offset[0] * step[0] + offset[1] * step[1]) / length_squared).clamp(0.0, 1.0);
            let distance = (offset[0] - share * step[0]).hypot(offset[1] - share * step[1]);
            blend(image, x, y, colour, opacity * (radius + 0.5 - distance).clamp(0.0, 1.0));
        }
    }
}

fn blend(image: &mut Image, x: usize, y: usize, colour: Colour, opacity: f64) {
    let width = image.width as usize;
    if x < width
        && let Some(pixel) = image.rgb.as_chunks_mut::<3>().0.get_mut(y * width + x)
    {
        for (channel, ink) in pixel.iter_mut().zip(colour) {
            *channel = (f64::from(*channel) * (1.0 - opacity) + f64::from(ink) * opacity).round() as u8;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(words: &str) -> Line {
        text::set(words, RasterHeight::Size16).expect("the tests need the font DejaVu Sans")
    }

    #[test]
    fn every_class_can_be_told_from_its_caption() {
        // No font has a letter for U+10FFFF.
        let classes =
            ["ship", "Ka\u{308}fer", "\u{10ffff}", "\u{10ffff} A", &"x".repeat(40), "лодка"].map(String::from);
        let expected = ["ship", "Käfer", "#2", "#3 A", &format!("#4 {}", "x".repeat(32)), "лодка", "#6"];
        for (class, expected) in expected.into_iter().enumerate() {
            assert!(shown_name(class, &classes, RasterHeight::Size16) == set(expected), "{expected}");
        }
    }

    #[test]
    fn letters_follow_the_rules_of_their_script() {
        let ink = |columns: &[Vec<u8>]| columns.iter().flatten().map(|&ink| u32::from(ink)).sum::<u32>();
        // Hebrew runs from the right, so the large letter shin is to the right of the small yods.
        let hebrew = set("שייי");
        let (left, right) = hebrew.split_at(hebrew.len() / 2);
        assert!(ink(left) > 0 && 2 * ink(right) > 3 * ink(left));
        // Arabic letters join: three of beh have no gap between them, and are narrower than three that stand alone.
        let (alone, joined) = (set("ب"), set("ببب"));
        assert!(joined.len() < 2 * alone.len());
        assert!(joined[2..joined.len() - 2].iter().all(|column| column.iter().any(|&ink| ink > 100)));
    }
}
