//! TIFF files of measurements: many bands, or samples that are deep, signed or floating-point.

use super::depth::{self, Samples};
use image::metadata::Orientation;
use std::fs::File;
use std::io::BufReader;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{ColorType, TiffResult};

/// All bands are decoded, although three are kept.
const MAX_BYTES: u64 = 8 << 30;

pub(super) struct Bands {
    decoder: Decoder<BufReader<File>>,
    pub size: (u32, u32),
    pub orientation: Orientation,
    pub count: usize,
    pub deep: bool,
}

impl Bands {
    /// `None` for an ordinary picture, and for what is no TIFF that can be opened.
    pub fn open(file: File) -> Option<Self> {
        let mut limits = Limits::default();
        limits.decoding_buffer_size = usize::try_from(MAX_BYTES).unwrap_or(usize::MAX);
        limits.intermediate_buffer_size = limits.decoding_buffer_size;
        let mut decoder = Decoder::new(BufReader::new(file)).ok()?.with_limits(limits);
        let (count, bits) = match decoder.colortype().ok()? {
            ColorType::Multiband { bit_depth: bits @ (8 | 16 | 32 | 64), num_samples } => (num_samples.into(), bits),
            ColorType::Gray(bits @ (16 | 32 | 64)) => (1, bits),
            ColorType::RGB(bits @ (16 | 32 | 64)) => (3, bits),
            ColorType::RGBA(bits @ (16 | 32 | 64)) => (4, bits),
            _ => return None,
        };
        let tag = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten();
        let orientation = tag.and_then(Orientation::from_exif).unwrap_or(Orientation::NoTransforms);
        Some(Self { size: decoder.dimensions().ok()?, decoder, orientation, count, deep: bits > 8 })
    }

    /// The first three bands, or the first as grey if there are fewer.
    pub fn rgb(mut self) -> TiffResult<Vec<u8>> {
        if self.decoder.image_buffer_layout()?.complete_len as u64 > MAX_BYTES {
            return Err(tiff::TiffError::LimitsExceeded);
        }
        let mut decoded = DecodingResult::U8(Vec::new());
        let planar = self.decoder.read_image_to_buffer(&mut decoded)?.planes > 1;
        Ok(match decoded {
            DecodingResult::U8(values) => self.keep(&values, planar, Samples::Whole(u8::MAX.into()), f64::from),
            DecodingResult::U16(values) => self.keep(&values, planar, Samples::Whole(u16::MAX.into()), f64::from),
            DecodingResult::U32(values) => self.keep(&values, planar, Samples::Whole(u32::MAX.into()), f64::from),
            DecodingResult::U64(values) => {
                self.keep(&values, planar, Samples::Whole(u64::MAX as f64), |value| value as f64)
            }
            DecodingResult::I8(values) => self.keep(&values, planar, Samples::Whole(i8::MAX.into()), f64::from),
            DecodingResult::I16(values) => self.keep(&values, planar, Samples::Whole(i16::MAX.into()), f64::from),
            DecodingResult::I32(values) => self.keep(&values, planar, Samples::Whole(i32::MAX.into()), f64::from),
            DecodingResult::I64(values) => {
                self.keep(&values, planar, Samples::Whole(i64::MAX as f64), |value| value as f64)
            }
            DecodingResult::F16(values) => self.keep(&values, planar, Samples::Float, f64::from),
            DecodingResult::F32(values) => self.keep(&values, planar, Samples::Float, f64::from),
            DecodingResult::F64(values) => self.keep(&values, planar, Samples::Float, f64::from),
        })
    }

    fn keep<T: Copy>(&self, values: &[T], planar: bool, samples: Samples, widen: impl Fn(T) -> f64) -> Vec<u8> {
        let pixels = self.size.0 as usize * self.size.1 as usize;
        let [pixel_step, band_step] = if planar { [1, pixels] } else { [values.len() / pixels, 1] };
        let sample = |pixel: usize, band: usize| {
            values.get(pixel * pixel_step + band * band_step).map_or(0.0, |&value| widen(value))
        };
        depth::to_rgb(pixels, if self.count < 3 { 1 } else { 3 }, samples, sample)
    }
}
