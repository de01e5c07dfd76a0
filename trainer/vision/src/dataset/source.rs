//! Loading text files.

use crate::Code;
use crate::files;
use plumbline_findings::Finding;
use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use unicode_normalization::UnicodeNormalization;

/// Room for a list of two million images.
const MAX_BYTES: u64 = 256 << 20;

/// The file's text with `\n` line ends. It is UTF-8 unless a byte-order mark says UTF-16.
pub(super) fn load(path: &Path) -> Result<String, Finding> {
    load_up_to(path, MAX_BYTES)
}

pub(super) fn load_up_to(path: &Path, most: u64) -> Result<String, Finding> {
    let size = fs::metadata(path).map_err(|error| files::unreadable(path, &error))?.len();
    if size > most {
        let message = format!("the file has {size} bytes, and one of its kind may have {} MiB", most >> 20);
        return Err(
            Finding::error(Code::FileSize, message, "check that it is the right file, or split it").in_file(path)
        );
    }
    let bytes = fs::read(path).map_err(|error| files::unreadable(path, &error))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    // A COCO file can be gigabytes, so text that decoding left as it is keeps its buffer.
    let untouched = matches!(text, Cow::Borrowed(text) if text.len() == bytes.len());
    let mut text = if untouched { String::from_utf8(bytes).unwrap_or_default() } else { text.into_owned() };
    for line_end in ["\r\n", "\r"] {
        if text.contains('\r') {
            text = text.replace(line_end, "\n");
        }
    }
    match text.find(if malformed { char::REPLACEMENT_CHARACTER } else { '\0' }) {
        None => Ok(text),
        Some(bad) => Err(Finding::error(Code::FileEncoding, "the file is not UTF-8 text", "save it as UTF-8")
            .at(path, text[..bad].matches('\n').count() + 1)),
    }
}

/// The start of a file, however ill it decodes.
pub(super) fn head(path: &Path, most: u64) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(most).read_to_end(&mut bytes).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Tells the line of any byte of a text in constant time.
pub(super) struct Lines<'a> {
    bytes: &'a [u8],
    /// The line on which each block starts.
    firsts: Vec<usize>,
}

impl<'a> Lines<'a> {
    const BLOCK: usize = 256;

    pub fn of(text: &'a str) -> Self {
        let mut firsts = vec![1];
        for block in text.as_bytes().chunks(Self::BLOCK) {
            firsts.push(firsts[firsts.len() - 1] + Self::ends_in(block));
        }
        Self { bytes: text.as_bytes(), firsts }
    }

    pub fn at(&self, offset: usize) -> usize {
        self.firsts[offset / Self::BLOCK] + Self::ends_in(&self.bytes[offset - offset % Self::BLOCK..offset])
    }

    /// A narrow sum that cannot overflow is one that the compiler vectorises.
    fn ends_in(bytes: &[u8]) -> usize {
        bytes.iter().map(|&byte| u16::from(byte == b'\n')).fold(0, u16::wrapping_add).into()
    }
}

/// The lines that hold anything, trimmed, with their numbers from 1.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(|line| line.trim_matches(is_space))).filter(|(_, line)| !line.is_empty())
}

/// macOS writes `ä` as a letter and an accent, and other systems as one character.
pub(super) fn composed(text: &str) -> String {
    if text.is_ascii() { text.to_owned() } else { text.nfc().collect() }
}

/// White space, and the invisible marks that joining and pasting files leave behind.
pub(super) fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}' | '\u{1a}')
}
