//! A split's images: decoded on the device or in host memory as far as the budgets go, and else on disk.
//!
//! A sample is drawn by bilinear sampling, which skips source pixels once it shrinks by more than 2. So a training
//! image is also kept halved, as often as needed (a mipmap), and each tile of a sample is drawn from the version that
//! it shrinks by less than 2. Versions that no sample can need are not kept.

use super::affine::Affine;
use super::plan::Plan;
use super::preprocessing::padded;
use super::{Letterbox, Preprocessing, prefetch};
use crate::config::InputSize;
use crate::config::{DataSettings, MosaicView};
use crate::{Code, Result};
use plumbline_accel::Staging;
use plumbline_findings::Finding;
use plumbline_vision::dataset::Item;
use plumbline_vision::image::Image;
use std::ops::Range;
use std::sync::Arc;
use tch::{Device, Kind, Tensor};

/// The bytes that a cache may still take.
pub struct Budget(pub usize);

impl Budget {
    fn take(&mut self, bytes: usize) -> bool {
        self.0.checked_sub(bytes).map(|left| self.0 = left).is_some()
    }
}

/// Decoded images, end to end in one buffer on the device.
pub struct DeviceCache {
    pub bytes: Tensor,
    /// For each version of an image, where its bytes start.
    starts: Vec<Option<usize>>,
}

impl DeviceCache {
    /// Room for those of the images that fit. [`Sources::cached`] fills it.
    pub fn new(sources: &Sources, budget: &mut Budget, device: Device) -> Self {
        let (mut used, mut starts) = (0, Vec::new());
        for bytes in (0..sources.versions.len()).map(|version| sources.bytes(version)) {
            let fits = budget.take(bytes);
            starts.push(fits.then_some(used));
            used += if fits { bytes } else { 0 };
        }
        Self { bytes: Tensor::empty([used as i64], (Kind::Uint8, device)), starts }
    }
}

/// An image, halved this many times.
struct Version {
    item: usize,
    halvings: u32,
    place: Place,
}

enum Place {
    Device {
        start: usize,
    },
    Host(Arc<Image>),
    /// In host memory, but only at the size of the network's input.
    Shrunk(Image),
    Disk,
}

/// Images are drawn uniformly, so no eviction would raise the hit rate: those that fit first stay.
pub struct Sources {
    pub items: Vec<Item>,
    pub preprocessing: Preprocessing,
    /// Item by item, largest first. Unless they are [for training](Self::for_training), each item has one.
    versions: Vec<Version>,
    /// Whether the device draws the samples.
    pub renders_on_device: bool,
}

/// How often an image can be halved before drawing it at this scale would enlarge it.
fn halvings_for(scale: f64) -> u32 {
    (-scale.log2()).floor().max(0.0) as u32
}

impl Sources {
    /// Reads each image only when it is asked for.
    pub fn uncached(items: Vec<Item>, preprocessing: Preprocessing) -> Self {
        let versions = (0..items.len()).map(|item| Version { item, halvings: 0, place: Place::Disk }).collect();
        Self { items, preprocessing, versions, renders_on_device: false }
    }

    /// The same images, in the versions that these settings' augmentation needs.
    pub fn for_training(self, settings: &DataSettings) -> Self {
        if !self.preprocessing.antialias {
            return self;
        }
        let mut versions = Vec::new();
        for (item, Item { width, height, .. }) in self.items.iter().enumerate() {
            let alone = settings.size as f64 / f64::from(*width.max(height));
            let in_mosaic = if settings.resize_sources { alone } else { 1.0 }
                * if settings.mosaic_view == MosaicView::Whole { 0.5 } else { 1.0 };
            let largest = alone.max(in_mosaic) * (1.0 + settings.zoom);
            let smallest = alone.min(in_mosaic) * (1.0 - settings.zoom);
            let needed = halvings_for(largest)..=halvings_for(smallest);
            versions.extend(needed.map(|halvings| Version { item, halvings, place: Place::Disk }));
        }
        Self { versions, ..self }
    }

    /// Decodes the images that fit on the device or in the host's budget.
    pub fn cached(self, resident: Option<&DeviceCache>, host: &mut Budget) -> Result<Self> {
        let start = |version: usize| resident.and_then(|cache| Some((&cache.bytes, cache.starts[version]?)));
        let fits = |version| start(version).is_some() || host.take(self.bytes(version));
        let kept: Vec<bool> = (0..self.versions.len()).map(fits).collect();
        let decode = |item: usize| -> Result<Vec<(usize, Image)>> {
            let mut images: Vec<(usize, Image)> = Vec::new();
            if self.versions_of(item).any(|version| kept[version]) {
                for version in self.versions_of(item) {
                    let image = images.last().map_or_else(|| self.read(version), |(_, larger)| Ok(larger.halved()))?;
                    images.push((version, image));
                }
            }
            Ok(images.into_iter().filter(|(version, _)| kept[*version]).collect())
        };
        let mut staging = Staging::default();
        let places = self.decode_all(decode, |version, image| match start(version) {
            Some((buffer, start)) => {
                staging.upload(&[&image.rgb], &buffer.narrow(0, start as i64, image.rgb.len() as i64))?;
                Ok(Place::Device { start })
            }
            None => Ok(Place::Host(Arc::new(image))),
        })?;
        Ok(Self { renders_on_device: resident.is_some(), ..self.placed(places) })
    }

    /// Decodes the `needed` images that fit in the budget, and shrinks them to an input of this `side`.
    pub fn cached_for_scoring(self, needed: impl Fn(usize) -> bool, side: usize, host: &mut Budget) -> Result<Self> {
        let fits = |item| needed(item) && host.take(self.bytes(item).min(3 * side * side));
        let kept: Vec<bool> = (0..self.items.len()).map(fits).collect();
        let decode = |item: usize| {
            let image = kept[item].then(|| self.read(item)).transpose()?;
            Ok(Vec::from_iter(image.map(|image| (item, self.preprocessing.shrunk(&image, side).unwrap_or(image)))))
        };
        let places = self.decode_all(decode, |item, image| {
            let is_shrunk = self.preprocessing.shrinks(self.size(item), side);
            Ok(if is_shrunk { Place::Shrunk(image) } else { Place::Host(Arc::new(image)) })
        })?;
        Ok(self.placed(places))
    }

    /// Runs `decode` for each item on other threads, and `place` for each version that it returns.
    fn decode_all(
        &self,
        decode: impl Fn(usize) -> Result<Vec<(usize, Image)>> + Sync,
        mut place: impl FnMut(usize, Image) -> Result<Place>,
    ) -> Result<Vec<(usize, Place)>> {
        std::thread::scope(|scope| {
            let (workers, mut places) = (std::thread::available_parallelism().map_or(1, usize::from), Vec::new());
            for images in prefetch(scope, 0..self.items.len(), workers, 2 * workers, &decode) {
                for (version, image) in images? {
                    places.push((version, place(version, image)?));
                }
            }
            Ok(places)
        })
    }

    fn placed(mut self, places: Vec<(usize, Place)>) -> Self {
        places.into_iter().for_each(|(version, place)| self.versions[version].place = place);
        self
    }

    fn versions_of(&self, item: usize) -> Range<usize> {
        let before = |item: usize| self.versions.partition_point(|version| version.item < item);
        before(item)..before(item + 1)
    }

    /// Points each tile of a plan, which names an item, to the version that suits its scale.
    pub(super) fn choose_versions(&self, plan: &mut Plan) {
        let layers = plan.layers.iter_mut().chain(plan.pasted.iter_mut().map(|(layer, _)| layer));
        for tile in layers.flat_map(|layer| &mut layer.tiles) {
            let ([[a, b], [c, d]], versions) = (tile.to_sample.linear, self.versions_of(tile.item));
            let further =
                halvings_for((a * d - b * c).abs().sqrt()).saturating_sub(self.versions[versions.start].halvings);
            tile.item = (versions.start + further as usize).min(versions.end - 1);
            let to_original = Affine::scale_then_shift(f64::from(1u32 << self.versions[tile.item].halvings), [0.0; 2]);
            tile.to_sample = to_original.then(&tile.to_sample);
            tile.visible = to_original.inverse().envelope(&tile.visible);
        }
    }

    /// The width and height of a version.
    pub fn size(&self, version: usize) -> [u32; 2] {
        let Version { item, halvings, .. } = self.versions[version];
        [self.items[item].width, self.items[item].height].map(|length| length.div_ceil(1 << halvings))
    }

    pub fn bytes(&self, version: usize) -> usize {
        self.size(version).iter().fold(3, |bytes, &length| bytes * length as usize)
    }

    /// Where the version starts in [`DeviceCache::bytes`].
    pub fn on_device(&self, version: usize) -> Option<usize> {
        if let Place::Device { start } = self.versions[version].place { Some(start) } else { None }
    }

    /// The number of images whose largest version is on the device, in host memory and on disk.
    pub fn spread(&self) -> [usize; 3] {
        let mut counts = [0; 3];
        for versions in self.versions.chunk_by(|a, b| a.item == b.item) {
            counts[match versions[0].place {
                Place::Device { .. } => 0,
                Place::Host(_) | Place::Shrunk(_) => 1,
                Place::Disk => 2,
            }] += 1;
        }
        counts
    }

    pub fn image(&self, version: usize) -> Result<Arc<Image>> {
        match &self.versions[version].place {
            Place::Host(image) => Ok(Arc::clone(image)),
            _ => self.read(version).map(Arc::new),
        }
    }

    /// An image as validation sees it. `input` must be the one that it was cached for.
    pub fn letterboxed(&self, item: usize, input: impl Into<InputSize>) -> Result<(Vec<u8>, Letterbox)> {
        let Place::Shrunk(small) = &self.versions[item].place else {
            return Ok(self.preprocessing.letterboxed(&*self.image(item)?, input));
        };
        let letterbox = Letterbox::new(self.items[item].width.into(), self.items[item].height.into(), input);
        Ok((padded(small, letterbox), letterbox))
    }

    fn read(&self, version: usize) -> Result<Image> {
        let Version { item, halvings, .. } = self.versions[version];
        let item = &self.items[item];
        let image = Image::read_with(&item.image, self.preprocessing.depth)?;
        if (image.width, image.height) != (item.width, item.height) {
            let message =
                format!("the image was {} × {} and is now {} × {}", item.width, item.height, image.width, image.height);
            let help = "do not change the data set during a run";
            return Err(Finding::error(Code::DataChanged, message, help).in_file(&item.image).into());
        }
        Ok((0..halvings).fold(image, |image, _| image.halved()))
    }
}
