//! Finds the files to import.

use crate::legacy::{Ledger, named};
use crate::project::Project;
use crate::records::document::malformed;
use crate::repo::store::MAX_FILE_BYTES;
use anyhow::{Context, Result, bail, ensure};
use plumbline_findings::files::{Text, decode};
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// How many folders deep ledgers are looked for.
const DEPTH: usize = 3;
const MAX_FILES: usize = 100_000;

#[derive(Default)]
pub struct Sources {
    pub ledgers: Vec<Ledger>,
    /// For each ledger, its path in the repository, if it is in it.
    pub in_repository: Vec<Option<String>>,
    pub golden_folders: Vec<PathBuf>,
    /// Text files beside the ledgers whose names do not indicate a ledger.
    pub passed_over: Vec<String>,
}

impl Sources {
    pub fn find(project: &Project, paths: &[PathBuf]) -> Result<Self> {
        let (mut sources, mut files) = (Self::default(), Vec::new());
        let root = project.root.canonicalize()?;
        let own = [&project.records.policy.paths.ledgers, &project.records.policy.paths.work_packages];
        let is_own =
            |path: &Path| path.canonicalize().is_ok_and(|path| own.iter().any(|own| path.starts_with(root.join(own))));
        for path in paths {
            let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(!is_own(path), "{} is among plumb's own records: move the old ledgers out of it", path.display());
            if !metadata.is_dir() {
                files.push(path.clone());
                continue;
            }
            let (mut promising, mut others) = (Vec::new(), Vec::new());
            let mut walk = WalkDir::new(path).max_depth(DEPTH).sort_by_file_name().into_iter();
            let mut seen = 0;
            while let Some(entry) = walk.next() {
                let (entry, name) =
                    entry.map(|entry| (entry.clone(), entry.file_name().to_string_lossy().to_lowercase()))?;
                seen += 1;
                ensure!(
                    seen <= MAX_FILES,
                    "{} holds over {MAX_FILES} files: name the ledgers one by one",
                    path.display()
                );
                if entry.file_type().is_dir() {
                    let is_foreign =
                        name.starts_with('.') || ["node_modules", "target", "venv", "site"].contains(&&*name);
                    sources.golden_folders.extend((name == "goldens").then(|| entry.path().to_owned()));
                    if name == "goldens" || (entry.depth() > 0 && (is_foreign || is_own(entry.path()))) {
                        walk.skip_current_dir();
                    }
                } else if is_text(&entry) && named(&name).is_some() {
                    promising.push(entry.into_path());
                } else if is_text(&entry) && entry.depth() == 1 {
                    others.push(entry.into_path());
                }
            }
            // Text that was pasted from a page may have been saved under any name.
            files.append(if promising.is_empty() { &mut others } else { &mut promising });
            sources.passed_over.extend(others.iter().map(|path| shown(path)));
        }
        for path in files {
            let inside = path.canonicalize()?.strip_prefix(&root).ok().map(|path| path.to_string_lossy().into_owned());
            sources.in_repository.push(inside);
            sources.ledgers.push(Ledger::new(shown(&path), &text_of(&path, &read(&path)?)?));
        }
        Ok(sources)
    }
}

fn is_text(entry: &DirEntry) -> bool {
    let ending = entry.path().extension().unwrap_or_default().to_string_lossy().to_lowercase();
    ["md", "markdown", "txt", "tsv"].contains(&&*ending) && entry.path().is_file()
}

pub fn shown(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).to_string_lossy().into_owned()
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| {
        std::io::Read::read_to_end(&mut std::io::Read::take(file, MAX_FILE_BYTES as u64 + 1), &mut bytes)
    });
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= MAX_FILE_BYTES, "{} is larger than {} MiB", path.display(), MAX_FILE_BYTES >> 20);
    Ok(bytes)
}

pub fn text_of(path: &Path, bytes: &[u8]) -> Result<String> {
    let Text { text, invalid_line } = decode(bytes.to_vec());
    if let Some(line) = invalid_line {
        let mut finding = malformed("this line is not UTF-8").at(shown(path), line);
        finding.help = "save the file as UTF-8".into();
        bail!(finding);
    }
    Ok(text)
}
