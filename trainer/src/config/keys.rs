//! Setting one value by its dotted key, as flags and files do.

use super::preset::Preset;
use super::schema::{FIELDS, Field, parse_by};
use super::{Auto, Capture, Config};
use crate::{Code, Result};
use plumbline_findings::Finding;
use serde_json::json;

/// What comes before a class's name in a key.
pub const CLASS_WEIGHT_PREFIX: &str = "loss.class_weights.";

/// The short names of the commonest settings.
pub const SHORTHANDS: [(&str, &str); 9] = [
    ("data", "data.path"),
    ("size", "data.size"),
    ("task", "model.task"),
    ("scale", "model.scale"),
    ("weights", "model.weights"),
    ("epochs", "trainer.epochs"),
    ("batch", "trainer.batch"),
    ("seed", "trainer.seed"),
    ("device", "trainer.device"),
];

impl Config {
    /// Sets one setting by its dotted key, such as `optim.lr`. The key `preset` sets several, so give it first.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(self.try_set(key, value)?)
    }

    pub(super) fn try_set(&mut self, typed_key: &str, text: &str) -> std::result::Result<(), Finding> {
        let key = typed_key.to_lowercase().replace('-', "_");
        let key = SHORTHANDS.iter().find(|(short, _)| *short == key).map_or(key.as_str(), |(_, full)| full);
        let outcome = match key {
            "preset" => Preset::parse(text).map(|preset| self.apply_preset(preset)),
            // A class keeps its name as it was typed.
            _ if key.starts_with(CLASS_WEIGHT_PREFIX) => {
                self.set_class_weight(typed_key.splitn(3, '.').last().unwrap_or_default(), text)
            }
            "data.more_paths" => {
                self.add_data(text);
                Ok(())
            }
            "model.capture_network" => parse_by(&json!({"type": "boolean"}), &text.trim().to_lowercase()).map(|on| {
                self.model.capture = Auto(Some(if on == true.into() { Capture::Network } else { Capture::Off }));
            }),
            _ => self.assign(Field::named(key).ok_or_else(|| unknown_key(typed_key, key))?, text),
        };
        outcome.map_err(|expected| {
            Finding::error(Code::SettingValue, format!("`{typed_key}` cannot be `{text}`"), format!("use {expected}"))
        })
    }

    /// On failure, says what was expected.
    fn assign(&mut self, field: &Field, text: &str) -> std::result::Result<(), String> {
        let ((section, name), mut table) = (field.section_and_name(), self.to_table());
        table[section][name] = field.parse(text)?;
        let mut changed: Self = table.try_into().map_err(|error| error.message().to_owned())?;
        // TOML cannot hold a path that is not UTF-8, so the paths that were not set are taken over directly.
        if field.key != "data.path" {
            changed.data.path.clone_from(&self.data.path);
        }
        if field.key != "model.weights" {
            changed.model.weights.clone_from(&self.model.weights);
        }
        *self = changed;
        Ok(())
    }

    fn set_class_weight(&mut self, class: &str, text: &str) -> std::result::Result<(), String> {
        let field = Field::named("loss.class_weights").expect("it is a setting");
        let weight = parse_by(&field.schema["additionalProperties"], text.trim())?;
        self.loss.class_weights.0.insert(class.to_owned(), weight.as_float().expect("the schema asks for a number"));
        Ok(())
    }

    /// Whether `word` is a key without its section, such as `lr`. Keys that have a short name do not count.
    pub fn lacks_its_section(word: &str) -> bool {
        let ending = format!(".{}", word.replace('-', "_"));
        let is_short = SHORTHANDS.iter().any(|(short, _)| *short == word);
        !is_short && FIELDS.iter().any(|field| field.key.ends_with(&ending))
    }
}

fn unknown_key(typed_key: &str, key: &str) -> Finding {
    let field = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
    // The right field in the wrong section is as common as a typing error.
    let likeness = |known: &str| strsim::jaro_winkler(&field(known), &field(key)) + 0.2 * strsim::jaro(known, key);
    let known = FIELDS.iter().map(|field| (likeness(&field.key), &field.key));
    let help = match known.max_by(|a, b| a.0.total_cmp(&b.0)) {
        _ if key.contains('.') && ["format", "preset"].contains(&&*field(key)) => {
            format!("`{}` stands above the first section. ", field(key))
        }
        _ if field(key) == "pretrained" => "write `backbone = \"recommended\"` under [model]. ".to_owned(),
        Some((likeness, nearest)) if likeness > 0.85 => format!("did you mean `{nearest}`? "),
        _ => String::new(),
    };
    Finding::error(
        Code::SettingUnknown,
        format!("there is no setting `{typed_key}`"),
        help + "`plumb-train settings` lists all",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(key: &str, value: &str) -> String {
        Config::default().set(key, value).unwrap_err().to_string()
    }

    #[test]
    fn a_wrong_key_gets_a_suggestion() {
        assert!(refusal("trainer.epoch", "3").contains("did you mean `trainer.epochs`?"));
        assert!(refusal("trainer.lr", "0.1").contains("did you mean `optim.lr`?"));
        assert!(refusal("pretrained", "true").contains("backbone = \"recommended\""));
        assert!(!refusal("x.qqqq", "1").contains("did you mean"));
    }

    #[test]
    fn a_wrong_value_says_what_would_do() {
        assert!(refusal("size", "250").contains("such as 224 or 256"));
        assert!(refusal("batch", "0").contains("1 to 4096"));
        assert!(refusal("optim.lr", "nan").contains("0 to"));
        assert!(refusal("optim.lr", "0,01").contains("decimal point"));
        assert!(refusal("model.capture", "all").contains("step, network, off, or auto"));
    }

    #[test]
    fn a_list_of_devices_is_of_one_kind() {
        let written = |text| {
            let mut config = Config::default();
            config.set("device", text).ok().map(|()| json!(config.trainer.device).as_str().unwrap().to_owned())
        };
        assert_eq!(written("CUDA:2, 0,cuda:1").as_deref(), Some("cuda:2,cuda:0,cuda:1"));
        for text in ["cuda", "cuda:3", "cpu", "cpu,cpu", "auto"] {
            assert_eq!(written(text).as_deref(), Some(text));
        }
        for text in ["cuda:0,0", "cpu,cuda:0", "cuda:0,cpu", "cpu,1", "0,1", "cuda:0,", ""] {
            assert_eq!(written(text), None, "{text}");
        }
    }

    #[test]
    fn capture_network_is_another_spelling() {
        let mut config = Config::default();
        for (text, capture) in [("true", Capture::Network), ("False", Capture::Off)] {
            config.set("model.capture_network", text).unwrap();
            assert_eq!(config.model.capture.0, Some(capture));
        }
    }

    #[test]
    fn a_path_that_is_not_text_survives_other_settings() {
        let path = std::path::Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"caf\xe9"));
        let mut config = Config::default();
        config.set_data(path);
        config.set("epochs", "3").unwrap();
        assert_eq!(config.resolve().to_config().data.path, path);
    }
}
