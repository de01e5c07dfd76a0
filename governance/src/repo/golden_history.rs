//! Every version that each golden has had along the first parents of `HEAD`, and in the working tree.

use super::store::Snapshot;
use crate::records::golden::Golden;
use crate::records::policy::Paths;
use anyhow::Result;
use std::collections::BTreeMap;

pub struct Version {
    /// `None` for the working tree.
    pub commit: Option<String>,
    pub date: jiff::civil::Date,
    /// `None` once it is removed.
    pub golden: Option<Golden>,
}

/// By name, oldest first. A version that cannot be read is passed over.
pub fn versions(today: Snapshot<'_>, paths: &Paths) -> Result<BTreeMap<String, Vec<Version>>> {
    let store = today.store;
    let mut trees = vec![(None, crate::text::today(), today)];
    let mut next = store.repo.head().and_then(|head| head.peel_to_commit()).ok();
    while let Some(commit) = next {
        let time = jiff::Timestamp::from_second(commit.time().seconds()).unwrap_or_default();
        let date = time.to_zoned(jiff::tz::TimeZone::UTC).date();
        trees.push((Some(commit.id().to_string()), date, store.at(commit.tree_id())));
        next = commit.parents().next();
    }
    let (mut versions, mut before) = (BTreeMap::<_, Vec<_>>::new(), None);
    for (commit, date, files) in trees.into_iter().rev() {
        let folder = files.folder(&paths.goldens);
        for edit in folder.edits_since(before) {
            let Some(name) = edit.path.strip_suffix(".json") else { continue };
            let read = |blob| Golden::parse(name, &paths.golden(name), store.text(blob)?).ok();
            let golden = edit.new.map(read);
            if golden.as_ref().map_or(versions.contains_key(name), Option::is_some) {
                let version = Version { commit: commit.clone(), date, golden: golden.flatten() };
                versions.entry(name.to_owned()).or_default().push(version);
            }
        }
        before = folder.tree;
    }
    store.check().map(|()| versions)
}
