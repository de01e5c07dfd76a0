//! Reading and writing images as 8-bit RGB.

mod bands;
mod depth;
mod samples;
mod shrink;

use crate::Code;
use crate::files;
use bands::Bands;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{
    DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageFormat, ImageReader, Limits, RgbImage, imageops,
};
use plumbline_findings::Finding;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub use depth::{Depth, Levels};
use samples::Number;
pub(crate) use samples::Samples;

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
    /// Decodes a file of up to 500 million pixels. The format is recognised from the content, not from the name.
    ///
    /// The EXIF orientation is applied, alpha is dropped, and of many bands the first three are kept. Samples of
    /// more than 8 bits are scaled by [`Depth::OwnRange`]. The missing part of a JPEG that [`is_cut_short`] is grey.
    pub fn read(path: &Path) -> Result<Image, Finding> {
        Self::read_with(path, Depth::OwnRange)
    }

    /// Like [`Image::read`], with another rule for samples of more than 8 bits.
    pub fn read_with(path: &Path, depth: Depth) -> Result<Image, Finding> {
        Ok(match decode(path)? {
            Decoded::Bytes(image) => image,
            Decoded::Deep(samples) => samples.to_image(depth),
        })
    }

    /// Whether it has pixels, and `rgb` holds three bytes for each. An image that was read always does.
    pub fn is_whole(&self) -> bool {
        !self.rgb.is_empty() && self.rgb.len() as u128 == 3 * u128::from(self.width) * u128::from(self.height)
    }

    fn of(image: RgbImage) -> Self {
        Self { width: image.width(), height: image.height(), rgb: image.into_raw() }
    }

    /// Resized by this factor, with anti-aliasing.
    #[must_use]
    pub fn scaled(self, scale: f64) -> Self {
        let [width, height] = [self.width, self.height].map(|side| ((f64::from(side) * scale).round() as u32).max(1));
        let whole = RgbImage::from_raw(self.width, self.height, self.rgb).unwrap_or_default();
        Self::of(match scale < 0.5 {
            true => imageops::thumbnail(&whole, width, height),
            false => imageops::resize(&whole, width, height, imageops::FilterType::Triangle),
        })
    }

    /// `part` must fit.
    pub(crate) fn paste(&mut self, part: &Image, left: u32, top: u32) {
        let rows = self.rgb.chunks_mut(3 * self.width as usize).skip(top as usize);
        for (row, pixels) in rows.zip(part.rgb.chunks(3 * part.width as usize)) {
            row[3 * left as usize..][..pixels.len()].copy_from_slice(pixels);
        }
    }

    /// Writes a PNG or a JPEG, as the extension says, into a folder that exists.
    pub fn write(&self, path: &Path) -> Result<(), Finding> {
        fs::write(path, self.encoded_as(path)?).map_err(|error| files::unwritable(path, error))
    }

    /// The bytes that [`Image::write`] would write there.
    pub fn encoded_as(&self, path: &Path) -> Result<Vec<u8>, Finding> {
        let Self { width, height, ref rgb } = *self;
        if rgb.len() as u128 != 3 * u128::from(width) * u128::from(height) {
            let message = format!("{} bytes are not {width} × {height} RGB pixels", rgb.len());
            return Err(Finding::error(Code::ImageUnwritable, message, "give three bytes a pixel").in_file(path));
        }
        let mut bytes = Vec::new();
        let encoded = if files::has_extension(path, &["png"]) {
            PngEncoder::new(&mut bytes).write_image(rgb, width, height, ExtendedColorType::Rgb8)
        } else if files::has_extension(path, &["jpg", "jpeg"]) {
            JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode(rgb, width, height, ExtendedColorType::Rgb8)
        } else {
            let help = "end the name in .png or .jpg";
            return Err(Finding::error(Code::ImageUnwritable, "only PNG and JPEG are written", help).in_file(path));
        };
        encoded.map_err(|error| {
            let help = "a side must have a pixel at least, and 65,535 at most in a JPEG";
            Finding::error(Code::ImageUnwritable, format!("cannot encode the image: {error}"), help).in_file(path)
        })?;
        Ok(bytes)
    }
}

/// An image file's pixels, turned as its EXIF tag says.
pub(crate) enum Decoded {
    Bytes(Image),
    /// More than 8 bits a sample.
    Deep(Samples),
}

pub(crate) fn decode(path: &Path) -> Result<Decoded, Finding> {
    let (source, orientation) = open(path)?;
    let samples = match source {
        Source::Bands(bands) => bands.samples().map_err(|error| undecodable(path, error))?,
        Source::Picture(decoder, _) => {
            let mut decoded = DynamicImage::from_decoder(decoder).map_err(|error| undecodable(path, error))?;
            decoded.apply_orientation(orientation);
            if decoded.as_flat_samples_u16().is_none() {
                return Ok(Decoded::Bytes(Image::of(decoded.into_rgb8())));
            }
            samples_of(decoded)
        }
    };
    Ok(match samples.number {
        Number::Whole { greatest: 255.0, .. } => Decoded::Bytes(samples.to_image(Depth::Range([0.0, 255.0]))),
        _ => Decoded::Deep(samples),
    })
}

/// An image's width and height as [`Image::read`] gives them, without decoding it.
pub fn size(path: &Path) -> Result<[u32; 2], Finding> {
    header(path).map(|header| [header.width, header.height])
}

/// Whether the file is a JPEG whose end is missing.
pub fn is_cut_short(path: &Path) -> Result<bool, Finding> {
    header(path).map(|header| header.cut_short)
}

/// The files among `sources` and the images under its folders, each once, in path order.
pub fn list(sources: &[PathBuf]) -> Result<Vec<PathBuf>, Finding> {
    let none =
        || Finding::error(Code::NoImages, "no images found", format!("give {FORMATS} files, or folders of them"));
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
    /// How its EXIF tag turns or mirrors the stored pixels.
    pub orientation: Orientation,
    /// Whether samples have more than 8 bits.
    pub deep: bool,
    /// Whether it has bands beyond the three that are kept.
    pub many_bands: bool,
    /// Whether it is a JPEG without its end, which decodes with the missing rows grey.
    pub cut_short: bool,
}

pub(crate) fn header(path: &Path) -> Result<Header, Finding> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    let (source, orientation) = open(path)?;
    let (width, height) = match (source.size(), orientation) {
        ((width, height), Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH) => (height, width),
        (size, _) => size,
    };
    let (deep, many_bands) = match &source {
        Source::Picture(decoder, _) => {
            (decoder.color_type().bytes_per_pixel() > decoder.color_type().channel_count(), false)
        }
        Source::Bands(bands) => (bands.deep, bands.count > 3),
    };
    let is_jpeg = matches!(source, Source::Picture(_, Some(ImageFormat::Jpeg)));
    let cut_short = is_jpeg && lacks_end_marker(path).map_err(|error| files::unreadable(path, &error))?;
    Ok(Header { width, height, orientation, deep, many_bands, cut_short })
}

fn lacks_end_marker(path: &Path) -> io::Result<bool> {
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    const START_OF_SCAN: u8 = 0xda;
    let (mut file, mut end, mut bytes) = (File::open(path)?, [0; 2], Vec::new());
    file.seek(SeekFrom::End(-2))?;
    file.read_exact(&mut end)?;
    if end == END_OF_IMAGE {
        return Ok(false);
    }
    // Past the marker that starts the image.
    file.seek(SeekFrom::Start(2))?;
    file.read_to_end(&mut bytes)?;
    // Skip the segments before the pixel data. One of them may hold a thumbnail, which has its own end marker.
    let mut rest = &bytes[..];
    while let [0xff, marker, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        let length = if marker == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    Ok(!rest.windows(2).rev().any(|pair| pair == END_OF_IMAGE))
}

enum Source {
    Picture(Box<dyn ImageDecoder>, Option<ImageFormat>),
    Bands(Box<Bands>),
}

impl Source {
    fn size(&self) -> (u32, u32) {
        match self {
            Self::Picture(decoder, _) => decoder.dimensions(),
            Self::Bands(bands) => bands.size,
        }
    }
}

/// Of a 16-bit picture.
fn samples_of(decoded: DynamicImage) -> Samples {
    let size = [decoded.width(), decoded.height()];
    let (bands, values) = match decoded.color().has_color() {
        true => (3, decoded.into_rgb16().into_raw()),
        false => (1, decoded.into_luma16().into_raw()),
    };
    let read = Box::new(move |pixel: usize, band: usize| values[pixel * bands + band].into());
    Samples::new(size, Orientation::NoTransforms, bands, Number::unsigned(16), read)
}

fn open(path: &Path) -> Result<(Source, Orientation), Finding> {
    let mut reader = File::open(path)
        .and_then(|file| ImageReader::new(BufReader::new(file)).with_guessed_format())
        .map_err(|error| files::unreadable(path, &error))?;
    let mut limits = Limits::no_limits();
    // The widest pixel has 16 bytes, and the TIFF decoder holds a second copy.
    limits.max_alloc = Some(32 * MAX_PIXELS);
    reader.limits(limits);
    // BigTIFF's signature is not among those that are guessed.
    if reader.format().is_none() && files::has_extension(path, &["tif", "tiff"]) {
        reader.set_format(ImageFormat::Tiff);
    }
    let format = reader.format();
    let bands = (format == Some(ImageFormat::Tiff)).then(|| Bands::open(File::open(path).ok()?)).flatten();
    let mut source = match bands {
        Some(bands) => Source::Bands(Box::new(bands)),
        None => Source::Picture(Box::new(reader.into_decoder().map_err(|error| undecodable(path, error))?), format),
    };
    let (width, height) = source.size();
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        let message = format!("the image has {width} × {height} pixels, and 1 to {MAX_PIXELS} can be read");
        return Err(Finding::error(Code::ImageSize, message, "cut it into tiles or scale it down").in_file(path));
    }
    let orientation = match &mut source {
        Source::Picture(decoder, _) => decoder.orientation().map_err(|error| undecodable(path, error))?,
        Source::Bands(bands) => bands.orientation,
    };
    Ok((source, orientation))
}

fn undecodable(path: &Path, error: impl std::fmt::Display) -> Finding {
    let help = format!("remove the file, or save it again as {FORMATS}");
    Finding::error(Code::ImageUnreadable, format!("cannot decode the image: {}", error.to_string().trim()), help)
        .in_file(path)
}
