//! The other end of the Python package, which runs this program as a child process. So a fit or a model shares no
//! thread count, determinism switch, CUDA stream or allocator with the PyTorch of the caller.
//!
//! Standard input is then a socket. A message in either direction is a line `LENGTH JSON`, followed by `LENGTH` bytes
//! of pixels. Both ends ship in one wheel, so the messages may change freely.

mod model;
mod options;

pub use model::serve;

use crate::{Event, Finding};
use indicatif::ProgressBar;
use serde_json::{Value, json};
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, OnceLock, PoisonError};

struct Connection {
    reader: Mutex<BufReader<UnixStream>>,
    /// Locked for a whole message, since the signal handler and a job's watchdog send from their own threads.
    writer: Mutex<UnixStream>,
}

static CONNECTION: OnceLock<Connection> = OnceLock::new();

/// From now on, progress and errors go to Python. The ranks that rank 0 starts have no socket, and stay unconnected.
pub fn connect() {
    let open = || -> io::Result<Connection> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.local_addr()?;
        Ok(Connection { reader: BufReader::new(socket.try_clone()?).into(), writer: socket.into() })
    };
    if let Ok(connection) = open() {
        CONNECTION.get_or_init(|| connection);
    }
}

/// Returns whether Python has got the message, as each `send_` function does. Without a connection it has not.
fn send(message: &Value) -> bool {
    send_with(message, &[])
}

fn send_with(message: &Value, pixels: &[u8]) -> bool {
    let Some(connection) = CONNECTION.get() else { return false };
    let mut socket = connection.writer.lock().unwrap_or_else(PoisonError::into_inner);
    let line = format!("{} {message}\n", pixels.len());
    socket.write_all(line.as_bytes()).and_then(|()| socket.write_all(pixels)).is_ok()
}

/// The next message's JSON and pixels, or `None` once Python has closed its end.
fn receive() -> Option<(String, Vec<u8>)> {
    let mut socket = CONNECTION.get()?.reader.lock().unwrap_or_else(PoisonError::into_inner);
    let mut line = String::new();
    socket.read_line(&mut line).ok()?;
    let (length, message) = line.split_once(' ')?;
    let mut pixels = vec![0; length.parse().ok()?];
    socket.read_exact(&mut pixels).ok()?;
    Some((message.to_owned(), pixels))
}

fn described(finding: &Finding) -> Value {
    let mut fields = json!(finding);
    fields["text"] = finding.to_string().into();
    fields
}

pub fn send_line(text: impl Display) -> bool {
    send(&json!({"line": text.to_string()}))
}

/// A line that is shown only where there is no bar.
pub fn send_line_for_logs(text: &str) -> bool {
    send(&json!({"line_for_logs": text}))
}

pub fn send_progress(bar: &ProgressBar, status: String) {
    let share = bar.length().filter(|&length| length > 0).map_or(0.0, |length| bar.position() as f64 / length as f64);
    send(&json!({"share": share, "status": status}));
}

pub fn send_finding(finding: &Finding) -> bool {
    send(&json!({"finding": described(finding)}))
}

pub fn send_error(error: &crate::Error) -> bool {
    send(&json!({"error": Vec::from_iter(error.findings().iter().map(described))}))
}

/// Waits while Python's callback runs, at the end of an epoch. Returns whether the fit should stop: the callback has
/// failed, or Python has ended.
pub fn wants_to_stop_after(event: &Event<'_>) -> bool {
    CONNECTION.get().is_some()
        && match event {
            Event::Validated(epoch) => !send(&json!({"epoch": epoch})) || receive().is_none(),
            // An empty message, to learn whether Python is still there.
            _ => !send(&json!({})),
        }
}

/// What a command has produced. It is the last message.
pub fn send_result(result: &impl serde::Serialize) {
    send(&json!({"result": result}));
}
