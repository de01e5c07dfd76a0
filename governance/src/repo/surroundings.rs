//! What a command's result may depend on besides the tracked files. An earlier result is reused only while all of
//! it is unchanged: ignored files such as data, paths that the command names, variables, and installed programs.

use super::store::{Snapshot, Store};
use crate::text::{digest, pattern};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// With more files than this, nothing is reused.
pub const MAX_FILES: usize = 200_000;
/// What tools keep for themselves, and no result depends on.
const CACHES: [&str; 9] = [
    ".git",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".idea",
    ".vscode",
    ".DS_Store",
    ".ipynb_checkpoints",
];

/// A digest of the surroundings of `commands`, from the size and time of each file. `None` if there are too many.
///
/// `tree` is the working tree of the whole repository.
pub fn stamp(store: &Store, root: &Path, tree: git2::Oid, commands: &[&str]) -> Option<String> {
    let mut listing = String::new();
    if !store.prefix.is_empty() {
        listing += &Snapshot { store, tree: Some(tree) }.content(&[store.prefix.trim_end_matches('/')]);
    }
    let is_of_session = pattern!(
        r"^(_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|DISPLAY|STY|WINDOW.*|TERM.*|TMUX.*|(SSH|XDG|DBUS|GIT|VSCODE)_.*)$"
    );
    let variables: BTreeSet<_> =
        std::env::vars_os().filter(|(name, _)| !is_of_session.is_match(&name.to_string_lossy())).collect();
    let _ = write!(listing, "{variables:?}");
    let mut describe = |path: &Path, metadata: &std::fs::Metadata| {
        let _ = writeln!(listing, "{path:?} {} {} {}", metadata.len(), metadata.ctime(), metadata.ctime_nsec());
    };
    for folder in install_folders() {
        folder.metadata().iter().for_each(|metadata| describe(&folder, metadata));
    }
    let mut paths = untracked_by_design(store)?;
    for command in commands {
        paths.extend(named_paths(&with_scripts(command, store.at(tree)), root));
    }
    let is_cache = |entry: &walkdir::DirEntry| {
        let has = |name| entry.file_type().is_dir() && entry.path().join(name).exists();
        CACHES.iter().any(|name| entry.file_name() == *name) || (has("CACHEDIR.TAG") && !has("pyvenv.cfg"))
    };
    let walk = |path| {
        WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(|entry| !is_cache(entry))
    };
    for (index, entry) in paths.iter().flat_map(walk).flatten().enumerate() {
        if index >= MAX_FILES {
            return None;
        }
        entry
            .metadata()
            .iter()
            .filter(|metadata| metadata.is_file())
            .for_each(|metadata| describe(entry.path(), metadata));
    }
    Some(digest(listing))
}

/// The files and folders that git ignores, submodules, and the targets of tracked links.
fn untracked_by_design(store: &Store) -> Option<BTreeSet<PathBuf>> {
    const LINK_OR_SUBMODULE: [u32; 2] = [0o120000, 0o160000];
    let (repo, mut options) = (&store.repo, git2::DiffOptions::new());
    let top = repo.workdir()?;
    let changes = repo.diff_index_to_workdir(None, Some(options.include_ignored(true).update_index(false))).ok()?;
    let ignored = changes.deltas().filter(|delta| delta.status() == git2::Delta::Ignored);
    let mut paths: BTreeSet<PathBuf> = ignored.filter_map(|delta| Some(top.join(delta.new_file().path()?))).collect();
    let index = repo.index().ok()?;
    let pointers = index.iter().filter(|entry| LINK_OR_SUBMODULE.contains(&entry.mode));
    paths.extend(pointers.map(|entry| top.join(&*String::from_utf8_lossy(&entry.path))));
    Some(paths)
}

/// The folders whose time changes when a program or a Python package is installed.
fn install_folders() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for programs in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        let libraries = programs.with_file_name("lib").read_dir().into_iter().flatten().flatten();
        let pythons = libraries.filter(|entry| entry.file_name().to_string_lossy().starts_with("python"));
        folders
            .extend(pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name))));
        folders.push(programs);
    }
    folders.sort();
    folders
}

/// A command, followed by the text of each tracked file that it names.
pub fn with_scripts(command: &str, files: Snapshot<'_>) -> String {
    let words = command.split(|c: char| c.is_whitespace() || "\"';=<>&|()".contains(c));
    let scripts = words.filter_map(|word| files.text(word.trim_start_matches("./")));
    crate::text::list_with([command.to_owned()].into_iter().chain(scripts), "\n")
}

/// The paths in a text that start with `/`, `~`, `..` or a variable, except those that output is sent to.
pub fn named_paths(text: &str, root: &Path) -> BTreeSet<PathBuf> {
    let paths =
        pattern!(r#"(>\s*|^|[\s=(:,])["']?(~|\.\.|\$\{?[A-Za-z_][A-Za-z0-9_]*\}?|/[\w.@+-]+)"?((?:/[\w.@+-]+)*)"#);
    let mut named = BTreeSet::new();
    for found in paths.captures_iter(text).filter(|found| !found[1].starts_with('>')) {
        let (start, rest) = (found[2].trim_matches(['$', '{', '}']), found[3].trim_start_matches('/'));
        let start = match start {
            // Alone, these would stand for far more than the command reads.
            "~" | "HOME" | "PLUMB_ROOT" | ".." | "/tmp" | "TMPDIR" if rest.is_empty() => continue,
            "/dev" | "/proc" | "/sys" | "PWD" | "OLDPWD" => continue,
            "PLUMB_ROOT" => root.to_owned(),
            ".." => root.join(".."),
            "~" => std::env::var_os("HOME").unwrap_or_default().into(),
            path if path.starts_with('/') => path.into(),
            variable => std::env::var_os(variable).unwrap_or_default().into(),
        };
        named.extend(start.is_absolute().then(|| if rest.is_empty() { start } else { start.join(rest) }));
    }
    named
}

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    #[test]
    fn the_paths_that_a_command_reads_are_found_and_those_that_it_writes_are_not() {
        let text =
            r#"fit --data=/data/coco "$PLUMB_ROOT"/cache ../labels src/a.py 2>/dev/null >> /var/log/fit $PLUMB_ROOT"#;
        let expected = ["/data/coco", "/repo/cache", "/repo/../labels"].map(PathBuf::from);
        assert_eq!(super::named_paths(text, Path::new("/repo")), expected.into());
    }
}
