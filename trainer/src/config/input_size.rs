//! The size of the network's input.

use std::fmt;
use std::str::FromStr;

/// The width and height of the network's input, in pixels. Training uses a square, and inference any rectangle.
///
/// As text it is `640` for a square, or `640x384` with the width first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputSize {
    /// A multiple of 32, from 32 to 8192.
    pub width: usize,
    /// A multiple of 32, from 32 to 8192.
    pub height: usize,
}

impl InputSize {
    /// The stride of the network's coarsest level.
    const STEP: usize = 32;
    const LONGEST: usize = 8192;

    /// If the network cannot take this size: a message that names one that it can.
    pub(crate) fn problem(self) -> Option<String> {
        let [width, height] = self.sides().map(|side| side.clamp(1, Self::LONGEST).next_multiple_of(Self::STEP));
        let near = Self { width, height };
        (near != self)
            .then(|| format!("each side must be a multiple of {} up to {}, such as {near}", Self::STEP, Self::LONGEST))
    }

    /// The width and the height.
    pub(crate) fn sides(self) -> [usize; 2] {
        [self.width, self.height]
    }
}

impl From<usize> for InputSize {
    fn from(side: usize) -> Self {
        Self { width: side, height: side }
    }
}

impl FromStr for InputSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (width, height) = text.split_once(['x', 'X', '×']).unwrap_or((text, text));
        let (Ok(width), Ok(height)) = (width.trim().parse(), height.trim().parse()) else {
            return Err("use a side such as 640, or WIDTHxHEIGHT such as 640x384".to_owned());
        };
        let size = Self { width, height };
        size.problem().map_or(Ok(size), Err)
    }
}

impl fmt::Display for InputSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.width == self.height {
            write!(f, "{}", self.width)
        } else {
            write!(f, "{}x{}", self.width, self.height)
        }
    }
}
