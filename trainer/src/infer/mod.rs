//! A trained [`Model`] that predicts, validates and exports. This module knows nothing of training.

mod detector;
mod evaluate;
mod export;
mod formats;
mod forward;
mod model;
mod predict;
mod select;
mod stream;
mod validate;

pub use detector::Detector;
pub use evaluate::{Evaluation, ReportData, caveats, evaluate, evaluate_among};
pub use export::{ExportOptions, Exported};
pub use formats::Format;
pub use model::{DetectOptions, Model};
pub use predict::{PredictOptions, Predicted};
pub use select::Selection;
pub use stream::Batching;
pub use validate::Validation;
