//! Reading and writing images as 8-bit RGB.

use crate::files;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageReader, Limits};
use plumbline_findings::Finding;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

/// Room for an aerial image of 22,000 pixels a side.
const MAX_PIXELS: u64 = 500_000_000;
const JPEG_QUALITY: u8 = 92;
const EXTENSIONS: [&str; 9] = ["jpg", "jpeg", "jfif", "mpo", "png", "bmp", "tif", "tiff", "webp"];
pub(crate) const FORMATS: &str = "JPEG, PNG, BMP, TIFF or WebP";

/// An image in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Pixels in a row.
    pub width: u32,
    /// Rows.
    pub height: u32,
    /// Red, green and blue of each pixel, row by row from the top.
    pub rgb: Vec<u8>,
}

impl Image {
    /// Decodes a file of up to 500 million pixels, whose content, not its name, tells the format.
    ///
    /// The EXIF orientation is applied and alpha is dropped. 16-bit samples are scaled from 0..=65535,
    /// and floating-point ones from 0..=1.
    pub fn read(path: &Path) -> Result<Image, Finding> {
        let (decoder, orientation) = open(path)?;
        let mut decoded = DynamicImage::from_decoder(decoder).map_err(|error| undecodable(path, error))?;
        decoded.apply_orientation(orientation);
        let decoded = decoded.into_rgb8();
        Ok(Image { width: decoded.width(), height: decoded.height(), rgb: decoded.into_raw() })
    }

    /// Writes a PNG or a JPEG, as the extension says, into a folder that exists.
    pub fn write(&self, path: &Path) -> Result<(), Finding> {
        let Self { width, height, ref rgb } = *self;
        if rgb.len() as u128 != 3 * u128::from(width) * u128::from(height) {
            let message = format!("{} bytes are not {width} × {height} RGB pixels", rgb.len());
            return Err(Finding::error("image-unwritable", message, "give three bytes a pixel").in_file(path));
        }
        let mut bytes = Vec::new();
        let encoded = if files::has_extension(path, &["png"]) {
            PngEncoder::new(&mut bytes).write_image(rgb, width, height, ExtendedColorType::Rgb8)
        } else if files::has_extension(path, &["jpg", "jpeg"]) {
            JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode(rgb, width, height, ExtendedColorType::Rgb8)
        } else {
            let help = "end the name in .png or .jpg";
            return Err(Finding::error("image-unwritable", "only PNG and JPEG are written", help).in_file(path));
        };
        encoded.map_err(|error| {
            let help = "a side must have a pixel at least, and 65,535 at most in a JPEG";
            Finding::error("image-unwritable", format!("cannot encode the image: {error}"), help).in_file(path)
        })?;
        fs::write(path, bytes).map_err(|error| files::unwritable(path, error))
    }
}

/// The files among `sources` and the images under its folders, each once, in path order.
pub fn list(sources: &[PathBuf]) -> Result<Vec<PathBuf>, Finding> {
    let none = || Finding::error("no-images", "no images found", format!("give {FORMATS} files, or folders of them"));
    let mut images = Vec::new();
    for source in sources {
        if !fs::metadata(source).map_err(|error| files::unreadable(source, &error))?.is_dir() {
            images.push(source.clone());
            continue;
        }
        let found = under(source)?;
        if found.is_empty() {
            return Err(none().in_file(source));
        }
        images.extend(found);
    }
    images.sort();
    let mut seen = HashSet::new();
    images.retain(|image| seen.insert(std::path::absolute(image).unwrap_or_else(|_| image.clone())));
    if images.is_empty() { Err(none()) } else { Ok(images) }
}

pub(crate) fn under(folder: &Path) -> Result<Vec<PathBuf>, Finding> {
    Ok(files::walk(folder)?.into_iter().filter(|file| is_named_as_image(file)).collect())
}

pub(crate) fn is_named_as_image(path: &Path) -> bool {
    files::has_extension(path, &EXTENSIONS)
}

/// What is known of an image without decoding it. The size is that of [`Image::read`]'s result.
pub(crate) struct Header {
    pub width: u32,
    pub height: u32,
    /// Whether an EXIF tag turns or mirrors it.
    pub turned: bool,
    /// Whether samples have more than 8 bits.
    pub deep: bool,
    /// Whether it is a JPEG without its end, which decodes with the missing rows grey.
    pub cut_short: bool,
}

pub(crate) fn header(path: &Path) -> Result<Header, Finding> {
    use Orientation::{NoTransforms, Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    let (decoder, orientation) = open(path)?;
    let (width, height) = match (decoder.dimensions(), orientation) {
        ((width, height), Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH) => (height, width),
        (size, _) => size,
    };
    let colour = decoder.color_type();
    let deep = colour.bytes_per_pixel() > colour.channel_count();
    let cut_short = is_cut_short(path).map_err(|error| files::unreadable(path, &error))?;
    Ok(Header { width, height, turned: orientation != NoTransforms, deep, cut_short })
}

fn is_cut_short(path: &Path) -> io::Result<bool> {
    const START_OF_IMAGE: [u8; 2] = [0xff, 0xd8];
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    const START_OF_SCAN: u8 = 0xda;
    let (mut file, mut start, mut bytes) = (File::open(path)?, [0; 2], Vec::new());
    file.read_exact(&mut start)?;
    if start != START_OF_IMAGE {
        return Ok(false);
    }
    file.read_to_end(&mut bytes)?;
    // Step over the segments before the scan, since the thumbnail in one of them has an end of its own.
    let mut rest = &bytes[..];
    while let [0xff, marker, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        let length = if marker == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    Ok(!rest.windows(2).rev().any(|pair| pair == END_OF_IMAGE))
}

fn open(path: &Path) -> Result<(impl ImageDecoder, Orientation), Finding> {
    let mut reader = File::open(path)
        .and_then(|file| ImageReader::new(BufReader::new(file)).with_guessed_format())
        .map_err(|error| files::unreadable(path, &error))?;
    let mut limits = Limits::no_limits();
    // The widest pixel has 16 bytes, and the TIFF decoder holds a second copy.
    limits.max_alloc = Some(32 * MAX_PIXELS);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(|error| undecodable(path, error))?;
    let (width, height) = decoder.dimensions();
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        let message = format!("the image has {width} × {height} pixels, and 1 to {MAX_PIXELS} can be read");
        return Err(Finding::error("image-size", message, "cut it into tiles or scale it down").in_file(path));
    }
    let orientation = decoder.orientation().map_err(|error| undecodable(path, error))?;
    Ok((decoder, orientation))
}

fn undecodable(path: &Path, error: image::ImageError) -> Finding {
    let help = format!("remove the file, or save it again as {FORMATS}");
    Finding::error("image-unreadable", format!("cannot decode the image: {}", error.to_string().trim()), help)
        .in_file(path)
}
