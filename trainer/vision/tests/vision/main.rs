//! Tests that need no outside data.

mod draw;
mod geometry;
mod image;
mod labels;
mod layouts;
mod metrics;
mod scenes;
mod support;
