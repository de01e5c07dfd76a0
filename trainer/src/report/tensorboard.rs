//! Each epoch's figures as a TensorBoard event file.

use crate::checkpoint::Epoch;
use crate::{Error, Result, files};
use prost::Message;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    unix_s: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    scalars: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// Required, because protobuf leaves out an optional zero and TensorBoard would then show no value.
    #[prost(float, required, tag = "2")]
    value: f32,
}

/// Makes the file hold these epochs.
pub fn update(path: &Path, epochs: &[Epoch]) -> Result<()> {
    let opening = Event { version: Some("brain.Event:2".into()), ..Event::default() };
    let bytes: Vec<_> =
        [opening].into_iter().chain(epochs.iter().map(event)).flat_map(|event| record(&event)).collect();
    // A running TensorBoard keeps the file open, and would not see a replacement.
    match fs::read(path).ok().and_then(|written| bytes.strip_prefix(&written[..])) {
        Some(rest) => (OpenOptions::new().append(true).open(path).and_then(|mut file| file.write_all(rest)))
            .map_err(|cause| Error::io("write the file", path, cause)),
        None => files::write_atomically(path, &bytes),
    }
}

fn event(epoch: &Epoch) -> Event {
    let pace = [
        ("lr", epoch.lr),
        ("step_ms", epoch.step_ms),
        ("images_per_s", epoch.images_per_s),
        ("data_wait", epoch.data_wait),
    ];
    let groups = [
        ("loss", &epoch.loss),
        ("metrics", &epoch.metrics),
        ("run", &pace.map(|(name, value)| (name.to_owned(), value)).into()),
    ];
    let scalars = groups.iter().flat_map(|(group, figures)| {
        figures.iter().map(move |(name, &value)| Scalar { tag: format!("{group}/{name}"), value: value as f32 })
    });
    Event {
        unix_s: epoch.unix_s as f64,
        step: epoch.epoch as i64,
        version: None,
        summary: Some(Summary { scalars: scalars.collect() }),
    }
}

/// The length and then the message, each followed by its masked checksum.
fn record(event: &Event) -> Vec<u8> {
    let masked = |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let message = event.encode_to_vec();
    let length = (message.len() as u64).to_le_bytes();
    [&length[..], &masked(&length), &message, &masked(&message)].concat()
}
