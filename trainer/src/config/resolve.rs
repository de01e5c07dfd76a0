//! Choosing a value for every `auto`.

use super::settings::TrainerSettings;
use super::{
    Architecture, Capture, Config, DataSettings, DeviceName, Devices, InputNorm, KernelChoice, LossSettings, Method,
    ModelSettings, MosaicView, OptimSettings, Precision, Scale, TaskName,
};
use serde::{Deserialize, Serialize};

/// The settings of a run, with every choice made. A run stores this form, so a later change of defaults leaves it alone.
///
/// Settings such as `trainer.patience`, where `auto` means "none", are still optional here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunConfig {
    pub data: DataSettings,
    pub model: ModelSettings,
    pub loss: LossSettings,
    pub optim: OptimSettings,
    pub trainer: TrainerSettings,
}

impl Config {
    /// Replaces each `auto` that is left. A fit first makes the choices that depend on its machine and its data; for
    /// work that has neither, this chooses upright boxes on one CPU thread.
    pub(crate) fn resolve(&self) -> RunConfig {
        let mut config = self.clone();
        config.choose_recipe();
        config.model.task.or_choose(TaskName::Detect);
        config.data.size.or_choose(640);
        config.model.architecture.or_choose(Architecture::Yolo26);
        config.model.input_norm.or_choose(InputNorm::Off);
        config.model.shared_stems.or_choose(true);
        config.model.peak_scores.or_choose(true);
        config.model.continuous_angle.or_choose(true);
        config.model.visibility.or_choose(true);
        config.data.workers.or_choose(0);
        config.data.cache_mib.or_choose(0);
        let on_gpu = config.trainer.device.or_choose(Devices::one(DeviceName::Cpu)).kind() == Devices::OwnGpu;
        // Checkpoints of release 0.1 have `auto` for these two, and this is what it meant there.
        config.model.kernels.or_choose(if on_gpu { KernelChoice::PLAIN } else { KernelChoice::FUSED });
        config.model.capture.or_choose(if on_gpu { Capture::Step } else { Capture::Off });
        config.trainer.precision.or_choose(Precision::Fp32);
        config.trainer.threads.or_choose(1);

        let mut resolved: RunConfig = config.to_table().try_into().expect("no `auto` is left");
        // TOML cannot hold a path that is not UTF-8.
        (resolved.data.path, resolved.model.weights) = (config.data.path, config.model.weights);
        resolved
    }

    /// The defaults that depend on other settings.
    fn choose_recipe(&mut self) {
        let (scale, epochs) = (self.model.scale.or_choose(Scale::N), self.trainer.epochs);
        let (zoom, mixup, copy_paste) = match scale {
            Scale::N => (0.5, 0.0, 0.1),
            Scale::S => (0.9, 0.05, 0.15),
            Scale::M => (0.9, 0.1, 0.4),
            Scale::L => (0.9, 0.1, 0.5),
            Scale::X => (0.9, 0.2, 0.6),
        };
        let is_short_run = self.data.mosaic_view == MosaicView::Objects && epochs <= 50;
        self.data.zoom.or_choose(if is_short_run { 0.3 } else { zoom });
        self.data.mixup.or_choose(mixup);
        self.data.copy_paste.or_choose(copy_paste);
        self.data.close_mosaic.or_choose(if epochs > 20 { 10 } else { 0 });
        self.data.flip.or_choose(0.5);
        self.optim.warmup_epochs.or_choose((epochs as f64 / 10.0).min(3.0));
        let is_pretrained = !self.model.backbone.is_empty();
        self.loss.class_gain.or_choose(if is_pretrained { 1.6 } else { 0.8 });
        self.optim.backbone_lr.or_choose(if is_pretrained { 0.1 } else { 1.0 });
        // Some pretrained channels have a tiny variance, and so a huge gradient. The plain update grows with it.
        self.optim.sgd_weight.or_choose(if is_pretrained { 0.0 } else { 0.5 });
        self.optim.lr.or_choose(if self.optim.method == Method::AdamW { 0.002 } else { 0.01 });
    }
}

impl ModelSettings {
    /// Whether all weights start from random values.
    pub fn starts_from_scratch(&self) -> bool {
        self.backbone.is_empty() && self.weights.as_os_str().is_empty()
    }
}

impl RunConfig {
    /// The settings as checkpoints and reports hold them: with only the last name of each path.
    pub fn for_sharing(&self) -> Config {
        let mut config = self.to_config();
        for path in [&mut config.data.path, &mut config.model.weights].into_iter().chain(&mut config.data.more_paths) {
            *path = crate::files::last_name(path);
        }
        // A name on the hub has a slash too, but only a folder's path is absolute.
        let backbone = std::path::Path::new(&self.model.backbone);
        if backbone.is_absolute() {
            config.model.backbone = crate::files::last_name(backbone).to_string_lossy().into_owned();
        }
        config
    }

    /// The same values in the form that is written to files and compared.
    pub fn to_config(&self) -> Config {
        let table = toml::Table::try_from(self).expect("every setting is a TOML value");
        let mut config: Config = table.try_into().expect("both forms have the same keys");
        (config.data.path, config.model.weights) = (self.data.path.clone(), self.model.weights.clone());
        config
    }
}

#[cfg(test)]
mod tests {

    use crate::testing::config;

    #[test]
    fn a_value_that_the_user_gave_is_kept() {
        let close_mosaic = |settings| config(settings).data.close_mosaic;
        assert_eq!(close_mosaic(&[("epochs", "20")]), 0);
        assert_eq!(close_mosaic(&[("epochs", "21")]), 10);
        assert_eq!(close_mosaic(&[("epochs", "21"), ("data.close_mosaic", "0")]), 0);
    }
}
