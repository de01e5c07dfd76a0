//! Named recipes.

use super::choice;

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
