//! Named recipes.

use super::Config;
use crate::Code;
use plumbline_findings::Finding;
use strum::{Display, EnumString, VariantArray};

/// Settings that go in place of the defaults.
#[derive(Clone, Copy, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Preset {
    Published,
    Overhead,
}

impl Preset {
    /// On failure, says what was expected.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let names = Vec::from_iter(Self::VARIANTS.iter().map(Self::to_string));
        text.trim().parse().map_err(|_| format!("one of {}", names.join(", ")))
    }

    pub(super) fn settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Published => &[
                ("data.mosaic_view", "whole"),
                ("data.resize_sources", "false"),
                ("model.box_prior", "false"),
                ("model.continuous_angle", "false"),
                ("model.shared_stems", "false"),
                ("model.peak_scores", "false"),
                ("model.visibility", "false"),
                ("loss.class_gain", "0.5"),
                ("loss.l1_gain", "6"),
                ("loss.final_share", "0.1"),
                ("loss.oks_gain", "0"),
                ("loss.one_to_many_power", "6"),
                ("loss.one_to_one_power", "6"),
                ("loss.thin_side", "8"),
                ("loss.turned_overlap", "false"),
                ("loss.nearest_sides", "false"),
                ("optim.momentum", "0.95"),
                ("optim.muon_weight", "0.5"),
                ("optim.output_lr", "1"),
                ("optim.warmup_epochs", "3"),
            ],
            Self::Overhead => &[("data.flip_vertical", "0.5"), ("data.quarter_turns", "true")],
        }
    }
}

impl Config {
    pub(super) fn apply_preset(&mut self, preset: Preset) {
        preset.settings().iter().for_each(|(key, value)| self.try_set(key, value).expect("presets are valid"));
    }

    /// A note if these settings override part of a preset. A file that lists every setting does that by accident.
    pub(super) fn overrides_of(&self, presets: impl Iterator<Item = Preset>) -> Option<Finding> {
        let mut meant = self.clone();
        presets.for_each(|preset| meant.apply_preset(preset));
        let keys: Vec<_> = self.compare(&meant).iter().map(|difference| format!("`{}`", difference.key)).collect();
        let message = format!("this file overrides a preset's {}", keys.join(", "));
        (!keys.is_empty())
            .then(|| Finding::note(Code::Preset, message, "to have the preset's values, delete those lines"))
    }
}
