//! What several test modules share.

use plumbline_findings::{Finding, Severity};
use plumbline_vision::dataset::{self, Dataset, Kind, Object, Split};
use plumbline_vision::geometry::{Rect, RotatedBox};
use plumbline_vision::image::Image;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub fn random() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(7)
}

/// A box near (50, 50), so that two of them often overlap.
pub fn any_box(random: &mut ChaCha8Rng) -> RotatedBox {
    let ranges = [40.0..60.0, 40.0..60.0, 5.0..40.0, 5.0..40.0, -10.0..10.0];
    let [cx, cy, w, h, angle] = ranges.map(|range| random.random_range(range));
    RotatedBox { cx, cy, w, h, angle }
}

pub fn rect(x1: f64, y1: f64, x2: f64, y2: f64) -> Rect {
    Rect { x1, y1, x2, y2 }
}

#[track_caller]
pub fn assert_near(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance, "{found} is not within {tolerance} of {wanted}");
}

pub fn grey(width: u32, height: u32) -> Image {
    Image { width, height, rgb: vec![90; (3 * width * height) as usize] }
}

/// A temporary folder of files.
pub struct Folder(TempDir);

impl Folder {
    /// A file with no text and an image's name becomes an image of 200 × 100 pixels.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            folder.put(name, text);
            if text.is_empty() && [".png", ".jpg"].iter().any(|end| name.to_lowercase().ends_with(end)) {
                grey(200, 100).write(&folder.join(name)).unwrap();
            }
        }
        folder
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// The data set here, which must have no error.
    #[track_caller]
    pub fn dataset(&self) -> Dataset {
        let (data, findings) = dataset::read(self.path());
        assert!(!findings.iter().any(Finding::is_error), "{findings:#?}");
        data.unwrap()
    }

    /// The objects of the first image.
    #[track_caller]
    pub fn objects(&self) -> Vec<Object> {
        self.dataset().splits.remove(0).items.remove(0).objects
    }

    #[track_caller]
    pub fn objects_for(&self, kind: Kind) -> Vec<Object> {
        let (data, findings) = dataset::read_for(self.path(), Some(kind));
        assert!(!findings.iter().any(Finding::is_error), "{findings:#?}");
        data.unwrap().splits.remove(0).items.remove(0).objects
    }

    /// Such as `train 2 5, val 1 1`: each split's images and objects.
    #[track_caller]
    pub fn counts(&self) -> String {
        let objects = |split: &Split| split.items.iter().map(|item| item.objects.len()).sum::<usize>();
        let counts = |split: &Split| format!("{} {} {}", split.name, split.items.len(), objects(split));
        Vec::from_iter(self.dataset().splits.iter().map(counts)).join(", ")
    }

    /// The codes of the findings of one severity.
    pub fn codes(&self, severity: Severity) -> Vec<String> {
        let findings = dataset::read(self.path()).1.into_iter();
        findings.filter(|finding| finding.severity == severity).map(|finding| finding.code.into()).collect()
    }

    /// The findings of one severity, each as `code file:line`.
    pub fn findings(&self, severity: Severity) -> Vec<String> {
        let brief = |finding: &Finding| {
            let file = finding.file.as_deref().map_or(Path::new(""), |file| file.strip_prefix(self.path()).unwrap());
            let line = finding.line.map_or(String::new(), |line| format!(":{line}"));
            format!("{} {}{line}", finding.code, file.display()).trim().replace('\\', "/")
        };
        dataset::read(self.path()).1.iter().filter(|finding| finding.severity == severity).map(brief).collect()
    }
}
