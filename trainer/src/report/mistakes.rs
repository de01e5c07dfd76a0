//! A page with a crop of each label that is likely wrong.

use super::page;
use crate::infer::Mistakes;
use crate::text::counted;
use crate::{Result, files};
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use plumbline_vision::geometry::{Rect, Shape};
use plumbline_vision::image::Image;
use plumbline_vision::mistakes::Suspect;
use std::collections::BTreeMap;
use std::path::Path;

const MOST_CROPS: usize = 200;
/// In pixels. A larger crop is shrunk.
const LONGEST_CROP_SIDE: f64 = 320.0;
/// The least margin around an object, in pixels of its image.
const LEAST_MARGIN: f64 = 16.0;

impl Mistakes {
    /// Writes an HTML page with crops of the first entries of the ranking.
    pub fn write_page(&self, path: impl AsRef<Path>) -> Result<()> {
        let shown = &self.suspects[..self.suspects.len().min(MOST_CROPS)];
        // Each image is decoded once, and only one is in memory.
        let mut by_image: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        shown.iter().enumerate().for_each(|(rank, suspect)| by_image.entry(suspect.image).or_default().push(rank));
        let mut figures = BTreeMap::new();
        for (image, ranks) in by_image {
            let image = Image::read_with(&self.images[image].1.image, self.preprocessing.depth)?;
            for rank in ranks {
                figures.insert(rank, self.figure(rank, &shown[rank], &image)?);
            }
        }
        let labels = self.suspects.iter().filter(|suspect| suspect.object.is_some()).count();
        let body = html! {
            p {
                "Where the model disagrees most with " (counted(labels, "label")) " in " (counted(self.images.len(), "image")) ". "
                "The label is dashed in magenta, the model's box is green, and other labels are thin and white."
            }
            div.grid { @for figure in figures.values() { (figure) } }
        };
        let page = page("Likely mistakes", body);
        files::write_atomically(files::ready_for(path.as_ref(), "html")?, page.into_string().as_bytes())
    }

    fn figure(&self, rank: usize, suspect: &Suspect, image: &Image) -> Result<Markup> {
        let (item, [suspicion, mistake, description, place]) = (&self.images[suspect.image].1, self.row(suspect));
        let labels =
            Vec::from_iter(suspect.object.iter().chain(&suspect.other).map(|&label| item.objects[label].shape));
        let seen = suspect.detection.as_ref().map(|found| found.shape);
        let corners = Vec::from_iter(labels.iter().chain(&seen).flat_map(Shape::corners));
        let [left, top, width, height] = window(Rect::around(&corners), image);
        let crop = cropped(image, [left, top, width, height])
            .scaled((LONGEST_CROP_SIDE / f64::from(width.max(height))).min(1.0));
        let bytes = crop.encoded_as(Path::new("crop.jpg"))?;
        let view = Rect::around(&[[left, top], [left + width, top + height]].map(|corner| corner.map(f64::from)));
        let nearby = item
            .objects
            .iter()
            .filter(|object| object.shape.envelope().iou(&view) > 0.0 && !labels.contains(&object.shape));
        let points = |shape: &Shape| shape.corners().map(|[x, y]| format!("{x:.1},{y:.1} ")).concat();
        Ok(html! {
            figure {
                svg.picture.crop viewBox=(format!("{left} {top} {width} {height}")) {
                    image x=(left) y=(top) width=(width) height=(height) href={ "data:image/jpeg;base64," (BASE64_STANDARD.encode(bytes)) } {}
                    @for object in nearby { polygon.other points=(points(&object.shape)) { title { (self.classes[object.class]) } } }
                    @if let Some(shape) = &seen { polygon.seen points=(points(shape)) {} }
                    @for shape in &labels { polygon points=(points(shape)) {} }
                }
                figcaption {
                    b { (rank + 1) ". " (mistake) } " (" (suspicion) ")" br;
                    (description) br;
                    (item.image.file_name().unwrap_or_default().to_string_lossy()) br;
                    code { (place) }
                }
            }
        })
    }
}

/// The left edge, top edge, width and height of a square around `rect` with a margin, as far as the image reaches.
fn window(rect: Rect, image: &Image) -> [u32; 4] {
    let longest = rect.width().max(rect.height());
    let side = (longest + 2.0 * LEAST_MARGIN.max(longest / 3.0)) as u32;
    let [width, height] = [image.width, image.height].map(|length| side.min(length));
    let start =
        |from: f64, to: f64, length: u32, end: u32| (((from + to - f64::from(length)) / 2.0) as u32).min(end - length);
    [start(rect.x1, rect.x2, width, image.width), start(rect.y1, rect.y2, height, image.height), width, height]
}

fn cropped(image: &Image, [left, top, width, height]: [u32; 4]) -> Image {
    let rows = image.rgb.chunks(3 * image.width as usize).skip(top as usize).take(height as usize);
    Image {
        width,
        height,
        rgb: rows.flat_map(|row| &row[3 * left as usize..][..3 * width as usize]).copied().collect(),
    }
}
