//! A split's images: decoded on the device or in host memory as far as the budgets go, and else on disk.

use super::prefetch;
use crate::{Code, Error, Result};
use plumbline_accel::Staging;
use plumbline_findings::Finding;
use plumbline_vision::dataset::Item;
use plumbline_vision::image::Image;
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
    /// For each item, where its bytes start.
    starts: Vec<Option<usize>>,
}

impl DeviceCache {
    /// Room for those of `items` that fit.
    pub fn new(items: &[Item], budget: &mut Budget, device: Device) -> Self {
        let mut used = 0;
        let place = |item| {
            budget.take(bytes_of(item)).then(|| {
                used += bytes_of(item);
                used - bytes_of(item)
            })
        };
        let starts = items.iter().map(place).collect();
        Self { bytes: Tensor::empty([used as i64], (Kind::Uint8, device)), starts }
    }
}

fn bytes_of(item: &Item) -> usize {
    3 * item.width as usize * item.height as usize
}

enum Place {
    Device { start: usize },
    Host(Arc<Image>),
    Disk,
}

/// Images are drawn uniformly, so no eviction would raise the hit rate: those that fit first stay.
pub struct Sources {
    pub items: Vec<Item>,
    places: Vec<Place>,
    /// Whether the device draws the samples.
    pub renders_on_device: bool,
}

impl Sources {
    /// Reads each image only when it is asked for.
    pub fn uncached(items: Vec<Item>) -> Self {
        Self { places: items.iter().map(|_| Place::Disk).collect(), items, renders_on_device: false }
    }

    /// Decodes every image, so that a bad one stops the run before its first step and not hours in.
    pub fn decoded(items: Vec<Item>, resident: Option<&DeviceCache>, host: &mut Budget) -> Result<Self> {
        Self::decoded_where(|_| true, items, resident, host)
    }

    /// The images that are not `needed` stay on disk, unread.
    pub fn decoded_where(
        needed: impl Fn(usize) -> bool + Sync,
        items: Vec<Item>,
        resident: Option<&DeviceCache>,
        host: &mut Budget,
    ) -> Result<Self> {
        let on_disk = Self::uncached(items);
        let places = std::thread::scope(|scope| {
            let workers = std::thread::available_parallelism().map_or(1, usize::from);
            let read = |index| needed(index).then(|| on_disk.image(index)).transpose();
            let images = prefetch(scope, 0..on_disk.items.len(), workers, 2 * workers, read);
            place_all(images, resident, host)
        })?;
        Ok(Self { places, renders_on_device: resident.is_some(), ..on_disk })
    }

    pub fn bytes(&self, index: usize) -> usize {
        bytes_of(&self.items[index])
    }

    /// Where the image starts in [`DeviceCache::bytes`].
    pub fn on_device(&self, index: usize) -> Option<usize> {
        if let Place::Device { start } = self.places[index] { Some(start) } else { None }
    }

    /// The number of images on the device, in host memory and on disk.
    pub fn spread(&self) -> [usize; 3] {
        let on_device = (0..self.items.len()).filter_map(|index| self.on_device(index)).count();
        let on_host = self.places.iter().filter(|place| matches!(place, Place::Host(_))).count();
        [on_device, on_host, self.items.len() - on_device - on_host]
    }

    pub fn image(&self, index: usize) -> Result<Arc<Image>> {
        if let Place::Host(image) = &self.places[index] {
            return Ok(Arc::clone(image));
        }
        let item = &self.items[index];
        let image = Image::read(&item.image)?;
        if (image.width, image.height) != (item.width, item.height) {
            let message =
                format!("the image was {} × {} and is now {} × {}", item.width, item.height, image.width, image.height);
            return Err(Finding::error(Code::DataChanged, message, "leave the data set alone during a run")
                .in_file(&item.image)
                .into());
        }
        Ok(Arc::new(image))
    }
}

fn place_all(
    images: impl Iterator<Item = Result<Option<Arc<Image>>>>,
    resident: Option<&DeviceCache>,
    host: &mut Budget,
) -> Result<Vec<Place>> {
    const MAX_REPORTED: usize = 20;
    let (mut places, mut findings, mut staging) = (Vec::new(), Vec::new(), Staging::default());
    for (index, image) in images.enumerate() {
        match (image, resident.and_then(|resident| Some((&resident.bytes, resident.starts[index]?)))) {
            (Ok(None), _) => places.push(Place::Disk),
            (Ok(Some(image)), Some((buffer, start))) => {
                staging.upload(&[&image.rgb], &buffer.narrow(0, start as i64, image.rgb.len() as i64))?;
                places.push(Place::Device { start });
            }
            (Ok(Some(image)), None) => {
                places.push(if host.take(image.rgb.len()) { Place::Host(image) } else { Place::Disk })
            }
            (Err(error), _) => findings.extend_from_slice(error.findings()),
        }
        if findings.len() >= MAX_REPORTED {
            break;
        }
    }
    Error::check(findings).map(|_| places)
}
