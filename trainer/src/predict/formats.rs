//! Detections as files. `docs/trainer/commands.md` shows both formats.

use crate::{Error, Result};
use plumbline_findings::Finding;
use plumbline_vision::geometry::{Detection, RotatedBox, Shape};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// predictions.json
    Json,
    /// Task1_<class>.txt, as DOTA's scorers read them
    Dota,
}

/// Appends image by image, so memory does not grow with their number.
pub struct Writer<'a> {
    format: Format,
    classes: &'a [String],
    /// One for JSON; one for each class for DOTA.
    files: Vec<PathBuf>,
    images: usize,
}

/// A field of a DOTA row, or a part of a file name.
fn one_word(text: &str) -> String {
    text.replace(
        |character: char| character.is_whitespace() || character.is_control() || "/\\".contains(character),
        "-",
    )
}

fn dota_name(image: &Path) -> String {
    one_word(&image.file_stem().unwrap_or_default().to_string_lossy())
}

/// Fails if two of `named` (name, what it stands for) share a name.
fn distinct(named: impl Iterator<Item = (String, String)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (name, original) in named {
        if let Some(first) = seen.insert(name.clone(), original.clone()) {
            let message = format!("`{first}` and `{original}` would both be `{name}` in DOTA's format");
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
    pub fn new(format: Format, folder: &Path, classes: &'a [String], images: &[PathBuf]) -> Result<Self> {
        let files = match format {
            Format::Json => vec![folder.join("predictions.json")],
            Format::Dota => {
                distinct(classes.iter().map(|class| (one_word(class), class.clone())))?;
                distinct(images.iter().map(|image| (dota_name(image), image.display().to_string())))?;
                classes.iter().map(|class| folder.join(format!("Task1_{}.txt", one_word(class)))).collect()
            }
        };
        Ok(Self { format, classes, files, images: 0 })
    }

    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub fn start(&self) -> Result<()> {
        for file in &self.files {
            File::create(file).map_err(|cause| Error::io("create the file", file, cause))?;
        }
        match self.format {
            Format::Json => self.append(0, &format!("{{\"format\":1,\"classes\":{},\"images\":[", json!(self.classes))),
            Format::Dota => Ok(()),
        }
    }

    pub fn add(&mut self, image: &Path, [width, height]: [u32; 2], found: &[Detection]) -> Result<()> {
        self.images += 1;
        if self.format == Format::Json {
            let detections: Vec<_> = found.iter().map(|detection| self.as_json(detection)).collect();
            let entry =
                json!({"image": image.to_string_lossy(), "width": width, "height": height, "detections": detections});
            return self.append(0, &format!("{}\n{entry}", if self.images > 1 { "," } else { "" }));
        }
        let (name, mut rows) = (dota_name(image), HashMap::<usize, String>::new());
        for detection in found {
            let corners = detection.shape.corners().map(|[x, y]| format!("{x:.2} {y:.2}")).join(" ");
            *rows.entry(detection.class).or_default() += &format!("{name} {:.6} {corners}\n", detection.score);
        }
        rows.iter().try_for_each(|(&class, rows)| self.append(class, rows))
    }

    pub fn finish(self) -> Result<()> {
        if self.format == Format::Json { self.append(0, "\n]}\n") } else { Ok(()) }
    }

    /// Opens the file each time: there may be more classes than the process may hold files open.
    fn append(&self, file: usize, text: &str) -> Result<()> {
        let path = &self.files[file];
        let append = || -> io::Result<()> { OpenOptions::new().append(true).open(path)?.write_all(text.as_bytes()) };
        append().map_err(|cause| Error::io("write the file", path, cause))
    }

    fn as_json(&self, detection: &Detection) -> Value {
        let rounded = |value: f64, scale: f64| (value * scale).round() / scale;
        let pixels = |value| rounded(value, 1e2);
        let envelope = detection.shape.envelope();
        let mut entry = json!({
            "class": detection.class,
            "name": self.classes[detection.class],
            "score": rounded(detection.score, 1e6),
            "box": ([envelope.x1, envelope.y1, envelope.x2, envelope.y2].map(pixels)),
            "corners": detection.shape.corners().map(|corner| corner.map(pixels)),
        });
        if let Shape::Quad(corners) = &detection.shape {
            let RotatedBox { cx, cy, w, h, angle } = RotatedBox::fit(corners);
            entry["rotated_box"] = json!([pixels(cx), pixels(cy), pixels(w), pixels(h), rounded(angle, 1e6)]);
        }
        entry
    }
}
