//! The YAML file, or Darknet's `.data` file, that names a data set's classes and splits.

use super::report::{Report, quoted};
use super::{source, split_name};
use crate::Code;
use crate::files;
use plumbline_findings::Finding;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

pub(super) const EXTENSIONS: [&str; 3] = ["yaml", "yml", DARKNET];
const DARKNET: &str = "data";
/// The keys that are read, beside those of the splits.
const KEYS: [&str; 6] = ["path", "names", "nc", "kpt_shape", "flip_idx", "sigmas"];
const NESTED_KEYS: [&str; 2] = ["kpt_names", "skeleton"];

#[derive(Default)]
pub(super) struct Config {
    pub file: PathBuf,
    /// By key in lower case; the splits go by `train`, `val` and `test`.
    settings: BTreeMap<&'static str, Setting>,
}

/// A value that is one text, a list of them, or a map to them.
pub(super) struct Setting {
    pub line: usize,
    pub form: Form,
    /// Each text with its key in a map, or its index.
    pub entries: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Single,
    Several,
}

impl Config {
    pub fn read(file: &Path) -> Result<Self, Finding> {
        let settings = if is_darknet(file) { parse_darknet(file)? } else { parse(file)?.settings };
        if !settings.keys().any(|&key| key != "path") {
            let help = "give the data set's own YAML file, or its folder";
            return Err(Finding::error(Code::Config, "the file has neither `names` nor `train`", help).in_file(file));
        }
        Ok(Self { file: file.to_owned(), settings })
    }

    /// Picks the data set's file from the YAML files in a folder. The others may be about anything.
    pub fn find(folder: &[PathBuf], report: &mut Report) -> Result<Option<Self>, Finding> {
        let usual = |file: &Path| matches!(files::lower_name(&file.with_extension("")).as_str(), "data" | "dataset");
        let mut found: Vec<&PathBuf> = folder.iter().filter(|file| files::has_extension(file, &EXTENSIONS)).collect();
        found.retain(|file| usual(file) && !is_darknet(file) || mentions_data(file));
        let several = found.len() > 1;
        if !found.iter().all(|file| is_darknet(file)) {
            found.retain(|file| !is_darknet(file));
        }
        if found.iter().any(|file| usual(file)) {
            found.retain(|file| usual(file));
        }
        match found[..] {
            [] => Ok(None),
            [file] => {
                if several || !usual(file) {
                    let help = "to use another file, give its path as the data set";
                    report
                        .add(Finding::note(Code::ConfigChosen, "this file describes the data set", help).in_file(file));
                }
                Self::read(file).map(Some)
            }
            [first, second, ..] => {
                let message = format!("both {} and {} describe a data set", first.display(), second.display());
                let help = "give the path of the one to use";
                Err(Finding::error(Code::ConfigAmbiguous, message, help).in_file(files::parent(first)))
            }
        }
    }

    /// `None` if the key is absent or has no value.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.get(key).filter(|setting| !setting.entries.is_empty())
    }
}

impl Setting {
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(_, text)| text.as_str())
    }
}

/// All values of nested lists and maps as one list, in their order.
fn flattened(nested: Value) -> Setting {
    let (mut entries, mut pending) = (Vec::new(), vec![nested]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Null => {}
            Value::Array(list) => pending.extend(list.into_iter().rev()),
            Value::Object(map) => pending.extend(map.into_values().rev()),
            Value::String(text) => entries.push((String::new(), text)),
            other => entries.push((String::new(), other.to_string())),
        }
    }
    Setting { line: 0, form: Form::Several, entries }
}

/// Looks at lines and does not parse, so that a data set's file with a mistake in it is still chosen and reported.
fn mentions_data(file: &Path) -> bool {
    let Ok(text) = source::load(file) else { return !is_darknet(file) };
    source::lines(&text).filter_map(|(_, line)| line.split_once([':', '='])).any(|(key, value)| {
        match key.trim_matches(['"', '\'', '{', ' ']).to_lowercase().as_str() {
            "names" => true,
            "train" => value.contains(['/', '\\']) || value.contains("train"),
            _ => false,
        }
    })
}

fn is_darknet(file: &Path) -> bool {
    files::has_extension(file, &[DARKNET])
}

/// Lines of `key = value`.
fn parse_darknet(file: &Path) -> Result<BTreeMap<&'static str, Setting>, Finding> {
    let mut settings = BTreeMap::new();
    for (line, text) in source::lines(&source::load(file)?) {
        let Some((key, value)) = text.split_once('=') else { continue };
        let key = match key.trim().to_lowercase().as_str() {
            "classes" => Some("nc"),
            "names" => Some("names"),
            other => split_name(other),
        };
        let value = value.split(" #").next().unwrap_or(value).trim().trim_matches('"');
        let entries = Vec::from_iter((!value.is_empty()).then(|| ("0".to_owned(), value.to_owned())));
        settings.extend(key.map(|key| (key, Setting { line, form: Form::Single, entries })));
    }
    Ok(settings)
}

/// Text from a web page is often spaced with no-break spaces, which YAML would take as part of a key or value.
/// A no-break space between two words is kept, since a name may have one.
fn with_plain_spacing(yaml: &str) -> String {
    const NO_BREAK: char = '\u{a0}';
    let ends_word = |next: Option<char>| next.is_none_or(|next| next.is_whitespace() || ":,-#[]{}".contains(next));
    let plain = yaml.char_indices().map(|(at, character)| {
        let (before, after) = (&yaml[..at], &yaml[at + character.len_utf8()..]);
        let spaces =
            character == NO_BREAK && (ends_word(before.chars().next_back()) || ends_word(after.chars().next()));
        if spaces { ' ' } else { character }
    });
    plain.collect()
}

fn parse(file: &Path) -> Result<Config, Finding> {
    // A class may be called `null`.
    let options = serde_saphyr::options! { null_as_string: true, with_snippet: false };
    serde_saphyr::from_str_with_options(&with_plain_spacing(&source::load(file)?), options).map_err(|error| {
        let message = format!("cannot read the YAML: {}", error.render_with_formatter(&UserMessageFormatter));
        let help = "write one `key: value` a line, as in `train: images/train` and `names: [cat, dog]`";
        let finding = Finding::error(Code::Config, message, help);
        match error.location() {
            Some(location) => finding.at(file, location.line() as usize),
            None => finding.in_file(file),
        }
    })
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Config {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("keys with values")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            let spelling = key.value.trim().to_lowercase();
            // Keys such as `train2` and `trainval` are the user's own, and do not name a split.
            let split = split_name(&spelling).filter(|_| spelling.chars().all(char::is_alphabetic));
            let split = split.filter(|_| spelling != "trainval");
            let spelling = if spelling.ends_with("_sigmas") { "sigmas" } else { &spelling };
            let Some(name) = split.or(KEYS.into_iter().chain(NESTED_KEYS).find(|&name| name == spelling)) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            let setting = if NESTED_KEYS.contains(&name) { flattened(map.next_value()?) } else { map.next_value()? };
            let setting = Setting { line: key.referenced.line() as usize, ..setting };
            if self.get(name).is_none() {
                self.settings.insert(name, setting);
            } else if !setting.entries.is_empty() && self.settings[name].entries != setting.entries {
                return Err(A::Error::custom(format!("{} gives `{name}` a second value", quoted(&key.value))));
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Setting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self { line: 0, form: Form::Several, entries: Vec::new() })
    }
}

/// List members are read as strings, so that names such as `007` and `no` stay as they were typed.
impl<'de> Visitor<'de> for Setting {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a text or a list of texts")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        if text.trim().is_empty() {
            return Ok(self);
        }
        Ok(Self { form: Form::Single, entries: vec![("0".to_owned(), text.trim().to_owned())], ..self })
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(text) = list.next_element::<String>()? {
            self.entries.push((self.entries.len().to_string(), text.trim().to_owned()));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, text)) = map.next_entry::<String, String>()? {
            self.entries.push((key, text.trim().to_owned()));
        }
        Ok(self)
    }
}
