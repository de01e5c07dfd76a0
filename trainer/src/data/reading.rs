//! Reading data sets, and looking at what their images hold.

use crate::{Code, Error, Result, files};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{self, Dataset, Item, Kind};
use plumbline_vision::fingerprint::{self, Fingerprint, Scan};
use plumbline_vision::hold_out::Candidate;
use plumbline_vision::merge;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// A data set and the findings that do not stop the work.
pub fn read_dataset(path: &Path, kind: Option<Kind>) -> Result<(Dataset, Vec<Finding>)> {
    if path.as_os_str().is_empty() {
        let help = "give its folder or YAML file with --data";
        return Err(Finding::error(Code::NoData, "no data set was named", help).into());
    }
    let (dataset, findings) = dataset::read_for(path, kind);
    let findings = Error::check(findings)?;
    Ok((dataset.expect("a data set that could not be read comes with an error"), findings))
}

/// One or more data sets with the same kind of label, the same classes and the same keypoints.
#[derive(Clone)]
pub struct Datasets {
    pub paths: Vec<PathBuf>,
    pub sets: Vec<Dataset>,
}

impl Datasets {
    /// Classes and keypoints are matched by name. Sets with different kinds of label are all read as boxes.
    pub fn read(paths: &[PathBuf], kind: Option<Kind>) -> Result<(Self, Vec<Finding>)> {
        if paths.is_empty() {
            return Self::read(&[PathBuf::new()], kind);
        }
        let mut seen = HashSet::new();
        let paths: Vec<_> = paths.iter().filter(|path| seen.insert(files::resolved(path))).cloned().collect();
        let (mut sets, mut findings) = (Vec::new(), Vec::new());
        for path in &paths {
            let (dataset, own) = read_dataset(path, kind)?;
            sets.push(dataset);
            findings.extend(own);
        }
        if sets.iter().any(|set| set.kind != sets[0].kind) {
            let (datasets, mut findings) = Self::read(&paths, Some(Kind::Boxes))?;
            let message = "the data sets have different kinds of label, so their boxes are used";
            findings.push(Finding::note(Code::DataMerged, message, "choose another task with --task"));
            return Ok((datasets, findings));
        }
        merge::align(&mut sets).map_err(|(index, difference)| {
            Finding::error(Code::Classes, difference, "merge data sets that have the same keypoints")
                .in_file(&paths[index])
        })?;
        if sets.len() > 1 {
            let message =
                format!("{} data sets are merged; classes, matched by name: {}", sets.len(), sets[0].classes.len());
            let help =
                "each image must be labelled for all of these classes, or what is not labelled counts as background";
            findings.push(Finding::note(Code::DataMerged, message, help));
        }
        Ok((Self { paths, sets }, findings))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Dataset)> {
        self.paths.iter().map(PathBuf::as_path).zip(&self.sets)
    }
}

/// An item whose image has been decoded once.
#[derive(Clone)]
pub struct Scanned {
    pub item: Item,
    /// The image's path within its data set.
    pub name: PathBuf,
    pub scan: Scan,
}

impl Scanned {
    /// Fails if an image cannot be decoded.
    pub fn all(items: &[Item], data_path: &Path) -> Result<Vec<Self>> {
        Self::tolerating(items, data_path, 0, &mut Vec::new())
    }

    /// Leaves out the images that cannot be decoded, with a warning, and fails if they are more than a small share
    /// of `dataset`. So a damaged image shows before the first step, and not hours later.
    pub fn readable(
        items: &[Item],
        dataset: &Dataset,
        data_path: &Path,
        warnings: &mut Vec<Finding>,
    ) -> Result<Vec<Self>> {
        Self::tolerating(items, data_path, dataset.splits.iter().map(|split| split.items.len()).sum(), warnings)
    }

    fn tolerating(
        items: &[Item],
        data_path: &Path,
        images_in_set: usize,
        warnings: &mut Vec<Finding>,
    ) -> Result<Vec<Self>> {
        let root = if data_path.is_file() { data_path.parent().unwrap_or(data_path) } else { data_path };
        let (mut scanned, mut findings) = (Vec::new(), Vec::new());
        for (item, scan) in items.iter().zip(fingerprint::scan(items)) {
            // An image outside the data set's folder is known by its own folder and name.
            let above = item.image.ancestors().nth(2).unwrap_or(Path::new(""));
            let name = item.image.strip_prefix(root).or(item.image.strip_prefix(above)).unwrap_or(&item.image);
            match scan {
                Ok(scan) => scanned.push(Self { item: item.clone(), name: name.to_owned(), scan }),
                Err(finding) => findings.push(finding),
            }
        }
        warnings.extend(Error::check(dataset::judge_unreadable(findings, images_in_set))?);
        Ok(scanned)
    }

    /// Whether it can be scored, and has an object that counts in a score.
    pub fn has_objects_to_score(&self) -> bool {
        self.scan.cut_to.is_none() && self.item.objects.iter().any(|object| !object.crowd && !object.difficult)
    }

    pub fn candidate(&self) -> Candidate<'_> {
        Candidate { path: &self.name, fingerprint: self.scan.fingerprint, has_objects: self.has_objects_to_score() }
    }
}

pub fn fingerprints(images: &[Scanned]) -> Vec<Fingerprint> {
    images.iter().map(|image| image.scan.fingerprint).collect()
}

/// Removes the images for which `chosen` is true, and returns them.
pub fn take_out(images: &mut Vec<Scanned>, chosen: impl IntoIterator<Item = bool>) -> Vec<Scanned> {
    let mut chosen = chosen.into_iter();
    images.extract_if(.., |_| chosen.next() == Some(true)).collect()
}

/// Removes the JPEGs that are cut short: a model cannot be scored on objects that it is not shown.
pub fn leave_out_cut_images(images: &mut Vec<Scanned>, findings: &mut Vec<Finding>) {
    let cut = Vec::from_iter(images.extract_if(.., |image| image.scan.cut_to.is_some()));
    if let Some(first) = cut.first() {
        let message = format!("JPEG files that are cut short, and are not scored: {}", cut.len());
        let finding = Finding::warning(plumbline_vision::Code::ImageTruncated, message, "copy them again");
        findings.push(finding.in_file(&first.item.image));
    }
}

/// The number of objects in an image that a model should find one by one.
pub fn objects_in(item: &Item) -> usize {
    item.objects.iter().filter(|object| !object.crowd).count()
}
