//! The TIFF files that the `image` crate does not read as they are: those with many bands, with deep, signed or
//! floating-point samples, or with colours in YCbCr.

use super::samples::{Number, Samples};
use image::metadata::Orientation;
use std::fs::File;
use std::io::BufReader;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{ColorType, TiffError, TiffResult};

/// The limit on all bands together. They are all decoded, although only three are kept.
const MAX_BYTES: u64 = 8 << 30;

pub(super) struct Bands {
    decoder: Decoder<BufReader<File>>,
    /// Whether each band is stored apart.
    planar: bool,
    pub size: (u32, u32),
    pub orientation: Orientation,
    pub count: usize,
    pub deep: bool,
}

impl Bands {
    /// `None` for an ordinary picture, and for what is no TIFF that can be opened.
    pub fn open(file: File) -> Option<Self> {
        let mut decoder = Decoder::new(BufReader::new(file)).ok()?.with_limits(limits());
        let planar = decoder.find_tag_unsigned(Tag::PlanarConfiguration).ok()? == Some(2u16);
        let (count, bits) = match decoder.colortype().ok()? {
            ColorType::Multiband { bit_depth: bits @ (8 | 16 | 32 | 64), num_samples } => (num_samples.into(), bits),
            ColorType::Gray(bits @ (16 | 32 | 64)) => (1, bits),
            ColorType::RGB(bits @ (16 | 32 | 64)) | ColorType::RGBA(bits @ (16 | 32 | 64)) => (3, bits),
            ColorType::RGB(8) | ColorType::RGBA(8) if planar => (3, 8),
            ColorType::YCbCr(8) if !planar => (3, 8),
            _ => return None,
        };
        let tag = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten();
        let orientation = tag.and_then(Orientation::from_exif).unwrap_or(Orientation::NoTransforms);
        Some(Self { size: decoder.dimensions().ok()?, decoder, planar, orientation, count, deep: bits > 8 })
    }

    /// The first three bands, or the first as grey if there are fewer.
    pub fn samples(mut self) -> TiffResult<Samples> {
        let layout = self.decoder.image_buffer_layout()?;
        if layout.complete_len as u64 > MAX_BYTES {
            return Err(TiffError::LimitsExceeded);
        }
        let mut decoded = DecodingResult::U8(Vec::new());
        decoded.resize_to(&layout, &limits())?;
        if self.planar {
            self.read_planes(decoded.as_buffer(0).as_bytes_mut(), layout.planes)?;
        } else {
            self.decoder.read_image_bytes(decoded.as_buffer(0).as_bytes_mut())?;
        }
        if let (ColorType::YCbCr(_), DecodingResult::U8(values)) = (self.decoder.colortype()?, &mut decoded) {
            values.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = rgb_of_ycbcr(*pixel));
        }
        Ok(match decoded {
            DecodingResult::U8(values) => self.keep(values, Number::unsigned(8), f64::from),
            DecodingResult::U16(values) => self.keep(values, Number::unsigned(16), f64::from),
            DecodingResult::U32(values) => self.keep(values, Number::unsigned(32), f64::from),
            DecodingResult::U64(values) => self.keep(values, Number::unsigned(64), |value| value as f64),
            DecodingResult::I8(values) => self.keep(values, Number::signed(8), f64::from),
            DecodingResult::I16(values) => self.keep(values, Number::signed(16), f64::from),
            DecodingResult::I32(values) => self.keep(values, Number::signed(32), f64::from),
            DecodingResult::I64(values) => self.keep(values, Number::signed(64), |value| value as f64),
            DecodingResult::F16(values) => self.keep(values, Number::Float, f64::from),
            DecodingResult::F32(values) => self.keep(values, Number::Float, f64::from),
            DecodingResult::F64(values) => self.keep(values, Number::Float, f64::from),
        })
    }

    /// Chunk by chunk, since the decoder overruns its buffer on the last row of tiles of any band but the first.
    fn read_planes(&mut self, bytes: &mut [u8], planes: usize) -> TiffResult<()> {
        let ((width, height), (chunk_width, chunk_height)) = (self.size, self.decoder.chunk_dimensions());
        let sample_bytes = bytes.len() / planes.max(1) / (width as usize * height as usize);
        let mut index = 0;
        for plane in bytes.chunks_mut((bytes.len() / planes.max(1)).max(1)).take(3) {
            for top in (0..height as usize).step_by(chunk_height.max(1) as usize) {
                for left in (0..width).step_by(chunk_width.max(1) as usize) {
                    let mut chunk = self.decoder.read_chunk(index)?;
                    let (chunk, length) = (chunk.as_buffer(0), chunk_width.min(width - left) as usize * sample_bytes);
                    let rows = plane.chunks_mut((width as usize * sample_bytes).max(1)).skip(top);
                    for (row, part) in rows.zip(chunk.as_bytes().chunks_exact(length.max(1))) {
                        row[left as usize * sample_bytes..][..length].copy_from_slice(part);
                    }
                    index += 1;
                }
            }
        }
        Ok(())
    }

    fn keep<T: Copy + Send + Sync + 'static>(
        &self,
        values: Vec<T>,
        number: Number,
        widen: impl Fn(T) -> f64 + Send + Sync + 'static,
    ) -> Samples {
        let pixels = self.size.0 as usize * self.size.1 as usize;
        let [pixel_step, band_step] = if self.planar { [1, pixels] } else { [values.len() / pixels, 1] };
        let read = move |pixel: usize, band: usize| {
            values.get(pixel * pixel_step + band * band_step).map_or(0.0, |&value| widen(value))
        };
        let bands = if self.count < 3 { 1 } else { 3 };
        Samples::new(self.size.into(), self.orientation, bands, number, Box::new(read))
    }
}

/// With JPEG's coefficients and range, which are also TIFF's defaults.
fn rgb_of_ycbcr(pixel: [u8; 3]) -> [u8; 3] {
    let [luma, blue, red] = pixel.map(f32::from);
    let (blue, red) = (blue - 128.0, red - 128.0);
    [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue]
        .map(|value| (value + 0.5) as u8)
}

fn limits() -> Limits {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = usize::try_from(MAX_BYTES).unwrap_or(usize::MAX);
    limits.intermediate_buffer_size = limits.decoding_buffer_size;
    limits
}
