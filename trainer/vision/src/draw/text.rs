//! Setting a line of text: in the built-in Latin font if that has every letter, and else in the system's fonts.

use ab_glyph_rasterizer::{Point, Rasterizer, point};
use fontdb::{Database, ID, Style, Weight};
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster};
use rustybuzz::ttf_parser::{self, GlyphId, OutlineBuilder};
use rustybuzz::{Direction, Face, UnicodeBuffer};
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use unicode_bidi::ParagraphBidiInfo;

/// A font's size, and the place of its baseline from the top, as shares of the line's height.
const FONT_SIZE: f32 = 0.8;
const BASELINE: f32 = 0.78;
/// The cache of lines is emptied when it holds this many.
const MOST_CACHED: usize = 4096;

/// A line of text, as columns from left to right. Each column holds how much ink its pixels have, from 0 to 255.
pub(super) type Line = Vec<Vec<u8>>;

/// By the text and its height.
type Cache = HashMap<(String, usize), Option<Line>>;

/// `None` if no font has some letter of the text.
pub(super) fn set(text: &str, height: RasterHeight) -> Option<Line> {
    if text.contains(char::is_control) {
        return None;
    }
    in_built_in_font(text, height).or_else(|| {
        // Finding a font may mean opening hundreds of files, and a video has the same names in every frame.
        static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
        let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= MOST_CACHED {
            cache.clear();
        }
        cache.entry((text.to_owned(), height.val())).or_insert_with(|| in_system_fonts(text, height.val())).clone()
    })
}

fn in_built_in_font(text: &str, height: RasterHeight) -> Option<Line> {
    let mut line = Line::new();
    for character in text.chars() {
        let glyph = get_raster(character, FontWeight::Regular, height)?;
        line.extend((0..glyph.width()).map(|x| glyph.rows().map(|row| row[x]).collect()));
    }
    Some(line)
}

/// The system's fonts, with the plain upright ones without serifs first.
static FONTS: LazyLock<(Database, Vec<ID>)> = LazyLock::new(|| {
    let mut fonts = Database::new();
    fonts.load_system_fonts();
    let mut faces = Vec::from_iter(fonts.faces());
    faces.sort_by_key(|face| {
        let (name, weight) = (&face.post_script_name, face.weight.0.abs_diff(Weight::NORMAL.0));
        (face.style != Style::Normal, weight, face.monospaced, !name.contains("Sans"), name)
    });
    let order = faces.iter().map(|face| face.id).collect();
    (fonts, order)
});

fn in_system_fonts(text: &str, height: usize) -> Option<Line> {
    let directions = ParagraphBidiInfo::new(text, None);
    let (levels, runs) = directions.visual_runs(0..text.len());
    let mut line = Line::new();
    for run in runs {
        let direction = if levels[run.start].is_rtl() { Direction::RightToLeft } else { Direction::LeftToRight };
        let mut parts = by_font(&text[run])?;
        if direction == Direction::RightToLeft {
            parts.reverse();
        }
        for (font, part) in parts {
            let draw = |data: &[u8], index| Some(shaped(&Face::from_slice(data, index)?, part, direction, height));
            line.extend(FONTS.0.with_face_data(font, draw)??);
        }
    }
    Some(line)
}

/// Cuts the text into parts, each with the font that can draw the longest beginning of what is left.
fn by_font(mut text: &str) -> Option<Vec<(ID, &str)>> {
    let ((fonts, order), mut parts) = (&*FONTS, Vec::new());
    while !text.is_empty() {
        let drawable_bytes = |data: &[u8], index| {
            // A font of coloured bitmaps has no outlines.
            let face = ttf_parser::Face::parse(data, index).ok()?;
            let has_outlines =
                face.tables().glyf.is_some() || face.tables().cff.is_some() || face.tables().cff2.is_some();
            has_outlines.then(|| text.find(|character| face.glyph_index(character).is_none()).unwrap_or(text.len()))
        };
        let (mut best, mut length) = (None, 0);
        for &font in order {
            let own = fonts.with_face_data(font, drawable_bytes).flatten().unwrap_or(0);
            if own > length {
                (best, length) = (Some(font), own);
            }
            if length == text.len() {
                break;
            }
        }
        parts.push((best?, &text[..length]));
        text = &text[length..];
    }
    Some(parts)
}

/// Shaping joins, reorders and stacks the letters as their script requires.
fn shaped(face: &Face<'_>, text: &str, direction: Direction, height: usize) -> Line {
    let mut buffer = UnicodeBuffer::new();
    buffer.push_str(text);
    buffer.set_direction(direction);
    let glyphs = rustybuzz::shape(face, &[], buffer);
    let scale = FONT_SIZE * height as f32 / face.units_per_em() as f32;
    let advance: f32 = glyphs.glyph_positions().iter().map(|position| position.x_advance as f32 * scale).sum();
    // Outlines may reach beyond the line, so they are drawn with a margin on every side.
    let (width, margin) = (advance.ceil() as usize, height);
    let canvas = Rasterizer::new(width + 2 * margin, height + 2 * margin);
    let (mut left, baseline) = (margin as f32, margin as f32 + (BASELINE * height as f32).round());
    let mut pen = Pen { canvas, scale, origin: point(0.0, 0.0), start: point(0.0, 0.0), at: point(0.0, 0.0) };
    for (glyph, position) in glyphs.glyph_infos().iter().zip(glyphs.glyph_positions()) {
        pen.origin = point(left + position.x_offset as f32 * scale, baseline - position.y_offset as f32 * scale);
        face.outline_glyph(GlyphId(glyph.glyph_id as u16), &mut pen);
        left += position.x_advance as f32 * scale;
    }
    let mut line = vec![vec![0; height]; width];
    pen.canvas.for_each_pixel_2d(|x, y, coverage| {
        let [x, y] = [x, y].map(|place| (place as usize).wrapping_sub(margin));
        if x < width && y < height {
            line[x][y] = (255.0 * coverage).round() as u8;
        }
    });
    line
}

/// Draws outlines that are given in a font's units, in which y runs up.
struct Pen {
    canvas: Rasterizer,
    scale: f32,
    origin: Point,
    start: Point,
    at: Point,
}

impl Pen {
    fn place(&self, x: f32, y: f32) -> Point {
        let (width, height) = self.canvas.dimensions();
        let (x, y) = (self.origin.x + x * self.scale, self.origin.y - y * self.scale);
        point(x.clamp(0.0, width as f32 - 1.0), y.clamp(0.0, height as f32 - 1.0))
    }

    /// Moves on to this point, and returns where the pen was.
    fn advance_to(&mut self, x: f32, y: f32) -> Point {
        let to = self.place(x, y);
        std::mem::replace(&mut self.at, to)
    }
}

impl OutlineBuilder for Pen {
    fn move_to(&mut self, x: f32, y: f32) {
        self.advance_to(x, y);
        self.start = self.at;
    }

    fn line_to(&mut self, x: f32, y: f32) {
        let from = self.advance_to(x, y);
        self.canvas.draw_line(from, self.at);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        let from = self.advance_to(x, y);
        self.canvas.draw_quad(from, self.place(x1, y1), self.at);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        let from = self.advance_to(x, y);
        self.canvas.draw_cubic(from, self.place(x1, y1), self.place(x2, y2), self.at);
    }

    fn close(&mut self) {
        self.canvas.draw_line(self.at, self.start);
    }
}
