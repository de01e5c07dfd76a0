//! The workspace's one text loader and one atomic file writer.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

/// Decoded text with `\n` line ends and no byte-order mark.
pub struct Text {
    /// Bytes that could not be decoded appear as U+FFFD.
    pub text: String,
    /// The first line that is not valid text, counted from 1.
    pub invalid_line: Option<usize>,
}

/// Decodes UTF-8, or UTF-16 if a byte-order mark says so.
pub fn decode(bytes: Vec<u8>) -> Text {
    let (decoded, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    // A label file can be gigabytes, so text that decoding left unchanged keeps its buffer.
    let unchanged = matches!(decoded, Cow::Borrowed(text) if text.len() == bytes.len());
    let mut text = if unchanged { String::from_utf8(bytes).unwrap_or_default() } else { decoded.into_owned() };
    for line_end in ["\r\n", "\r"] {
        if text.contains('\r') {
            text = text.replace(line_end, "\n");
        }
    }
    let invalid_at = text.find(if malformed { char::REPLACEMENT_CHARACTER } else { '\0' });
    Text { invalid_line: invalid_at.map(|offset| line_at(&text, offset)), text }
}

/// Reads and [decodes](decode) a file. One of more than `max_bytes` fails with [`io::ErrorKind::FileTooLarge`].
pub fn read_text(path: &Path, max_bytes: u64) -> io::Result<Text> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > max_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // A pipe or a device reports no size, so the read is limited too.
    let mut bytes = Vec::with_capacity(size as usize);
    if file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(decode(bytes))
}

/// The line that holds the byte at `offset`, counted from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// A file that appears whole or not at all. The destination keeps its old contents until [`AtomicFile::commit`].
pub struct AtomicFile {
    writer: BufWriter<File>,
    draft: PathBuf,
    destination: PathBuf,
    committed: bool,
}

impl AtomicFile {
    /// Writes to `DESTINATION.partial`. The name is fixed, so the next write reuses a draft that a kill left behind.
    pub fn create(destination: &Path) -> io::Result<Self> {
        Self::with_draft(destination, destination.with_added_extension("partial"))
    }

    /// Writes to `draft`, which must be on the same file system as `destination`.
    pub fn with_draft(destination: &Path, draft: PathBuf) -> io::Result<Self> {
        let writer = BufWriter::new(File::create(&draft)?);
        Ok(Self { writer, draft, destination: destination.to_owned(), committed: false })
    }

    /// Flushes the contents to the disk, and renames the draft to the destination.
    pub fn commit(mut self) -> io::Result<()> {
        self.writer.flush()?;
        self.writer.get_ref().sync_all()?;
        fs::rename(&self.draft, &self.destination)?;
        self.committed = true;
        // The rename survives a power cut only once its folder is flushed.
        File::open(std::path::absolute(&self.destination)?.with_file_name(""))?.sync_all()
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        if !self.committed {
            // The caller is already reporting the failure that led here.
            let _ = fs::remove_file(&self.draft);
        }
    }
}

/// Replaces a file's contents in one step.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.write_all(bytes)?;
    file.commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_line_ends_do_not_change_the_text() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["é\nb\n".into(), "\u{feff}é\rb\r".into(), utf16] {
            let Text { text, invalid_line } = decode(bytes);
            assert_eq!((text.as_str(), invalid_line), ("é\nb\n", None));
        }
        assert_eq!(decode(b"a\r\n\xe9\n".to_vec()).invalid_line, Some(2));
    }

    #[test]
    fn an_endless_file_is_refused() {
        let refusal = read_text(Path::new("/dev/zero"), 100).err().map(|error| error.kind());
        assert_eq!(refusal, Some(io::ErrorKind::FileTooLarge));
    }

    #[test]
    fn an_unfinished_write_leaves_the_old_file_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.txt");
        write_atomically(&path, b"old").unwrap();
        AtomicFile::create(&path).unwrap().write_all(b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
