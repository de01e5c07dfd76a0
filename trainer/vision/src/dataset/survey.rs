//! What a data set holds, in numbers and in one picture.

use super::{Dataset, Item, Kind};
use crate::Code;
use crate::geometry::Region;
use crate::image::Image;
use crate::{draw, files};
use plumbline_findings::Finding;
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The side of each picture's square in a contact sheet, and the gap around it.
const CELL: u32 = 400;
const GAP: u32 = 4;

/// Totals over all splits, and their parts.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Survey {
    /// What the objects are labelled with.
    pub kind: Kind,
    /// The totals.
    #[serde(flatten)]
    pub total: Counts,
    /// Of the images, those whose file is not there: none, or all if there are only labels.
    pub images_missing: usize,
    /// Of the objects, the crowds.
    pub crowds: usize,
    /// Of the objects, the difficult ones.
    pub difficult: usize,
    /// The objects of the fullest image.
    pub most_objects: usize,
    /// In the data set's order.
    pub splits: Vec<SplitCounts>,
    /// In the data set's order.
    pub classes: Vec<ClassCounts>,
    /// `None` if no object is in an image of known size.
    pub sizes: Option<Sizes>,
    /// Each set of image files that have the same bytes.
    pub identical: Vec<Vec<Twin>>,
}

/// Images and what is in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Backgrounds included.
    pub images: usize,
    /// Crowds and difficult ones included.
    pub objects: usize,
    /// Images with no object.
    pub backgrounds: usize,
}

/// One split.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SplitCounts {
    /// `train`, `val` or `test`.
    pub name: String,
    /// What it holds.
    #[serde(flatten)]
    pub counts: Counts,
}

/// One class.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ClassCounts {
    /// As in the labels.
    pub name: String,
    /// The images that have at least one object of the class.
    pub images: usize,
    /// In all splits.
    pub objects: usize,
    /// The objects in each of [`Survey::splits`].
    pub by_split: Vec<usize>,
}

/// The sizes of the objects' boxes, each as the side of a square of its area.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sizes {
    /// How many are under 32 pixels.
    pub small: usize,
    /// How many are from 32 to under 96.
    pub medium: usize,
    /// How many are 96 or more.
    pub large: usize,
    /// The least, the 5th percentile, the median, the 95th percentile and the greatest, in pixels.
    pub pixels: [f64; 5],
    /// The same figures as shares of the image's longer side. Multiply by the training size to get the model's pixels.
    pub shares: [f64; 5],
}

/// One of several identical images.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Twin {
    /// The split that it is in.
    pub split: String,
    /// Its path, for showing.
    pub image: String,
}

/// Counts what a data set holds. The findings are about identical images, and classes that train or all splits lack.
pub fn survey(dataset: &Dataset) -> (Survey, Vec<Finding>) {
    let objects = || items(dataset).flat_map(|item| &item.objects);
    let lengths =
        files::in_parallel(&Vec::from_iter(items(dataset)), |item| Some(fs::metadata(&item.image).ok()?.len()));
    let split_counts =
        dataset.splits.iter().map(|split| SplitCounts { name: split.name.clone(), counts: counts(split.items.iter()) });
    let survey = Survey {
        kind: dataset.kind,
        total: counts(items(dataset)),
        images_missing: lengths.iter().filter(|length| length.is_none()).count(),
        crowds: objects().filter(|object| object.crowd).count(),
        difficult: objects().filter(|object| object.difficult).count(),
        most_objects: items(dataset).map(|item| item.objects.len()).max().unwrap_or(0),
        splits: split_counts.collect(),
        classes: classes(dataset),
        sizes: sizes(dataset),
        identical: identical(dataset, &lengths),
    };
    let findings = survey.findings();
    (survey, findings)
}

/// One picture of up to `most` images with their labels drawn. They are spread evenly over the images with objects.
pub fn contact_sheet(dataset: &Dataset, most: usize) -> Result<Image, Finding> {
    let labelled: Vec<&Item> = items(dataset).filter(|item| !item.objects.is_empty()).collect();
    let count = most.min(labelled.len());
    let columns = ((count as f64).sqrt().ceil() as usize).max(1);
    let [width, height] = [columns, count.div_ceil(columns)].map(|cells| cells as u32 * (CELL + GAP) + GAP);
    let mut sheet = Image { width, height, rgb: vec![32; 3 * width as usize * height as usize] };
    let limbs = dataset.skeleton.as_ref().map_or(&[][..], |skeleton| &skeleton.limbs);
    // One at a time, since a single aerial image can take a gigabyte.
    for place in 0..count {
        let item = labelled[place * labelled.len() / count];
        let image = Image::read(&item.image)?;
        let scale = f64::from(CELL) / f64::from(image.width.max(image.height));
        let mut small = image.scaled(scale);
        let objects =
            Vec::from_iter(item.objects.iter().map(|object| object.map(|point| point.map(|value| value * scale))));
        draw::labels(&mut small, &objects, &dataset.classes, limbs);
        let corner = |cell: usize, side: u32| GAP + cell as u32 * (CELL + GAP) + (CELL - side) / 2;
        sheet.paste(&small, corner(place % columns, small.width), corner(place / columns, small.height));
        let name = item.image.file_name().unwrap_or_default().to_string_lossy();
        let at = [place % columns, place / columns].map(|cell| corner(cell, CELL).into());
        draw::heading(&mut sheet, at, CELL.into(), &name);
    }
    Ok(sheet)
}

impl Survey {
    fn findings(&self) -> Vec<Finding> {
        let mut report = super::Report::default();
        for twins in &self.identical {
            let first = &twins[0];
            for twin in &twins[1..] {
                let message =
                    format!("this image of {} is identical to {} of {}", twin.split, first.image, first.split);
                let finding = match twin.split == first.split {
                    true => Finding::note(Code::ImageIdentical, message, "it counts twice"),
                    false => {
                        Finding::warning(Code::ImageIdentical, message, "keep one, or the scores will be too high")
                    }
                };
                report.add(finding.in_file(&twin.image));
            }
        }
        if let Some(train) = self.splits.iter().position(|split| split.name == "train") {
            for class in self.classes.iter().filter(|class| class.objects > 0 && class.by_split[train] == 0) {
                let message = format!("{} has objects, but none in train", super::report::quoted(&class.name));
                report.add(Finding::warning(Code::ClassUntrained, message, "move some of its images to train"));
            }
        }
        let empty = Vec::from_iter(self.classes.iter().filter(|class| class.objects == 0));
        if let Some(first) = empty.first().filter(|_| self.total.objects > 0) {
            let (count, all, name) = (empty.len(), self.classes.len(), super::report::quoted(&first.name));
            let message = format!("classes without objects: {count} of {all}; the first is {name}");
            report.add(Finding::note(Code::ClassEmpty, message, "a model will not learn them"));
        }
        report.finish()
    }
}

fn items(dataset: &Dataset) -> impl Iterator<Item = &Item> {
    dataset.splits.iter().flat_map(|split| &split.items)
}

fn counts<'a>(items: impl Iterator<Item = &'a Item>) -> Counts {
    items.fold(Counts { images: 0, objects: 0, backgrounds: 0 }, |sum, item| Counts {
        images: sum.images + 1,
        objects: sum.objects + item.objects.len(),
        backgrounds: sum.backgrounds + usize::from(item.objects.is_empty()),
    })
}

fn classes(dataset: &Dataset) -> Vec<ClassCounts> {
    let empty = |name: &String| ClassCounts {
        name: name.clone(),
        images: 0,
        objects: 0,
        by_split: vec![0; dataset.splits.len()],
    };
    let mut classes: Vec<ClassCounts> = dataset.classes.iter().map(empty).collect();
    for (index, split) in dataset.splits.iter().enumerate() {
        for item in &split.items {
            let mut seen = BTreeSet::new();
            for object in &item.objects {
                let class = &mut classes[object.class];
                class.images += usize::from(seen.insert(object.class));
                class.objects += 1;
                class.by_split[index] += 1;
            }
        }
    }
    classes
}

fn sizes(dataset: &Dataset) -> Option<Sizes> {
    let (mut pixels, mut shares) = (Vec::new(), Vec::new());
    for item in items(dataset).filter(|item| item.width > 0) {
        for side in item.objects.iter().map(|object| Region::of(&object.shape).area.sqrt()) {
            pixels.push(side);
            shares.push(side / f64::from(item.width.max(item.height)));
        }
    }
    let last = pixels.len().checked_sub(1)?;
    let below = |end: f64| pixels.iter().filter(|&&side| side < end).count();
    let (small, medium, large) = (below(32.0), below(96.0) - below(32.0), pixels.len() - below(96.0));
    let [pixels, shares] = [pixels, shares].map(|mut values| {
        [0, 5, 50, 95, 100].map(|percent| *values.select_nth_unstable_by((last * percent + 50) / 100, f64::total_cmp).1)
    });
    Some(Sizes { small, medium, large, pixels, shares })
}

/// The sets of files with the same bytes. A file is read only if another has the same length.
fn identical(dataset: &Dataset, lengths: &[Option<u64>]) -> Vec<Vec<Twin>> {
    let images = dataset
        .splits
        .iter()
        .flat_map(|split| split.items.iter().map(|item| (split.name.as_str(), item.image.as_path())));
    let same_length = repeated(images.zip(lengths).filter_map(|(image, length)| Some(((*length)?, image))));
    let suspects: Vec<(&str, &Path)> = same_length.flatten().collect();
    let digests = files::in_parallel(&suspects, |(_, image)| digest(image));
    let twin = |(split, image): (&str, &Path)| Twin { split: split.to_owned(), image: image.display().to_string() };
    let groups = repeated(digests.into_iter().zip(suspects).filter_map(|(digest, image)| Some((digest?, twin(image)))));
    let mut groups: Vec<Vec<Twin>> = groups.collect();
    groups.sort_by(|a, b| a[0].image.cmp(&b[0].image));
    groups
}

fn repeated<K: Ord, V>(pairs: impl Iterator<Item = (K, V)>) -> impl Iterator<Item = Vec<V>> {
    let mut groups: BTreeMap<K, Vec<V>> = BTreeMap::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups.into_values().filter(|group| group.len() > 1)
}

fn digest(file: &Path) -> Option<[u8; 32]> {
    let (mut file, mut hasher, mut buffer) = (fs::File::open(file).ok()?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match std::io::Read::read(&mut file, &mut buffer).ok()? {
            0 => return Some(hasher.finalize().into()),
            length => hasher.update(&buffer[..length]),
        }
    }
}
