//! Settings as TOML.

use super::Config;
use super::preset::Preset;
use crate::{Code, Error, Result};
use plumbline_findings::Finding;
use plumbline_findings::files::{Text, line_at, read_text};
use std::io::ErrorKind;
use std::path::Path;
use toml::de::{DeTable, DeValue};

pub const FORMAT: u32 = 3;
/// The defaults of formats 1 and 2 that differ from the current ones. They apply to a file of either format.
const FORMAT_2: [(&str, &str); 5] = [
    ("model.peak_scores", "false"),
    ("loss.one_to_many_power", "6"),
    ("optim.output_lr", "1"),
    ("optim.momentum", "0.95"),
    ("optim.warmup_epochs", "3"),
];
/// The defaults of format 1 that differ from those of format 2.
const FORMAT_1: [(&str, &str); 7] = [
    ("data.mosaic_view", "window"),
    ("loss.class_gain", "0.5"),
    ("optim.muon_weight", "0.5"),
    ("model.shared_stems", "false"),
    ("loss.final_share", "0.1"),
    ("loss.one_to_one_power", "6"),
    ("loss.thin_side", "8"),
];
const SLASHES: &str = "write paths with / and not with backslashes";
const LARGEST_FILE: u64 = 1 << 20;

impl Config {
    /// Reads a TOML file over the defaults, reporting every wrong line.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::default().with_file(path.as_ref())?.0)
    }

    /// Applies `presets` and then `file` to the defaults. Also returns a note if the file overrides part of a preset.
    pub fn layered(presets: &[String], file: Option<&Path>) -> Result<(Self, Option<Finding>)> {
        let mut config = Self::default();
        presets.iter().try_for_each(|preset| config.set("preset", preset))?;
        let Some(file) = file else { return Ok((config, None)) };
        let (config, own) = config.with_file(file)?;
        let presets = presets.iter().filter_map(|name| Preset::parse(name).ok()).chain(own);
        let note = config.overrides_of(presets).map(|note| note.in_file(file));
        Ok((config, note))
    }

    /// Applies a file to these settings. Also returns the preset that the file names.
    fn with_file(self, path: &Path) -> Result<(Self, Option<Preset>)> {
        let refuse = |message, help| Finding::error(Code::SettingFile, message, help);
        let text = match read_text(path, LARGEST_FILE) {
            Ok(Text { text, invalid_line: None }) => text,
            Ok(Text { invalid_line: Some(line), .. }) => {
                return Err(refuse("the file is not UTF-8 text", "save it as UTF-8").at(path, line).into());
            }
            Err(cause) if cause.kind() == ErrorKind::FileTooLarge => {
                return Err(refuse("a settings file may hold 1 MiB", "check that this is one").in_file(path).into());
            }
            Err(cause) => return Err(Error::io("read the settings", path, cause)),
        };
        let (mut config, preset) = self.with_toml(&text, path)?;
        for named in [&mut config.data.path, &mut config.model.weights].into_iter().chain(&mut config.data.more_paths) {
            if let Some(folder) = path.parent().filter(|_| !named.as_os_str().is_empty()) {
                *named = folder.join(&named);
                // A Windows path such as "data\new" in double quotes is read with a line break in it.
                if named.to_string_lossy().contains(|letter: char| letter == '\\' || letter.is_control())
                    && !named.exists()
                {
                    return Err(Finding::error(Code::SettingFile, format!("there is no {named:?}"), SLASHES)
                        .in_file(path)
                        .into());
                }
            }
        }
        let beside = path.with_file_name(&config.model.backbone);
        if !config.model.backbone.is_empty() && beside.is_dir() {
            config.model.backbone = beside.to_string_lossy().into_owned();
        }
        Ok((config, preset))
    }

    /// `path` is only for findings.
    pub(crate) fn from_toml(text: &str, path: &Path) -> Result<Self> {
        Ok(Self::default().with_toml(text, path)?.0)
    }

    fn with_toml(mut self, text: &str, path: &Path) -> Result<(Self, Option<Preset>)> {
        let table = DeTable::parse(text).map_err(|error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            let faulty = text.lines().nth(line - 1).unwrap_or_default();
            let help = if faulty.contains('\u{a0}') {
                "the line has no-break spaces, as text from a web page does: type them again"
            } else if faulty.contains('\\') {
                SLASHES
            } else {
                "write TOML: `key = value` under `[section]`, text in straight quotes"
            };
            Finding::error(Code::SettingFile, error.message(), help).at(path, line)
        })?;
        let mut assignments = Vec::new();
        flatten("", table.get_ref(), &mut assignments);
        // The format and a preset are applied first, so that the file's other lines override them.
        assignments.sort_by_key(|(offset, key, _)| (key != "format", !key.eq_ignore_ascii_case("preset"), *offset));
        let named = assignments.iter().find(|(_, key, _)| key.eq_ignore_ascii_case("preset"));
        let preset = named.and_then(|(.., name)| Preset::parse(name.as_ref()?).ok());

        let findings = assignments.into_iter().filter_map(|(offset, key, value)| {
            let outcome = match (key.as_str(), value) {
                ("format", Some(version)) if version == FORMAT.to_string() => Ok(()),
                ("format", Some(version)) if version == "1" || version == "2" => {
                    let older = if version == "1" { &FORMAT_1[..] } else { &[] };
                    // A value that a preset has set is kept.
                    let chosen: Vec<_> =
                        self.compare(&Self::default()).iter().map(|difference| difference.key).collect();
                    FORMAT_2
                        .iter()
                        .chain(older)
                        .filter(|(key, _)| !chosen.contains(key))
                        .try_for_each(|(key, value)| self.try_set(key, value))
                }
                ("format", _) => Err(Finding::error(
                    Code::SettingFile,
                    format!("this release reads settings of formats 1 to {FORMAT}"),
                    "use the release that wrote the file, or a later one",
                )),
                (_, Some(value)) => self.try_set(&key, &value),
                (_, None) => {
                    Err(Finding::error(Code::SettingValue, format!("`{key}` is a list or a date"), "give one value"))
                }
            };
            outcome.err().map(|finding| finding.at(path, line_at(text, offset)))
        });
        Error::check(findings.take(100).collect())?;
        Ok((self, preset))
    }

    /// Every setting as a settings file. With `described`, each has its description as a comment.
    pub fn to_toml(&self, described: bool) -> String {
        let mut text = format!("format = {FORMAT}\n");
        let mut current_section = "";
        for (field, value) in self.entries() {
            let (section, name) = field.section_and_name();
            if section != current_section {
                text += &format!("\n[{section}]\n");
                current_section = section;
            }
            if described {
                text += &format!("# {}\n", field.schema["description"].as_str().unwrap_or_default());
            }
            text += &format!("{name} = {value}\n");
        }
        text
    }
}

/// Lists (byte offset, dotted key, value as text). The parser has already bounded the nesting.
fn flatten(prefix: &str, table: &DeTable<'_>, into: &mut Vec<(usize, String, Option<String>)>) {
    for (name, value) in table {
        let key = format!("{prefix}{}", name.get_ref());
        let text = match value.get_ref() {
            DeValue::Table(inner) => {
                flatten(&format!("{key}."), inner, into);
                continue;
            }
            DeValue::Array(paths) if key.eq_ignore_ascii_case("data.more_paths") => {
                let text = |path: &DeValue<'_>| path.as_str().map(str::to_owned);
                into.extend(paths.iter().map(|path| (path.span().start, key.clone(), text(path.get_ref()))));
                continue;
            }
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Integer(number) => Some(number.to_string()),
            DeValue::Float(number) => Some(number.to_string()),
            DeValue::Boolean(switch) => Some(switch.to_string()),
            DeValue::Array(_) | DeValue::Datetime(_) => None,
        };
        into.push((name.span().start, key, text));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::MosaicView;

    fn parse(text: &str) -> Result<Config> {
        Config::from_toml(text, Path::new("c.toml"))
    }

    #[test]
    fn what_is_written_reads_back() {
        let mut config = Config::default();
        for (key, value) in [("data", "a \"b\"\\\n船"), ("optim.lr", "1.25e-7"), ("device", "cuda:2"), ("task", "obb")]
        {
            config.set(key, value).unwrap();
        }
        ["b", "c"].into_iter().for_each(|path| config.add_data(path));
        assert_eq!(parse(&config.to_toml(true)).unwrap(), config);
    }

    #[test]
    fn a_file_as_people_type_it_reads_like_a_clean_one() {
        let clean = parse("[trainer]\nepochs = 1000\n[model]\nscale = \"s\"\n[optim]\nlr = 1.0").unwrap();
        assert_eq!((clean.trainer.epochs, clean.optim.lr.0), (1000, Some(1.0)));
        let typed = "\u{feff}# mine\r\n\r\nepochs = 1_000\r\noptim.lr = 1\r\n[Model]\r\nScale = 'S'";
        assert_eq!(parse(typed).unwrap(), clean);
    }

    #[test]
    fn class_names_stay_as_typed() {
        let mut config = Config::default();
        config.set("Loss.Class-Weights.Small-car v1.2", "2").unwrap();
        config.set("loss.class_weights.船", "0.5").unwrap();
        let classes = ["船", "other", "Small-car v1.2"].map(String::from);
        assert_eq!(parse(&config.to_toml(false)).unwrap().loss.class_weights.of(&classes), Some(vec![0.5, 1.0, 2.0]));
    }

    #[test]
    fn a_preset_never_overrides_a_line() {
        let config = parse("data.resize_sources = true\npreset = 'published'").unwrap();
        assert!(config.data.resize_sources && !config.model.box_prior);
        assert!(parse("preset = 'overhead'").unwrap().data.quarter_turns);
    }

    #[test]
    fn a_file_that_undoes_a_preset_is_noted() {
        let folder = crate::files::scratch().unwrap();
        let note = |presets: &[String], text: &str| {
            let file = folder.path().join("c.toml");
            std::fs::write(&file, text).unwrap();
            Config::layered(presets, Some(&file)).unwrap().1.map(|note| note.message)
        };
        let (listing, overhead) = (Config::default().to_toml(true), ["overhead".to_owned()]);
        let both = "this file overrides a preset's `data.flip_vertical`, `data.quarter_turns`";
        assert_eq!(note(&overhead, &listing).unwrap(), both);
        assert_eq!(note(&[], &format!("Preset = 'Overhead'\n{listing}")).unwrap(), both);
        assert_eq!(note(&overhead, "epochs = 3\ndata.flip_vertical = 0.50"), None);
        assert_eq!(note(&[], &listing), None);
    }

    #[test]
    fn a_file_of_format_1_keeps_its_network() {
        let shares = |text| parse(text).unwrap().resolve().model.shared_stems;
        assert!(!shares("format = 1") && shares("model.shared_stems = true\nformat = 1") && shares("format = 2"));
    }

    #[test]
    fn a_file_of_format_1_keeps_its_recipe_and_a_preset_under_it() {
        let old = parse("format = 1\nepochs = 30").unwrap();
        assert_eq!((old.data.mosaic_view, old.resolve().data.zoom, old.loss.thin_side), (MosaicView::Window, 0.5, 8));
        let published = parse("preset = 'published'").unwrap();
        assert_eq!(published.clone().with_toml("format = 1", Path::new("c.toml")).unwrap().0, published);
    }

    #[test]
    fn a_file_of_format_2_keeps_its_head_and_its_recipe() {
        for format in [1, 2] {
            let old = parse(&format!("format = {format}\nepochs = 10")).unwrap().resolve();
            assert!(!old.model.peak_scores && old.loss.one_to_many_power == 6);
            assert_eq!([old.optim.output_lr, old.optim.momentum, old.optim.warmup_epochs], [1.0, 0.95, 3.0]);
        }
        assert_eq!(parse("epochs = 10").unwrap().resolve().optim.warmup_epochs, 1.0);
    }

    #[test]
    fn a_refusal_says_where_a_key_stands_and_what_it_may_be() {
        let refusal = |text| parse(text).unwrap_err().to_string();
        assert!(refusal("[data]\npreset = 'published'").contains("`preset` stands above the first section"));
        assert!(refusal("loss.thin_side = -1").contains("8 to 16"));
    }

    #[test]
    fn every_wrong_line_is_reported() {
        let error = parse("format = 4\n[trainer]\nepoch = 3\n\nbatch = [1]\nseed = -1").unwrap_err();
        let found: Vec<_> = error.findings().iter().map(|finding| (&*finding.code, finding.line.unwrap())).collect();
        assert_eq!(found, [("setting-file", 1), ("setting-unknown", 3), ("setting-value", 5), ("setting-value", 6)]);
        assert_eq!(parse("\n\nscale = n").unwrap_err().findings()[0].line, Some(3));
        assert!(parse("epochs =\u{a0}3").unwrap_err().findings()[0].help.contains("no-break"));
    }
}
