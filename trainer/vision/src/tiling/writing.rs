//! Saving a data set's tiles as a data set of their own.

use super::Tiling;
use crate::Code;
use crate::dataset::{Dataset, Item, Kind, Split, export};
use crate::files;
use crate::image::{self, Decoded};
use plumbline_findings::Finding;
use serde::Serialize;
use std::collections::HashSet;
use std::fs;
use std::path::Path;

/// Totals over all splits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Written {
    /// The images that were cut.
    pub images: usize,
    /// The tiles, empty ones included.
    pub tiles: usize,
    /// The tiles with no object.
    pub empty: usize,
    /// The objects, once for each tile that they are in.
    pub objects: usize,
    /// Those of them that are marked difficult.
    pub difficult: usize,
}

/// Writes every tile, with its labels, into a new or empty folder: oriented boxes as DOTA text, and the other kinds
/// as COCO JSON. The tile of `a.jpg` at x = 824, y = 0 is `a__824_0.png`. Tiles of an image of more than 8 bits are
/// TIFF files with the same values, so that a model sees tiles and whole images alike.
///
/// One whole image is in memory at a time. `progress` is called after each.
pub fn write(
    dataset: &Dataset,
    tiling: Tiling,
    folder: &Path,
    mut progress: impl FnMut(&Written),
) -> Result<Written, Finding> {
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Finding::error(Code::FolderInUse, "the folder is not empty", "choose a new or empty folder")
            .in_file(folder));
    }
    let (mut written, mut splits) = (Written::default(), Vec::new());
    for split in &dataset.splits {
        let images = folder.join(&split.name).join("images");
        fs::create_dir_all(&images).map_err(|error| files::unwritable(&images, error))?;
        let (mut items, mut stems) = (Vec::new(), HashSet::new());
        for (index, item) in split.items.iter().enumerate() {
            let mut stem = item.image.file_stem().unwrap_or_default().to_string_lossy().replace('\\', "_");
            while !stems.insert(stem.to_lowercase()) {
                stem += &format!("_{index}");
            }
            let tiles = cut(item, tiling, &images, &stem)?;
            written.count(&tiles);
            progress(&written);
            items.extend(tiles);
        }
        splits.push(Split { name: split.name.clone(), items });
    }
    for split in &splits {
        match dataset.kind {
            Kind::Oriented => export::dota(dataset, split, folder)?,
            _ => export::coco(dataset, split, folder)?,
        }
    }
    Ok(written)
}

fn cut(item: &Item, tiling: Tiling, folder: &Path, stem: &str) -> Result<Vec<Item>, Finding> {
    let decoded = image::decode(&item.image)?;
    let (size, extension) = match &decoded {
        Decoded::Bytes(image) => ([image.width, image.height], "png"),
        Decoded::Deep(samples) => (samples.size, "tif"),
    };
    if size != [item.width, item.height] {
        let message = "the image has changed its size since its labels were read";
        return Err(Finding::error(Code::ImageSize, message, "run again").in_file(&item.image));
    }
    let tiles = tiling.labelled(item);
    let file = |tile: &super::Tile| folder.join(format!("{stem}__{}_{}.{extension}", tile.x, tile.y));
    let write = |tile: &super::Tile| match &decoded {
        Decoded::Bytes(image) => tile.crop(image).write(&file(tile)),
        Decoded::Deep(samples) => samples.write_tiff([tile.x, tile.y], [tile.width, tile.height], &file(tile)),
    };
    files::in_parallel(&tiles, |(tile, _)| write(tile)).into_iter().collect::<Result<(), _>>()?;
    Ok(tiles.into_iter().map(|(tile, objects)| Item::new(file(&tile), tile.width, tile.height, objects)).collect())
}

impl Written {
    fn count(&mut self, tiles: &[Item]) {
        let objects = || tiles.iter().flat_map(|tile| &tile.objects);
        self.images += 1;
        self.tiles += tiles.len();
        self.empty += tiles.iter().filter(|tile| tile.objects.is_empty()).count();
        self.objects += objects().count();
        self.difficult += objects().filter(|object| object.difficult).count();
    }
}
