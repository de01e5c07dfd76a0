//! Tests that need no outside data.

mod coco;
mod draw;
mod exports;
mod geometry;
mod image;
mod labels;
mod layouts;
mod manual;
mod masks;
mod metrics;
mod scenes;
mod support;
mod survey;
mod tiling;
