//! Class names, and how labels refer to them.

use super::config::{Config, Form};
use super::locate::locate;
use super::report::{Report, quoted};
use super::source;
use crate::Code;
use crate::files;
use plumbline_findings::Finding;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use unicode_normalization::UnicodeNormalization;

/// Every class id is below this. The largest public sets have about 13,000 classes.
pub(super) const MAX_CLASSES: usize = 100_000;

#[derive(Default)]
pub(super) struct Classes {
    pub names: Vec<String>,
    /// The class of each id in the labels; `None` for an id that the names skip.
    by_id: Vec<Option<usize>>,
    by_name: HashMap<String, usize>,
    /// By [`loose`] name; `None` if several classes have that name.
    by_loose_name: HashMap<String, Option<usize>>,
}

impl Classes {
    /// From `names`, else from `nc`; `None` if the file has neither.
    pub fn from_config(config: &Config, report: &mut Report) -> Result<Option<Self>, Finding> {
        let fault =
            |line, message: String, help| Finding::error(Code::ClassNames, message, help).at(&config.file, line);
        let whole = |text: &str, line, end: usize| {
            let message = || format!("{} is not a whole number below {end}", quoted(text));
            let help = "write `nc: 2` and `names: [cat, dog]`, or `0: cat` and `1: dog` under `names`";
            text.trim().parse().ok().filter(|&number: &usize| number < end).ok_or_else(|| fault(line, message(), help))
        };
        let count = config.get("nc").map(|nc| whole(&nc.entries[0].1, nc.line, MAX_CLASSES + 1)).transpose()?;
        let Some(setting) = config.get("names") else {
            return Ok(count.map(|count| Self::unnamed(count, &config.file, report)));
        };
        let first = &setting.entries[0].1;
        let mut names = BTreeMap::new();
        if setting.form == Form::Several || count == Some(1) && !first.contains('.') {
            for (id, name) in &setting.entries {
                if name.is_empty() || names.insert(whole(id, setting.line, MAX_CLASSES)?, name.clone()).is_some() {
                    return Err(fault(
                        setting.line,
                        format!("class {id} has no name, or two"),
                        "give each id one name",
                    ));
                }
            }
        } else if let Some(file) = locate(first, &[files::parent(&config.file)]).filter(|found| found.path.is_file()) {
            names.extend(read_names(&file.path)?.into_iter().enumerate());
        } else {
            let message = format!("`names` is {}, which is neither a list nor a file", quoted(first));
            return Err(fault(setting.line, message, "write a list, as in `names: [cat, dog]`"));
        }
        let ids = names.last_key_value().map_or(0, |(id, _)| id + 1);
        if let Some(count) = count.filter(|&count| count != names.len() && count != ids) {
            let message = format!("`nc` is {count}, but there are {} names", names.len());
            report.add(fault(setting.line, message, "complete the names, or correct or remove `nc`"));
        }
        Ok(Some(Self::new(names, &config.file, report)))
    }

    /// From `classes.txt` or a Darknet names file in any of `folders`; `None` if there is none.
    pub fn from_files(folders: &[&Path], report: &mut Report) -> Result<Option<Self>, Finding> {
        let mut longest: Option<(PathBuf, Vec<String>)> = None;
        let listed = folders.iter().flat_map(|folder| files::list(folder).unwrap_or_default().files);
        for file in listed.filter(|file| is_names_file(file)) {
            let names = read_names(&file)?;
            if let Some((other, known)) = &longest
                && known.iter().zip(&names).any(|(a, b)| a != b)
            {
                let message = format!("the class names differ from those in {}", other.display());
                let help = "make the files agree, or give the names in a data.yaml";
                return Err(Finding::error(Code::ClassNames, message, help).in_file(file));
            }
            if names.len() > longest.as_ref().map_or(0, |(_, known)| known.len()) {
                longest = Some((file, names));
            }
        }
        Ok(longest.map(|(file, names)| {
            let message = format!("the names of {} classes come from this file", names.len());
            report.add(Finding::note(Code::ClassSource, message, "").in_file(&file));
            Self::new(names.into_iter().enumerate().collect(), &file, report)
        }))
    }

    /// Classes that are known only by their ids.
    pub fn unnamed(count: usize, place: &Path, report: &mut Report) -> Self {
        let message = format!("no class names were found, so the {count} classes are called class_0 and so on");
        let help = "to name them, put `names: [cat, dog]` in a data.yaml";
        report.add(Finding::note(Code::ClassSource, message, help).in_file(place));
        Self::new((0..count).map(|id| (id, placeholder(id))).collect(), place, report)
    }

    /// The names that the labels themselves use, sorted.
    pub fn from_labels(names: BTreeSet<String>, place: &Path, report: &mut Report) -> Result<Self, Finding> {
        if names.len() > MAX_CLASSES {
            let message = format!("the labels use {} class names, and {MAX_CLASSES} can be read", names.len());
            return Err(Finding::error(Code::ClassNames, message, "check the ninth field of the rows").in_file(place));
        }
        let listed = quoted(&Vec::from_iter(names.iter().map(String::as_str)).join(", "));
        let message = format!("the classes are the names in the labels, sorted: {listed}");
        let help = "to choose the order, put `names: [...]` in a data.yaml";
        report.add(Finding::note(Code::ClassSource, message, help).in_file(place));
        let help = "if they are one, list the classes under `names` in a data.yaml, each with one spelling";
        warn_of_spellings(&names, help, place, report);
        Ok(Self::new(names.into_iter().enumerate().collect(), place, report))
    }

    /// An id that the names skip still gets a class, so that predictions have the same ids as the labels.
    fn new(mut names: BTreeMap<usize, String>, place: &Path, report: &mut Report) -> Self {
        let mut classes = Self::default();
        for id in 0..names.last_key_value().map_or(0, |(id, _)| id + 1) {
            let given = names.remove(&id);
            let name = given.clone().unwrap_or_else(|| placeholder(id));
            let class = *classes.by_name.entry(name.clone()).or_insert(classes.names.len());
            classes.by_id.push(given.as_ref().map(|_| class));
            if given.is_none() {
                let message = "class ids that the names skip, kept as classes with no objects";
                report.tally(Finding::note(Code::ClassSkipped, message, "").in_file(place));
            }
            if class < classes.names.len() {
                let message = "class ids merged with an earlier one of the same name";
                let help = format!("{} is one; the ids of later classes go down by one", quoted(&name));
                report.tally(Finding::note(Code::ClassMerged, message, help).in_file(place));
            } else {
                classes.by_loose_name.entry(loose(&name)).and_modify(|only| *only = None).or_insert(Some(class));
                classes.names.push(name);
            }
        }
        classes
    }

    /// The class that a row's id stands for.
    pub fn by_id(&self, id: usize) -> Result<usize, Finding> {
        self.by_id.get(id).copied().flatten().ok_or_else(|| {
            let message = match self.by_id.len() {
                end if id < end => format!("class id {id} has no name"),
                end => format!("class id {id} is out of range: there are {end} classes"),
            };
            Finding::error(Code::ClassId, message, "ids count from 0: correct the row, or add the class to the names")
        })
    }

    /// Exports replace the spaces in names with hyphens, so those and the letter case may differ.
    pub fn by_name(&self, name: &str) -> Result<usize, Finding> {
        let exact = self.by_name.get(name).copied();
        let found = exact.or_else(|| *self.by_loose_name.get(&loose(name))?);
        found.ok_or_else(|| {
            let help = "correct the row, or add the class to `names` in the YAML file";
            Finding::error(Code::ClassUnknown, format!("there is no class {}", quoted(name)), help)
        })
    }
}

pub(super) fn warn_of_spellings<'a>(
    names: impl IntoIterator<Item = &'a String>,
    help: &str,
    place: &Path,
    report: &mut Report,
) {
    let mut spellings = HashMap::new();
    for name in names {
        if let Some(other) = spellings.insert(without_slips(name), name) {
            let message = format!("{} and {} are read as two classes", quoted(other), quoted(name));
            report.add(Finding::warning(Code::ClassSpelling, message, help).in_file(place));
        }
    }
}

/// Like [`loose`], and also without full-width forms, invisible characters and a full stop at the end.
fn without_slips(name: &str) -> String {
    let plain = String::from_iter(name.nfkc().filter(|character| !character.is_control()));
    loose(plain.trim_end_matches('.'))
}

pub(super) fn is_names_file(file: &Path) -> bool {
    files::lower_name(file) == "classes.txt" || files::has_extension(file, &["names", "labels"])
}

fn read_names(file: &Path) -> Result<Vec<String>, Finding> {
    let text = source::load(file)?;
    let names: Vec<String> = source::lines(&text).take(MAX_CLASSES + 1).map(|(_, name)| name.to_owned()).collect();
    if names.len() > MAX_CLASSES {
        let message = format!("there are more than {MAX_CLASSES} class names");
        return Err(Finding::error(Code::ClassNames, message, "check that it is the right file").in_file(file));
    }
    Ok(names)
}

fn placeholder(id: usize) -> String {
    format!("class_{id}")
}

/// A name without its letter case and its choice of space, hyphen or underscore.
pub(super) fn loose(name: &str) -> String {
    source::composed(name)
        .to_lowercase()
        .replace(|character: char| character.is_whitespace() || "-_".contains(character), " ")
}
