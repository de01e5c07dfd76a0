//! Python's keyword arguments, as the library's options.

use crate::cli::inference::device;
use crate::{Code, DetectOptions, Error, ExportOptions, Finding, InputSize, Result};
use serde::Deserialize;
use std::fmt::Display;
use std::num::NonZeroUsize;

/// `Options` in Python.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Detect {
    device: Option<String>,
    batch: Option<NonZeroUsize>,
    pub nms: bool,
    max_detections: Option<NonZeroUsize>,
    tile: Option<u32>,
    overlap: Option<u32>,
    size: Option<String>,
    classes: Vec<Class>,
}

impl Detect {
    pub fn parse(&self, names: &[String]) -> Result<DetectOptions> {
        let name = self.device.as_deref().unwrap_or("auto");
        if self.overlap.is_some() && self.tile.is_none() {
            return Err(wrong_argument("`overlap` is given without `tile`", "give `tile` too"));
        }
        let defaults = DetectOptions::default();
        Ok(DetectOptions {
            device: device(name).map_err(|help| wrong_argument(format!("`device` cannot be `{name}`"), help))?.0,
            batch: self.batch.map_or(defaults.batch, usize::from),
            nms: self.nms,
            max_detections: self.max_detections.map(usize::from),
            tile: self.tile,
            overlap: self.overlap,
            size: size(self.size.as_deref())?,
            classes: named(&self.classes, names),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    nms: bool,
    fp16: bool,
    max_detections: Option<NonZeroUsize>,
    size: Option<String>,
    classes: Vec<Class>,
}

impl Export {
    pub fn parse(&self, names: &[String]) -> Result<ExportOptions> {
        Ok(ExportOptions {
            nms: self.nms,
            fp16: self.fp16,
            max_detections: self.max_detections.map(usize::from),
            size: size(self.size.as_deref())?,
            classes: named(&self.classes, names),
            probes: Vec::new(),
        })
    }
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(untagged, expecting = "a class is a name or an index")]
enum Class {
    Index(usize),
    Name(String),
}

/// The library would take the index 1 for a class whose name is `1`, so indices become names here.
fn named(classes: &[Class], names: &[String]) -> Vec<String> {
    let name = |class: &Class| match class {
        Class::Index(index) => names.get(*index).cloned().unwrap_or(format!("number {index}")),
        Class::Name(name) => name.clone(),
    };
    classes.iter().map(name).collect()
}

fn size(text: Option<&str>) -> Result<Option<InputSize>> {
    let parse = |text: &str| text.parse().map_err(|help| wrong_argument(format!("`size` cannot be `{text}`"), help));
    text.map(parse).transpose()
}

pub fn wrong_argument(message: impl Into<String>, help: impl Display) -> Error {
    Finding::error(Code::SettingValue, message, help.to_string()).into()
}
