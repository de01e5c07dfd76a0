//! A COCO annotation's `segmentation`: polygons, or run lengths as a list or as text.

use crate::dataset::checks;
use crate::dataset::documents::json::{Number, Whole};
use crate::dataset::documents::malformed;
use crate::geometry::{Mask, Outline, Point};
use plumbline_findings::Finding;
use serde::Deserialize;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use std::fmt;

/// All forms are read in one pass without trying them in turn, since segmentations are most of a file.
#[derive(Default)]
pub(super) struct Segmentation {
    numbers: Vec<f64>,
    /// Where in `numbers` each list ends.
    ends: Vec<usize>,
    runs: Option<Runs>,
}

#[derive(Deserialize)]
struct Runs {
    /// Height, then width.
    size: [Whole; 2],
    counts: Counts,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`counts` is neither a text nor a list of whole numbers")]
enum Counts {
    Text(String),
    Lengths(Vec<Whole>),
}

impl Segmentation {
    pub fn is_run_lengths(&self) -> bool {
        self.runs.is_some()
    }

    /// `None` if it covers nothing. `image` is the width and height that the file gives.
    pub fn outline(self, image: Option<[u32; 2]>) -> Result<Option<Outline>, Finding> {
        let outline = match self.runs {
            Some(runs) => Outline::of_mask(&runs.mask(image)?),
            None => Outline::polygons(self.polygons()?),
        };
        Ok(outline.envelope().map(|_| outline))
    }

    fn polygons(&self) -> Result<Vec<Vec<Point>>, Finding> {
        checks::coordinates(&self.numbers)?;
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        let polygon = |(start, &end): (usize, &usize)| match self.numbers[start..end].as_chunks() {
            (points, []) => Ok(points.to_vec()),
            _ => Err(malformed(format!("a polygon has {} numbers", end - start), "give an x and a y for each point")),
        };
        starts.zip(&self.ends).map(polygon).collect()
    }
}

impl Runs {
    fn mask(&self, image: Option<[u32; 2]>) -> Result<Mask, Finding> {
        let [Whole(height), Whole(width)] = self.size;
        if let Some([w, h]) = image.filter(|&image| image != [width, height]) {
            let message = format!("the mask is {width} × {height}, but its image is {w} × {h}");
            return Err(malformed(message, "write the mask's `size` as [height, width] of the whole image"));
        }
        checks::mask_size(width, height)?;
        let mask = match &self.counts {
            Counts::Text(text) => Mask::from_coco_counts(width, height, text),
            Counts::Lengths(lengths) => {
                Mask::from_lengths(width, height, &Vec::from_iter(lengths.iter().map(|length| length.0)))
            }
        };
        let message = || format!("the mask's `counts` are not the runs of {width} × {height} pixels");
        mask.ok_or_else(|| malformed(message(), "export the mask again"))
    }
}

impl<'de> Deserialize<'de> for Segmentation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Room for most polygons, so that the list seldom grows.
        let mut segmentation = Self { numbers: Vec::with_capacity(128), ..Self::default() };
        DeserializeSeed::deserialize(&mut segmentation, deserializer)?;
        Ok(segmentation)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Segmentation {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Segmentation {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("lists of numbers, or `size` and `counts`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let start = self.numbers.len();
        while list.next_element_seed(&mut *self)?.is_some() {}
        // A list of two is one point of a polygon that is written as pairs.
        if self.numbers.len() - start > 2 && self.ends.last() != Some(&self.numbers.len()) {
            self.ends.push(self.numbers.len());
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        match self.runs.replace(Runs::deserialize(serde::de::value::MapAccessDeserializer::new(map))?) {
            None => Ok(()),
            Some(_) => Err(A::Error::custom("an object has two sets of run lengths")),
        }
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.numbers.push(value);
        Ok(())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        if text.is_empty() { Ok(()) } else { self.visit_f64(Number::deserialize(StrDeserializer::new(text))?.0) }
    }
}
