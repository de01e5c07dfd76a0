//! Several workers, and the ways in which teams use git.

mod clones;
mod effort;
mod inbox;
mod landing;
mod numbers;
mod simulation;
