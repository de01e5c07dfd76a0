//! How the five scales widen and deepen the blocks.

use super::blocks::{Stage, Unit};
use crate::config::Scale;

impl Scale {
    /// The channels of a layer whose nominal width is `base`.
    pub(super) fn width(self, base: i64) -> i64 {
        match self {
            Self::N => base / 4,
            Self::S => base / 2,
            Self::M | Self::L => base.min(512),
            Self::X => base.min(512) * 3 / 2,
        }
    }

    pub(super) fn repeats(self) -> usize {
        if matches!(self, Self::L | Self::X) { 2 } else { 1 }
    }
}

/// A C3k2 block of nominal width `base`, whose units are `narrowing` times narrower.
pub(super) fn stage(scale: Scale, base: i64, narrowing: i64, unit: Unit) -> Stage {
    let channels = scale.width(base);
    Stage { channels, hidden: channels / narrowing, unit, repeats: scale.repeats() }
}
