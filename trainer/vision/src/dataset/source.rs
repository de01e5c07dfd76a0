//! Loading text files.

use crate::files;
use plumbline_findings::Finding;
use std::fs;
use std::path::Path;

/// Room for a list of two million images.
const MAX_BYTES: u64 = 256 << 20;

/// The file's text with `\n` line ends. It is UTF-8 unless a byte-order mark says UTF-16.
pub(super) fn load(path: &Path) -> Result<String, Finding> {
    let size = fs::metadata(path).map_err(|error| files::unreadable(path, &error))?.len();
    if size > MAX_BYTES {
        let message = format!("the file has {size} bytes, and a text file may have {} MiB", MAX_BYTES >> 20);
        return Err(Finding::error("file-size", message, "check that it is the right file, or split it").in_file(path));
    }
    let bytes = fs::read(path).map_err(|error| files::unreadable(path, &error))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    match text.find([char::REPLACEMENT_CHARACTER, '\0']) {
        None => Ok(text),
        Some(bad) => Err(Finding::error("file-encoding", "the file is not UTF-8 text", "save it as UTF-8")
            .at(path, text[..bad].matches('\n').count() + 1)),
    }
}

/// The lines that hold anything, trimmed, with their numbers from 1.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(|line| line.trim_matches(is_space))).filter(|(_, line)| !line.is_empty())
}

/// White space, and the invisible marks that joining and pasting files leave behind.
pub(super) fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}' | '\u{1a}')
}
