//! Detections as files. `docs/trainer/commands.md` shows the formats.

use crate::task::Subject;
use crate::{Error, Result, files};
use plumbline_findings::Finding;
use plumbline_vision::geometry::{Detection, Mask, Outline, Point, RotatedBox, Shape};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// predictions.json
    Json,
    /// results.json, as COCO's scorer reads it
    Coco,
    /// Task1_<class>.txt, as DOTA's scorers read them
    Dota,
    /// labels/<image>.txt, as YOLO labels with the score last
    Yolo,
}

/// Appends image by image, so memory does not grow with their number.
pub struct Writer<'a> {
    format: Format,
    subject: &'a Subject,
    /// COCO's id of an image, by its file name.
    pub image_ids: HashMap<OsString, u64>,
    /// One for JSON and COCO, and one for each class for DOTA. YOLO's is the folder.
    files: Vec<PathBuf>,
    entries: usize,
}

/// A field of a DOTA row, or a part of a file name.
fn one_word(text: &str) -> String {
    text.replace(
        |character: char| character.is_whitespace() || character.is_control() || "/\\".contains(character),
        "-",
    )
}

fn stem(image: &Path) -> String {
    image.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn dota_name(image: &Path) -> String {
    one_word(&stem(image))
}

fn rounded(value: f64, scale: f64) -> f64 {
    (value * scale).round() / scale
}

fn pixels(value: f64) -> f64 {
    rounded(value, 1e2)
}

fn run_lengths(mask: &Mask) -> Value {
    let [width, height] = mask.size();
    json!({"size": [height, width], "counts": mask.coco_counts()})
}

fn points(detection: &Detection) -> Option<Vec<[f64; 3]>> {
    let points = detection
        .keypoints
        .iter()
        .map(|point| [pixels(point.at[0]), pixels(point.at[1]), rounded(point.visibility, 1e4)]);
    (!detection.keypoints.is_empty()).then(|| points.collect())
}

/// `None` for an empty mask, which has no polygon.
fn yolo_row(detection: &Detection, size: [u32; 2]) -> Option<String> {
    let shares = |point: Point| [0, 1].map(|axis| point[axis] / f64::from(size[axis]));
    let mut fields: Vec<_> = match (&detection.mask, detection.shape) {
        (Some(mask), _) => Outline::of_mask(mask).as_one_polygon().into_iter().flat_map(shares).collect(),
        (None, Shape::Quad(corners)) => corners.map(shares).concat(),
        (None, Shape::Upright(rect)) => {
            [[(rect.x1 + rect.x2) / 2.0, (rect.y1 + rect.y2) / 2.0], [rect.width(), rect.height()]].map(shares).concat()
        }
    };
    fields.extend(detection.keypoints.iter().flat_map(|point| shares(point.at).into_iter().chain([point.visibility])));
    let numbers: String = fields.iter().chain([&detection.score]).map(|number| format!(" {number:.6}")).collect();
    (!fields.is_empty()).then(|| format!("{}{numbers}\n", detection.class))
}

/// Fails if two of `named` (name, what it stands for) share a name.
fn distinct(named: impl Iterator<Item = (String, String)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (name, original) in named {
        if let Some(first) = seen.insert(name.clone(), original.clone()) {
            let message = format!("`{first}` and `{original}` would both be `{name}` in this format");
            return Err(Finding::error(
                "name-clash",
                message,
                "use --format json, or predict the images folder by folder",
            )
            .into());
        }
    }
    Ok(())
}

impl<'a> Writer<'a> {
    /// Writes nothing yet.
    pub fn new(format: Format, folder: &Path, subject: &'a Subject, images: &[PathBuf]) -> Result<Self> {
        let classes = &subject.classes;
        let files = match format {
            Format::Json => vec![folder.join("predictions.json")],
            Format::Coco | Format::Yolo => {
                distinct(images.iter().map(|image| (stem(image), image.display().to_string())))?;
                vec![folder.join(if format == Format::Coco { "results.json" } else { "labels" })]
            }
            Format::Dota => {
                distinct(classes.iter().map(|class| (one_word(class), class.clone())))?;
                distinct(images.iter().map(|image| (dota_name(image), image.display().to_string())))?;
                classes.iter().map(|class| folder.join(format!("Task1_{}.txt", one_word(class)))).collect()
            }
        };
        // They may be a data set's own labels, or predictions that somebody has corrected since.
        if format == Format::Yolo && files[0].read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            let message = "this folder holds files already, and labels are never replaced";
            return Err(Finding::error("out-in-data", message, "choose another --out").in_file(&files[0]).into());
        }
        Ok(Self { format, subject, image_ids: HashMap::new(), files, entries: 0 })
    }

    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub fn start(&self) -> Result<()> {
        if self.format == Format::Yolo {
            return files::create_folder(&self.files[0]);
        }
        for file in &self.files {
            File::create(file).map_err(|cause| Error::io("create the file", file, cause))?;
        }
        match self.format {
            Format::Json => {
                self.append(0, &format!("{{\"format\":1,\"classes\":{},\"images\":[", json!(self.subject.classes)))
            }
            Format::Coco => self.append(0, "["),
            Format::Dota | Format::Yolo => Ok(()),
        }
    }

    pub fn add(&mut self, image: &Path, [width, height]: [u32; 2], found: &[Detection]) -> Result<()> {
        if self.format == Format::Yolo {
            let file = self.files[0].join(stem(image) + ".txt");
            let rows: String = found.iter().filter_map(|detection| yolo_row(detection, [width, height])).collect();
            return std::fs::write(&file, rows).map_err(|cause| Error::io("write the file", &file, cause));
        }
        if self.format == Format::Coco {
            return self.append_entries(found.iter().map(|detection| self.as_coco(image, detection)).collect());
        }
        if self.format == Format::Json {
            let detections: Vec<_> = found.iter().map(|detection| self.as_json(detection)).collect();
            let entry =
                json!({"image": image.to_string_lossy(), "width": width, "height": height, "detections": detections});
            return self.append_entries(vec![entry]);
        }
        let (name, mut rows) = (dota_name(image), HashMap::<usize, String>::new());
        for detection in found {
            let corners = detection.shape.corners().map(|[x, y]| format!("{x:.2} {y:.2}")).join(" ");
            *rows.entry(detection.class).or_default() += &format!("{name} {:.6} {corners}\n", detection.score);
        }
        rows.iter().try_for_each(|(&class, rows)| self.append(class, rows))
    }

    pub fn finish(self) -> Result<()> {
        match self.format {
            Format::Json => self.append(0, "\n]}\n"),
            Format::Coco => self.append(0, "\n]\n"),
            Format::Dota | Format::Yolo => Ok(()),
        }
    }

    fn append_entries(&mut self, entries: Vec<Value>) -> Result<()> {
        let numbered = entries.iter().zip(self.entries..);
        let text: String =
            numbered.map(|(entry, index)| format!("{}\n{entry}", if index > 0 { "," } else { "" })).collect();
        self.entries += entries.len();
        self.append(0, &text)
    }

    /// Opens the file each time: there may be more classes than the process may hold files open.
    fn append(&self, file: usize, text: &str) -> Result<()> {
        let path = &self.files[file];
        let append = || -> io::Result<()> { OpenOptions::new().append(true).open(path)?.write_all(text.as_bytes()) };
        append().map_err(|cause| Error::io("write the file", path, cause))
    }

    fn as_json(&self, detection: &Detection) -> Value {
        let envelope = detection.shape.envelope();
        let mut entry = json!({
            "class": detection.class,
            "name": self.subject.classes[detection.class],
            "score": rounded(detection.score, 1e6),
            "box": ([envelope.x1, envelope.y1, envelope.x2, envelope.y2].map(pixels)),
            "corners": detection.shape.corners().map(|corner| corner.map(pixels)),
        });
        if let Shape::Quad(corners) = &detection.shape {
            let RotatedBox { cx, cy, w, h, angle } = RotatedBox::fit(corners);
            entry["rotated_box"] = json!([pixels(cx), pixels(cy), pixels(w), pixels(h), rounded(angle, 1e6)]);
        }
        detection.mask.iter().for_each(|mask| entry["mask"] = run_lengths(mask));
        points(detection).into_iter().for_each(|points| entry["keypoints"] = json!(points));
        entry
    }

    fn as_coco(&self, image: &Path, detection: &Detection) -> Value {
        // COCO's own files are named by their ids.
        let id = image.file_name().and_then(|name| self.image_ids.get(name).copied()).or(stem(image).parse().ok());
        let (envelope, class) = (detection.shape.envelope(), detection.class);
        let mut entry = json!({
            "image_id": id.map_or_else(|| json!(stem(image)), Value::from),
            "category_id": self.subject.category_ids.as_ref().and_then(|ids| ids.get(class).copied()).unwrap_or(class as u64),
            "bbox": ([envelope.x1, envelope.y1, envelope.width(), envelope.height()].map(pixels)),
            "score": rounded(detection.score, 1e6),
        });
        detection.mask.iter().for_each(|mask| entry["segmentation"] = run_lengths(mask));
        points(detection).into_iter().for_each(|points| entry["keypoints"] = json!(points.as_flattened()));
        entry
    }
}
