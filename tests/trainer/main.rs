//! `plumb-train` as its users run it, on generated scenes.

mod bad_input;
mod check;
mod comparing;
mod failures;
mod fine_tuning;
mod format_1;
mod held_out;
mod inference;
mod labelling;
mod library;
mod manual;
mod masks_and_keypoints;
#[cfg(null_gpu)]
mod null_gpu;
mod pictures;
mod pretrained;
mod ranks;
mod repeatability;
mod report;
mod run_folder;
mod sandbox;
mod scores;
mod video;
