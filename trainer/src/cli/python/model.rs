//! A loaded model that answers the calls of Python's `Model`, one at a time.

use super::options::{Detect, Export, wrong_argument};
use super::{receive, send_error, send_finding, send_with};
use crate::cli::predict::threshold;
use crate::{Code, Detection, Finding, Frames, Image, Inputs, Model, Result, ValidateOptions, catching};
use plumbline_vision::geometry::{RotatedBox, Shape};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Paths are `OsString`s, which serde writes as bytes, since a file's name need not be UTF-8.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Describe {
        options: Detect,
    },
    List {
        sources: Vec<OsString>,
    },
    Predict {
        source: Source,
        conf: String,
        options: Detect,
    },
    CloseVideo {
        id: u64,
    },
    Draw {
        size: [u32; 2],
        detections: Vec<Detection>,
    },
    Validate {
        data: Vec<OsString>,
        split: Option<String>,
        include_trained: bool,
        report: Option<OsString>,
        options: Detect,
    },
    Export {
        out: OsString,
        options: Export,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    /// The message's pixels, with this width and height.
    Pixels([u32; 2]),
    File(OsString),
    /// The next frame of the video that Python knows as `id`.
    Video {
        path: OsString,
        id: u64,
        is_open: bool,
    },
}

struct Server {
    model: Model,
    options: Detect,
    videos: HashMap<u64, Frames>,
}

/// A result, and the pixels that go with it.
type Answer = (Value, Vec<u8>);

/// Answers until Python closes the connection. A call that fails leaves the model usable.
pub fn serve(weights: &Path) -> Result<()> {
    let mut server = Server { model: Model::load(weights)?, options: Detect::default(), videos: HashMap::new() };
    while let Some((message, pixels)) = receive() {
        let call = serde_json::from_str(&message).map_err(|cause| {
            let cause = cause.to_string();
            let without_position = cause.split(" at line ").next().unwrap_or_default();
            wrong_argument(format!("an argument is wrong: {without_position}"), "see the method's signature")
        });
        let answer = catching(|| server.answer(call?, pixels));
        for finding in server.model.take_findings() {
            send_finding(&finding);
        }
        match answer {
            Ok((result, pixels)) => send_with(&json!({"result": result}), &pixels),
            Err(error) => send_error(&error),
        };
    }
    Ok(())
}

impl Server {
    fn answer(&mut self, call: Call, pixels: Vec<u8>) -> Result<Answer> {
        let result = match call {
            Call::Describe { options } => {
                self.set_options(options)?;
                let model = &self.model;
                json!({
                    "task": model.task(),
                    "classes": model.classes(),
                    "keypoint_names": model.keypoint_names(),
                    "size": model.size(),
                    "best_threshold": model.best_threshold(),
                    "file": model.path().as_os_str(),
                })
            }
            Call::List { sources } => {
                let Inputs { images, videos, findings, .. } = Inputs::list(&paths(sources))?;
                for finding in &findings {
                    send_finding(finding);
                }
                let [images, videos] =
                    [images, videos].map(|files| Vec::from_iter(files.into_iter().map(OsString::from)));
                json!({"images": images, "videos": videos})
            }
            Call::Predict { source, conf, options } => {
                self.set_options(options)?;
                let conf =
                    threshold(&conf).map_err(|help| wrong_argument(format!("`conf` cannot be `{conf}`"), help))?;
                return self.predict(source, conf.score(&self.model)?, pixels);
            }
            Call::CloseVideo { id } => {
                self.videos.remove(&id);
                Value::Null
            }
            Call::Draw { size, detections } => {
                let mut image = image_of(size, pixels)?;
                self.model.annotator().draw(&mut image, &detections);
                return Ok((Value::Null, image.rgb));
            }
            Call::Validate { data, split, include_trained, report, options } => {
                self.set_options(options)?;
                let options = ValidateOptions { split, include_trained };
                let validation = self.model.validate_with(&paths(data), &options, |finding| {
                    send_finding(finding);
                })?;
                if let Some(file) = report {
                    validation.write_report(Path::new(&file))?;
                }
                validation.to_json()
            }
            Call::Export { out, options } => {
                self.model.export(Path::new(&out), &options.parse(self.model.classes())?)?;
                Value::Null
            }
        };
        Ok((result, Vec::new()))
    }

    fn set_options(&mut self, options: Detect) -> Result<()> {
        if options != self.options {
            self.model.set_options(options.parse(self.model.classes())?)?;
            self.options = options;
        }
        Ok(())
    }

    /// The result is null at the end of a video.
    fn predict(&mut self, source: Source, conf: f64, pixels: Vec<u8>) -> Result<Answer> {
        let python_has_pixels = matches!(source, Source::Pixels(_));
        let (image, frame, time) = match source {
            Source::Pixels(size) => (image_of(size, pixels)?, None, None),
            Source::File(path) => (self.model.read_image(path)?, None, None),
            Source::Video { path, id, is_open } => {
                let frames = match self.videos.remove(&id) {
                    Some(frames) => frames,
                    None if is_open => {
                        let message = "the model was closed or interrupted in the middle of this video";
                        return Err(Finding::error(Code::Interrupted, message, "predict on the video again").into());
                    }
                    None => Frames::open(Path::new(&path))?,
                };
                let Some(frame) = self.videos.entry(id).or_insert(frames).next().transpose()? else {
                    return Ok((Value::Null, Vec::new()));
                };
                (frame.image, Some(frame.index), Some(frame.time))
            }
        };
        let detections = Vec::from_iter(self.model.predict(&image, conf)?.iter().map(described));
        let result =
            json!({"size": [image.width, image.height], "frame": frame, "time": time, "detections": detections});
        Ok((result, if python_has_pixels { Vec::new() } else { image.rgb }))
    }
}

fn paths(names: Vec<OsString>) -> Vec<PathBuf> {
    names.into_iter().map(PathBuf::from).collect()
}

fn image_of([width, height]: [u32; 2], rgb: Vec<u8>) -> Result<Image> {
    let image = Image { width, height, rgb };
    if !image.is_whole() {
        return Err(wrong_argument(
            format!("the image of {width} × {height} has {} bytes", image.rgb.len()),
            "give RGB pixels",
        ));
    }
    Ok(image)
}

/// The detection's own fields, which can be sent back to be drawn, and its box in the forms that Python offers.
fn described(detection: &Detection) -> Value {
    let (mut fields, envelope) = (json!(detection), detection.shape.envelope());
    fields["box"] = json!([envelope.x1, envelope.y1, envelope.x2, envelope.y2]);
    fields["corners"] = json!(detection.shape.corners());
    if let Shape::Quad(corners) = &detection.shape {
        let RotatedBox { cx, cy, w, h, angle } = RotatedBox::fit(corners);
        fields["rotated_box"] = json!([cx, cy, w, h, angle]);
    }
    fields
}
