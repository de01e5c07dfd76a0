//! How an image file becomes the network's input.

use super::Letterbox;
use super::bilinear::resized;
use super::render::GREY;
use crate::Code;
use crate::config::InputSize;
use plumbline_findings::Finding;
use plumbline_vision::image::{self, Depth, Image, Levels};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// A model must always see images as it did in training, so this is part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    /// Whether a pixel of a shrunk image is the mean of the area that it covers. If not, it is a bilinear sample.
    pub antialias: bool,
    pub depth: Depth,
}

impl Default for Preprocessing {
    fn default() -> Self {
        Self { antialias: true, depth: Depth::OwnRange }
    }
}

impl Preprocessing {
    /// What checkpoints of format 1 were trained with.
    pub fn format_1() -> Self {
        Self { antialias: false, depth: Depth::OwnBits }
    }

    /// Reads an image to predict on. It refuses one in which the model could not see what is there.
    pub fn read(self, path: &Path) -> Result<Image, Finding> {
        if image::is_cut_short(path)? {
            let message = "the JPEG file is cut short, so part of the image is missing";
            return Err(Finding::error(plumbline_vision::Code::ImageTruncated, message, "copy it again").in_file(path));
        }
        let image = Image::read_with(path, self.depth)?;
        // Reading the levels decodes the file again, so it is done only for an image that came out nearly blank.
        let is_blank = |level: u8| 100 * image.rgb.iter().filter(|&&own| own != level).count() < image.rgb.len();
        if let Depth::Range(range @ [black, white]) = self.depth
            && (is_blank(0) || is_blank(255))
            && let Some(Levels { range: [low, high], .. }) = Levels::read(path)?
            && (high < range[0] || low > range[1])
        {
            let message = format!("its values are {low} to {high}, and the model was trained on {black} to {white}");
            let help = "give images in the units of the training images, or train on images like this one";
            return Err(Finding::error(Code::ValueRange, message, help).in_file(path));
        }
        Ok(image)
    }

    /// (height, width, 3) bytes: the image as validation and prediction see it.
    pub fn letterboxed(self, image: &Image, input: impl Into<InputSize>) -> (Vec<u8>, Letterbox) {
        let letterbox = Letterbox::new(image.width.into(), image.height.into(), input);
        let pixels = match self.shrunk(image, letterbox.input) {
            Some(small) => padded(&small, letterbox),
            None if letterbox.scale() == 1.0 => padded(image, letterbox),
            None => padded(&resized(image, letterbox, covered_size(letterbox)), letterbox),
        };
        (pixels, letterbox)
    }

    /// Whether an image of this width and height is averaged down to fit the input.
    pub(super) fn shrinks(self, [width, height]: [u32; 2], input: impl Into<InputSize>) -> bool {
        self.antialias && Letterbox::new(width.into(), height.into(), input).scale() < 1.0
    }

    /// The part of the input that the image covers, if it [shrinks](Self::shrinks).
    pub(super) fn shrunk(self, image: &Image, input: impl Into<InputSize>) -> Option<Image> {
        let letterbox = Letterbox::new(image.width.into(), image.height.into(), input);
        self.shrinks([image.width, image.height], letterbox.input)
            .then(|| image.shrunk(letterbox.scale(), covered_size(letterbox)))
    }

    /// How an image is resized to the input, in words for a model's metadata.
    pub fn letterbox_rule(self) -> String {
        let sampling = match self.antialias {
            true => {
                "if scale < 1, a pixel is the mean of the area of the original that it covers, and else a bilinear \
                sample at its centre"
            }
            false => "sample bilinearly at pixel centres without anti-aliasing",
        };
        format!(
            "scale = min(input width / width, input height / height); on each axis pad = floor((input length - \
            round(scale * length)) / 2), rounding halves up; \
            input = scale * original + pad, where pixel i covers [i, i + 1); {sampling}, repeating edge \
            pixels, and round to 8 bits; fill the rest with 114; divide by 255"
        )
    }
}

/// The columns and rows of the input whose centres lie in the image.
fn covered_size(letterbox: Letterbox) -> [u32; 2] {
    let lengths = [letterbox.source.width(), letterbox.source.height()];
    lengths.map(|length| (letterbox.scale() * length - 0.5).ceil().max(1.0) as u32)
}

/// A resized image in its place on the grey input.
pub(super) fn padded(resized: &Image, letterbox: Letterbox) -> Vec<u8> {
    let [left, top] = letterbox.to_input([0.0; 2]).map(|margin| margin as usize);
    let InputSize { width, height } = letterbox.input;
    let mut pixels = vec![GREY as u8; 3 * width * height];
    for (row, part) in pixels.chunks_exact_mut(3 * width).skip(top).zip(resized.rgb.chunks(3 * resized.width as usize))
    {
        row[3 * left..][..part.len()].copy_from_slice(part);
    }
    pixels
}
