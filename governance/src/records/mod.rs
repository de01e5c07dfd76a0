//! The records as values. Reading takes text and gives a record or findings; nothing here touches a disk.

pub mod address;
pub mod band;
pub mod dependencies;
pub mod document;
pub mod escalation;
pub mod golden;
pub mod imported;
pub mod logs;
pub mod markdown;
pub mod message;
pub mod policy;
pub mod register;
pub mod scalars;
pub mod speed;
pub mod tier_run;
pub mod uid;
pub mod work_package;

use crate::code::Code;
use crate::text::below;
use document::{Document, conflict_sides, malformed, parse_toml};
use escalation::Escalation;
use golden::Golden;
use logs::{RUNS_FILE, RUNS_FOLDER, Runs, SEALS_FILE, Seals};
use plumbline_findings::Finding;
use policy::Policy;
use register::{Row, Table};
use scalars::{EntryId, Register, RowId, WpId};
use std::collections::BTreeMap;
use std::rc::Rc;
use uid::Uid;
use work_package::WorkPackage;

/// Records by id and then by path: after a merge, two files can claim one id.
pub type ById<Id, Record> = Rc<BTreeMap<(Id, Rc<str>), Rc<Record>>>;

/// Every record in one tree. A clone shares all that has not changed, which makes a walk of history cheap.
#[derive(Clone, Default)]
pub struct Records {
    pub policy: Rc<Policy>,
    pub work_packages: ById<WpId, WorkPackage>,
    pub escalations: ById<EntryId, Escalation>,
    pub goldens: Rc<BTreeMap<String, Rc<Golden>>>,
    pub registers: [Rc<Table>; 3],
    pub seals: Rc<Seals>,
    /// By the path below the folder of ledgers.
    pub runs: Rc<BTreeMap<String, Rc<Runs>>>,
    /// What could not be read, by path.
    pub faults: BTreeMap<String, Vec<Finding>>,
}

/// The record that a path holds.
pub enum Kind<'a> {
    WorkPackage(WpId),
    Escalation(EntryId),
    Golden(&'a str),
    Register(Register),
    Seals,
    Runs(&'a str),
    /// A Markdown file among work packages or escalations whose name holds no id.
    Misnamed,
}

/// The id at the start of a name such as `wp-154b.md` or `E-003-theirs.md`.
fn id_in_name<Id: std::str::FromStr>(stem: &str) -> Option<Id> {
    let number = stem.find(|c: char| c.is_ascii_digit())?;
    let end = stem[number..].find(|c: char| !c.is_ascii_alphanumeric()).map_or(stem.len(), |length| number + length);
    stem[..end].parse().ok()
}

impl Records {
    pub fn new(policy: Rc<Policy>) -> Self {
        Self { policy, ..Self::default() }
    }

    pub fn kind<'a>(&self, path: &'a str) -> Option<Kind<'a>> {
        let paths = &self.policy.paths;
        let stem = |rest: &'a str| {
            let name = crate::text::file_name(rest).to_lowercase();
            name.strip_suffix(".md").filter(|stem| *stem != "readme").map(str::to_owned)
        };
        if let Some(rest) = below(path, &paths.work_packages) {
            return Some(id_in_name(&stem(rest)?).map_or(Kind::Misnamed, Kind::WorkPackage));
        }
        if let Some(rest) = below(path, &paths.goldens) {
            return rest.strip_suffix(".json").map(Kind::Golden);
        }
        match below(path, &paths.ledgers)? {
            SEALS_FILE => Some(Kind::Seals),
            rest if rest == RUNS_FILE || below(rest, RUNS_FOLDER).is_some_and(|name| name.ends_with(".toml")) => {
                Some(Kind::Runs(rest))
            }
            rest => match below(rest, "escalations") {
                Some(rest) => Some(id_in_name(&stem(rest)?).map_or(Kind::Misnamed, Kind::Escalation)),
                None => Register::ALL.into_iter().find(|register| register.file_name() == rest).map(Kind::Register),
            },
        }
    }

    /// Replaces whatever was at `path` by the record in `text`, or by nothing.
    pub fn put(&mut self, path: &str, text: Option<String>) {
        let Some(kind) = self.kind(path) else { return };
        let conflict = text.as_deref().filter(|text| text.contains("<<<<<<< ") && conflict_sides(text).is_some());
        let conflict = conflict.map(|text| conflict_finding(&kind, path, text));
        let mut faults = Vec::new();
        match kind {
            Kind::WorkPackage(id) => {
                let record = text.map(|text| Document::parse(id, path, text));
                replace(&mut self.work_packages, (id, path.into()), record, &mut faults);
            }
            Kind::Escalation(id) => {
                let record = text.map(|text| Document::parse(id, path, text).map(Escalation::from));
                replace(&mut self.escalations, (id, path.into()), record, &mut faults);
            }
            Kind::Golden(name) => {
                let record = text.map(|text| Golden::parse(name, path, text));
                replace(&mut self.goldens, name.to_owned(), record, &mut faults);
            }
            Kind::Register(register) => {
                let table;
                (table, faults) = Table::parse(register, path, text.unwrap_or_default());
                self.registers[register as usize] = Rc::new(table);
            }
            Kind::Seals => {
                let mut seals: Seals = parse_log(path, text.as_deref(), &mut faults);
                seals.text = text.unwrap_or_default();
                self.seals = Rc::new(seals);
            }
            Kind::Runs(name) => {
                let record = text.map(|text| {
                    let mut runs: Runs = parse_toml(path, &text, 0..text.len())?;
                    runs.text = text;
                    Ok(runs)
                });
                replace(&mut self.runs, name.to_owned(), record, &mut faults);
            }
            Kind::Misnamed => {
                faults.extend(text.map(|_| malformed("the name holds no id, as wp-007.md or E-003.md do").at(path, 1)));
            }
        }
        match conflict.map_or(faults, |conflict| vec![conflict]) {
            faults if faults.is_empty() => self.faults.remove(path),
            faults => self.faults.insert(path.to_owned(), faults),
        };
    }

    pub fn work_package(&self, id: WpId) -> Option<&WorkPackage> {
        with_id(&self.work_packages, id).next()
    }

    pub fn work_package_with(&self, uid: Uid) -> Option<&WorkPackage> {
        self.all_work_packages().find(|wp| wp.front.uid == Some(uid))
    }

    /// This tree's version of a work package from another tree, under whatever number it has here.
    pub fn version_of(&self, other: &WorkPackage) -> Option<&WorkPackage> {
        let same_number = || with_id(&self.work_packages, other.id);
        if let Some(uid) = other.front.uid {
            return same_number().find(|wp| wp.front.uid == Some(uid)).or_else(|| self.work_package_with(uid));
        }
        // Without a uid, only the title tells two records of one number apart.
        let same_title = |wp: &&WorkPackage| wp.front.title == other.front.title;
        (same_number().find(same_title))
            .or_else(|| self.all_work_packages().filter(same_title).find(|wp| wp.written_as() == other.written_as()))
            .or_else(|| same_number().next())
    }

    pub fn escalation(&self, id: EntryId) -> Option<&Escalation> {
        with_id(&self.escalations, id).next()
    }

    pub fn work_package_at(&self, path: &str) -> Option<&WorkPackage> {
        let Kind::WorkPackage(id) = self.kind(path)? else { return None };
        with_id(&self.work_packages, id).find(|wp| wp.path == path)
    }

    pub fn escalation_at(&self, path: &str) -> Option<&Escalation> {
        let Kind::Escalation(id) = self.kind(path)? else { return None };
        with_id(&self.escalations, id).find(|entry| entry.path == path)
    }

    pub fn golden_at(&self, path: &str) -> Option<&Golden> {
        let Kind::Golden(name) = self.kind(path)? else { return None };
        self.goldens.get(name).map(|golden| &**golden)
    }

    pub fn all_work_packages(&self) -> impl Iterator<Item = &WorkPackage> {
        self.work_packages.values().map(|wp| &**wp)
    }

    pub fn all_escalations(&self) -> impl Iterator<Item = &Escalation> {
        self.escalations.values().map(|entry| &**entry)
    }

    pub fn all_goldens(&self) -> impl Iterator<Item = &Golden> {
        self.goldens.values().map(|golden| &**golden)
    }

    pub fn table(&self, register: Register) -> &Table {
        &self.registers[register as usize]
    }

    pub fn table_path(&self, register: Register) -> String {
        self.policy.paths.ledger(register.file_name())
    }

    pub fn row(&self, id: RowId) -> Option<&Row> {
        self.table(id.register).with_id(id).first()
    }

    /// The ids of all assumption revisions but the first of each.
    pub fn revisions(&self) -> Vec<RowId> {
        self.table(Register::Assumptions).rows.iter().map(|row| row.id).filter(|id| id.revision > 1).collect()
    }

    pub fn work_package_path(&self, id: WpId) -> String {
        format!("{}/{}.md", self.policy.paths.work_packages, id.to_string().to_lowercase())
    }

    pub fn escalation_path(&self, id: EntryId) -> String {
        self.policy.paths.ledger(&format!("escalations/{id}.md"))
    }
}

pub fn with_id<Id: Ord + Copy, Record>(records: &ById<Id, Record>, id: Id) -> impl Iterator<Item = &Record> {
    records.range((id, Rc::from(""))..).take_while(move |((own, _), _)| *own == id).map(|(_, record)| &**record)
}

fn replace<Key: Ord + Clone, Record>(
    records: &mut Rc<BTreeMap<Key, Rc<Record>>>,
    key: Key,
    record: Option<Result<Record, Finding>>,
    faults: &mut Vec<Finding>,
) {
    match record.and_then(|record| record.map_err(|fault| faults.push(fault)).ok()) {
        Some(record) => Rc::make_mut(records).insert(key, Rc::new(record)),
        None => Rc::make_mut(records).remove(&key),
    };
}

fn parse_log<Log: serde::de::DeserializeOwned + Default>(
    path: &str,
    text: Option<&str>,
    faults: &mut Vec<Finding>,
) -> Log {
    let text = text.unwrap_or("");
    parse_toml(path, text, 0..text.len()).map_err(|fault| faults.push(fault)).unwrap_or_default()
}

fn conflict_finding(kind: &Kind<'_>, path: &str, text: &str) -> Finding {
    let help = match kind {
        Kind::WorkPackage(_) | Kind::Escalation(_) | Kind::Register(_) => {
            format!("if two branches took the same number, keep both:\nplumb renumber {}", crate::text::quote(path))
        }
        _ => "finish the merge, keeping the entries of both sides".to_owned(),
    };
    Finding::error(Code::MergeConflict, "the file holds conflict markers", help)
        .at(path, crate::text::line_of(text, "<<<<<<< "))
}
