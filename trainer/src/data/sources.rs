//! A split's images, decoded once if they fit the budget.

use super::prefetch;
use crate::{Error, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::Item;
use plumbline_vision::image::Image;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

/// The bytes that caches may still take.
pub struct Budget(AtomicUsize);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(bytes.into())
    }

    fn take(&self, bytes: usize) -> bool {
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }
}

/// Images are drawn uniformly, so no eviction would raise the hit rate: those that fit first stay.
pub struct Sources {
    pub items: Vec<Item>,
    cache: Vec<OnceLock<Arc<Image>>>,
}

impl Sources {
    /// Reads each image only when it is asked for.
    pub fn uncached(items: Vec<Item>) -> Self {
        Self { cache: items.iter().map(|_| OnceLock::new()).collect(), items }
    }

    /// Decodes every image, so that a bad one stops the run before its first step and not hours in.
    pub fn decoded(items: Vec<Item>, budget: &Budget) -> Result<Self> {
        const MOST_REPORTED: usize = 20;
        let sources = Self::uncached(items);
        let decode = |index| {
            let image = sources.image(index)?;
            if budget.take(image.rgb.len()) {
                sources.cache[index].get_or_init(|| image);
            }
            Ok(())
        };
        let failures: Vec<Error> = std::thread::scope(|scope| {
            let workers = std::thread::available_parallelism().map_or(1, usize::from);
            prefetch(scope, 0..sources.items.len(), workers, 1024, decode)
                .filter_map(Result::err)
                .take(MOST_REPORTED)
                .collect()
        });
        Error::unless_clean(failures.iter().flat_map(Error::findings).cloned().collect())?;
        Ok(sources)
    }

    pub fn image(&self, index: usize) -> Result<Arc<Image>> {
        if let Some(image) = self.cache[index].get() {
            return Ok(Arc::clone(image));
        }
        let item = &self.items[index];
        let image = Image::read(&item.image)?;
        if (image.width, image.height) != (item.width, item.height) {
            let message =
                format!("the image was {} × {} and is now {} × {}", item.width, item.height, image.width, image.height);
            return Err(Finding::error("data-changed", message, "leave the data set alone during a run")
                .in_file(&item.image)
                .into());
        }
        Ok(Arc::new(image))
    }

    #[cfg(test)]
    pub fn cached(&self) -> usize {
        self.cache.iter().filter(|slot| slot.get().is_some()).count()
    }
}
