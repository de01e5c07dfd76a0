use super::inference::{Device, device};
use super::{fit, predict, tell};
use crate::{Code, Config, DetectOptions, Fit, LAST, Model, PredictOptions, Result, unused_folder};
use plumbline_findings::Finding;
use std::path::PathBuf;

const SCENE_SIDE: u32 = 192;
const TRAINING_SCENES: usize = 480;
const VALIDATION_SCENES: usize = 32;

/// Train an oriented detector on generated scenes, and draw what it finds in others
#[derive(clap::Args)]
pub struct Arguments {
    /// A new folder for the scenes, the run and the pictures [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Passes over the training scenes
    #[arg(long, default_value = "14")]
    epochs: String,
    /// auto, cpu or cuda:N
    #[arg(long, default_value = "auto", value_parser = device)]
    device: Device,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let out = arguments.out.clone().unwrap_or_else(|| unused_folder("demo"));
    if out.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Finding::error(Code::RunExists, "this folder is not empty", "choose another --out")
            .in_file(out)
            .into());
    }
    let (scenes, run) = (out.join("scenes"), out.join("run"));
    let mut config = Config::default();
    // Little augmentation: there are only a few hundred updates, and the scenes vary by themselves.
    let recipe =
        [("size", "128"), ("batch", "8"), ("data.mosaic", "0"), ("data.zoom", "0.2"), ("optim.warmup_epochs", "1")];
    for (key, value) in recipe.into_iter().chain([("epochs", arguments.epochs.as_str())]) {
        config.set(key, value)?;
    }
    config.set_data(&scenes);
    if let Some(device) = arguments.device.0 {
        config.set("device", &device.to_string())?;
    }

    tell(format!("drawing {} scenes in {}", TRAINING_SCENES + VALIDATION_SCENES, scenes.display()));
    plumbline_vision::scenes::write(&scenes, 0, SCENE_SIDE, TRAINING_SCENES, VALIDATION_SCENES)?;
    fit::train(Fit::new(config, &run), &run, None)?;
    let detect = DetectOptions { device: arguments.device.0, ..DetectOptions::default() };
    let options = PredictOptions { pictures: true, ..PredictOptions::default() };
    predict::predict(&mut Model::load_with(run.join(LAST), detect)?, &[scenes.join("val/images")], &out, &options)
}
