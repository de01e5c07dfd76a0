//! `plumb-train` as its users run it, on generated scenes.

mod bad_input;
mod inference;
mod manual;
mod repeatability;
mod run_folder;
mod sandbox;
