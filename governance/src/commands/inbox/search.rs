//! Finds the pending entries in every working tree and on every branch.

use crate::project::Project;
use crate::records::Kind;
use crate::records::document::Document;
use crate::records::escalation::{Escalation, Status};
use crate::repo::branches::{self, Branch};
use crate::text::decode;
use anyhow::Result;
use git2::Repository;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

pub enum Place {
    /// The project's folder in a working tree, and the branch that is checked out there.
    WorkingTree(PathBuf, String),
    Branch(Branch),
}

impl Place {
    pub fn name(&self) -> &str {
        match self {
            Self::WorkingTree(_, name) | Self::Branch(Branch { name, .. }) => name,
        }
    }
}

pub struct Waiting {
    pub entry: Rc<Escalation>,
    /// Where it is pending. The first is where it is answered by default.
    pub places: Vec<Rc<Place>>,
    /// A place that has answered it already, and the entry's path there.
    pub answer: Option<(Rc<Place>, String)>,
}

impl Waiting {
    pub fn names(&self) -> Vec<&str> {
        self.places.iter().map(|place| place.name()).collect()
    }
}

/// The entries that are pending in any place, oldest first.
pub fn pending(project: &Project) -> Result<Vec<Waiting>> {
    let (mut waiting, mut answered): (Vec<Waiting>, BTreeMap<_, Vec<_>>) = Default::default();
    for (place, entries) in entries_by_place(project)? {
        let place = Rc::new(place);
        for entry in entries {
            if entry.front.status != Status::Pending {
                answered.entry(entry.written_as()).or_default().push((place.clone(), entry));
            } else if let Some(known) = waiting.iter_mut().find(|known| known.entry.is_version_of(&entry)) {
                known.places.push(place.clone());
            } else {
                waiting.push(Waiting { entry, places: vec![place.clone()], answer: None });
            }
        }
    }
    let repo = &project.store.repo;
    let trunk = branches::trunks(repo).first().copied();
    let is_merged = |place: &Place| match (place, trunk) {
        (Place::Branch(branch), Some(trunk)) => repo.graph_descendant_of(trunk, branch.tip).unwrap_or(false),
        _ => false,
    };
    for one in &mut waiting {
        let mut answers = answered.get(&one.entry.written_as()).into_iter().flatten();
        if let Some((place, entry)) = answers.find(|(_, other)| other.is_version_of(&one.entry)) {
            one.answer = Some((place.clone(), entry.path.clone()));
            // Nobody waits on a branch that was merged and left behind.
            one.places.retain(|place| !is_merged(place));
        }
    }
    waiting.retain(|one| !one.places.is_empty());
    waiting.sort_by_key(|waiting| -waiting.entry.front.date.days_ago());
    Ok(waiting)
}

fn entries_by_place(project: &Project) -> Result<Vec<(Place, Vec<Rc<Escalation>>)>> {
    let (store, folder) = (&project.store, project.records.policy.paths.ledger("escalations"));
    let parse = |name: &str, text: String| {
        let path = format!("{folder}/{name}");
        let Kind::Escalation(id) = project.records.kind(&path)? else { return None };
        Some(Rc::new(Escalation::from(Document::parse(id, &path, text).ok()?)))
    };
    let mut places = Vec::new();
    for root in [project.root.clone()].into_iter().chain(project.other_roots()) {
        let files = root.join(&folder).read_dir().into_iter().flatten().flatten();
        let entries = files
            .filter_map(|file| parse(&file.file_name().to_string_lossy(), crate::text::read(&file.path()).ok()?))
            .collect();
        let head = Repository::discover(&root).and_then(|repo| Ok(decode(repo.head()?.shorthand_bytes())));
        let name = head.ok().filter(|name| name != "HEAD").unwrap_or_else(|| root.display().to_string());
        places.push((Place::WorkingTree(root, name), entries));
    }
    let mut by_blob = HashMap::new();
    for branch in branches::all(&store.repo) {
        // A branch that is checked out is represented by its working tree.
        if places.iter().all(|(place, _): &(Place, _)| place.name() != branch.name) {
            let files = store.of_commit(Some(branch.tip)).folder(&folder).files();
            store.fetch(files.iter().map(|(_, blob)| *blob))?;
            let mut read = |(name, blob): (String, _)| {
                by_blob.entry((name.clone(), blob)).or_insert_with(|| parse(&name, store.text(blob)?)).clone()
            };
            places.push((Place::Branch(branch), files.into_iter().filter_map(&mut read).collect()));
        }
    }
    store.check().map(|()| places)
}
