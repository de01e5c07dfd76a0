//! Tests that need no outside data.

mod coco;
mod depth;
mod draw;
mod every_reader;
mod exports;
mod fingerprint;
mod flags;
mod formats;
mod geometry;
mod hold_out;
mod image;
mod joining;
mod labels;
mod layouts;
mod manual;
mod masks;
mod merge;
mod metrics;
mod mistakes;
mod scenes;
mod support;
mod survey;
mod tiling;
mod tools;
mod video;
mod writers;
