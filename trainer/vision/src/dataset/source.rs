//! Loading text files.

use crate::Code;
use crate::files;
use encoding_rs::Encoding;
use plumbline_findings::Finding;
use plumbline_findings::files::{decode, read_text};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use unicode_normalization::UnicodeNormalization;

/// Room for a list of two million images.
const MAX_BYTES: u64 = 256 << 20;

/// The file's text with `\n` line ends. It is UTF-8 unless a byte-order mark says UTF-16.
pub(super) fn load(path: &Path) -> Result<String, Finding> {
    load_up_to(path, MAX_BYTES)
}

pub(super) fn load_up_to(path: &Path, most: u64) -> Result<String, Finding> {
    let loaded = read_text(path, most).map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => {
            let message = format!("the file is larger than the {} MiB that one of its kind may have", most >> 20);
            Finding::error(Code::FileSize, message, "check that it is the right file, or split it").in_file(path)
        }
        _ => files::unreadable(path, &error),
    })?;
    match loaded.invalid_line {
        None => Ok(loaded.text),
        Some(line) => {
            Err(Finding::error(Code::FileEncoding, "the file is not UTF-8 text", "save it as UTF-8").at(path, line))
        }
    }
}

/// Like [`load_up_to`], but a file that is not UTF-8 is decoded as its XML declaration says.
pub(super) fn load_xml(path: &Path, most: u64) -> Result<String, Finding> {
    let declared = || {
        let head = head(path, 200)?;
        let (declaration, _) = head.trim_start().strip_prefix("<?xml")?.split_once("?>")?;
        let label = declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)?;
        let bytes = fs::read(path).ok()?;
        let text =
            Encoding::for_label(label.as_bytes())?.decode_without_bom_handling_and_without_replacement(&bytes)?;
        Some(decode(text.into_owned().into_bytes()).text)
    };
    match load_up_to(path, most) {
        Err(finding) if Code::FileEncoding.is_of(&finding) => declared().ok_or(finding),
        loaded => loaded,
    }
}

/// The start of a file, even if it cannot all be decoded.
pub(super) fn head(path: &Path, most: u64) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(most).read_to_end(&mut bytes).ok()?;
    Some(decode(bytes).text)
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

    /// The sum is in 16 bits and wraps, so that the compiler vectorises it. A block is too short to overflow it.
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
