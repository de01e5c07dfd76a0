//! The list of files that lets a machine without git prove what it tested.

use crate::code::Code;
use crate::records::scalars::{Format, RowId};
use anyhow::{Context, Result};
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: Format,
    /// The digest that a receipt for these files will carry.
    pub content: String,
    /// The assumption revisions in force.
    pub revisions: Vec<RowId>,
    /// SHA-256 by path.
    pub files: BTreeMap<String, String>,
}

impl Manifest {
    pub fn of(
        root: &Path,
        content: String,
        revisions: Vec<RowId>,
        paths: impl Iterator<Item = String>,
    ) -> Result<Self> {
        let entry = |path: String| {
            Ok((path.clone(), file_digest(&root.join(&path)).with_context(|| format!("cannot read {path}"))?))
        };
        Ok(Self { format: Format, content, revisions, files: paths.map(entry).collect::<Result<_>>()? })
    }

    /// A finding for each file under `root` that is missing or differs.
    pub fn mismatches(&self, root: &Path) -> Vec<Finding> {
        let mismatch = |(path, digest): (&String, &String)| {
            let cause = match file_digest(&root.join(path)) {
                Ok(found) if found == *digest => return None,
                Ok(_) => "the file differs from the manifest".to_owned(),
                Err(error) => format!("the manifest lists this file, which cannot be read: {error}"),
            };
            Some(
                Finding::error(Code::ManifestMismatch, cause, "copy the files and a fresh manifest together")
                    .in_file(path),
            )
        };
        self.files.iter().filter_map(mismatch).collect()
    }
}

fn file_digest(path: &Path) -> std::io::Result<String> {
    if let Ok(target) = path.read_link() {
        return Ok(crate::text::digest(target.as_os_str().as_encoded_bytes()));
    }
    content_digest(path)
}

/// The SHA-256 of a file of any size.
pub fn content_digest(path: &Path) -> std::io::Result<String> {
    let (mut file, mut hasher) = (BufReader::with_capacity(1 << 20, std::fs::File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}
