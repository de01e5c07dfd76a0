//! Named recipes.

use super::{Config, choice};
use plumbline_findings::Finding;

choice! {
    /// Settings that go in place of the defaults.
    Preset { Published = "published", Overhead = "overhead" }
}

impl Preset {
    pub(super) fn settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Published => &[
                ("data.mosaic_view", "whole"),
                ("data.resize_sources", "false"),
                ("model.box_prior", "false"),
                ("model.continuous_angle", "false"),
                ("model.shared_stems", "false"),
                ("model.visibility", "false"),
                ("loss.class_gain", "0.5"),
                ("loss.l1_gain", "6"),
                ("loss.final_share", "0.1"),
                ("loss.oks_gain", "0"),
                ("loss.one_to_one_power", "6"),
                ("loss.thin_side", "8"),
                ("loss.turned_overlap", "false"),
                ("loss.nearest_sides", "false"),
                ("optim.muon_weight", "0.5"),
            ],
            Self::Overhead => &[("data.flip_vertical", "0.5"), ("data.quarter_turns", "true")],
        }
    }
}

impl Config {
    pub(super) fn adopt(&mut self, preset: Preset) {
        preset.settings().iter().for_each(|(key, value)| self.try_set(key, value).expect("presets are valid"));
    }

    /// A file that lists every setting, as `settings` prints it, would otherwise undo a preset unseen.
    pub(super) fn overrides_of(&self, presets: impl Iterator<Item = Preset>) -> Option<Finding> {
        let mut meant = self.clone();
        presets.for_each(|preset| meant.adopt(preset));
        let pairs = self.entries().into_iter().zip(meant.entries());
        let keys: Vec<_> = pairs
            .filter(|(ours, meant)| ours.value != meant.value)
            .map(|(ours, _)| format!("`{}`", ours.key))
            .collect();
        let message = format!("this file overrides a preset's {}", keys.join(", "));
        (!keys.is_empty()).then(|| Finding::note("preset", message, "to have the preset's values, delete those lines"))
    }
}
