//! Geometry, label formats, images, tiling and metrics for Plumbline's trainer. Nothing here links libtorch.
//!
//! Coordinates are continuous pixels: x runs right, y runs down, and pixel `i` covers `[i, i + 1)`.
//! Angles are radians from +x towards +y, which is clockwise on screen.
//!
//! ```
//! use plumbline_vision::{dataset, scenes};
//!
//! let folder = tempfile::tempdir()?;
//! scenes::write(folder.path(), 0, 64, 3, 1)?;
//!
//! let (data, findings) = dataset::read(folder.path());
//! assert!(!findings.iter().any(|finding| finding.is_error()));
//! assert_eq!(data.unwrap().split("train").unwrap().items.len(), 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod code;
pub mod dataset;
pub mod draw;
mod files;
pub mod fingerprint;
pub mod geometry;
pub mod hold_out;
pub mod image;
pub mod merge;
pub mod metrics;
pub mod mistakes;
mod partition;
pub mod scenes;
pub mod tiling;
pub mod video;

pub use code::Code;
