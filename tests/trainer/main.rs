//! `plumb-train` as its users run it, on generated scenes.

mod bad_input;
mod check;
mod fine_tuning;
mod inference;
mod library;
mod manual;
mod masks_and_keypoints;
mod ranks;
mod repeatability;
mod report;
mod run_folder;
mod sandbox;
