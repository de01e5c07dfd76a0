//! A trained [`Model`] that predicts, validates and exports. This module knows nothing of training.

mod coco_ids;
mod detector;
mod evaluate;
mod export;
mod formats;
mod forward;
mod inputs;
mod mistakes;
mod model;
mod pictures;
mod predict;
mod predict_job;
mod select;
mod stream;
mod unseen;
mod validate;

pub use detector::Detector;
pub use evaluate::{Evaluation, ReportData, evaluate, evaluate_among, refuse_nothing_to_score};
pub use export::{ExportOptions, Exported};
pub use formats::Format;
pub use inputs::Inputs;
pub use mistakes::Mistakes;

pub use model::{DetectOptions, Model};
pub use pictures::Annotator;
pub use predict::{PredictOptions, Predicted};
pub use select::Selection;
pub use stream::Batching;
pub use unseen::Candidates;
pub use validate::{ValidateOptions, Validation};
