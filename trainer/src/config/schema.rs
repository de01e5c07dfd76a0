//! The JSON schema of the settings. Editors get it as a file, and flags and files are checked against it.

use super::auto::AUTO;
use super::preset::Preset;
use super::{Config, file, keys};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use std::sync::LazyLock;
use strum::VariantArray;

/// One setting's part of the schema.
pub struct Field {
    /// Such as `optim.lr`.
    pub key: String,
    pub schema: Value,
}

/// All settings, in the order of their declaration.
pub static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let (root, defaults) = (generator.into_root_schema_for::<Config>().to_value(), json!(Config::default()));
    let mut fields = Vec::new();
    for (section, section_schema) in properties(&root) {
        for (name, schema) in properties(section_schema) {
            let mut schema = schema.clone();
            schema["default"] = defaults[section][name].clone();
            schema["description"] = schema["description"].as_str().unwrap_or_default().replace('\n', " ").into();
            fields.push(Field { key: format!("{section}.{name}"), schema });
        }
    }
    fields
});

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

impl Field {
    pub fn named(key: &str) -> Option<&'static Self> {
        FIELDS.iter().find(|field| field.key == key)
    }

    pub fn section_and_name(&self) -> (&str, &str) {
        self.key.split_once('.').expect("every setting is in a section")
    }

    /// Reads a value as it was typed. A flag and a line of a file both arrive as text, so the two cannot disagree.
    /// On failure, says what was expected.
    pub fn parse(&self, text: &str) -> Result<toml::Value, String> {
        if self.schema["format"] == "path" {
            return Ok(text.into());
        }
        let (word, may_be_auto) = (text.trim().to_lowercase(), self.schema["default"] == AUTO);
        if may_be_auto && word == AUTO {
            return Ok(word.into());
        }
        parse_by(&self.schema, &word).map_err(|expected| if may_be_auto { expected + ", or auto" } else { expected })
    }
}

/// Reads a lower-case word as the type that `schema` names, and checks its range.
pub fn parse_by(schema: &Value, word: &str) -> Result<toml::Value, String> {
    if let Some(choices) = schema["enum"].as_array() {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).filter(|&choice| choice != AUTO).collect();
        return if choices.contains(&word) { Ok(word.into()) } else { Err(format!("one of {}", choices.join(", "))) };
    }
    // A number that may be `auto` lists its own type first.
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("integer") => parse_integer(schema, word).map(Into::into),
        Some("number") => {
            let [min, max] = ["minimum", "maximum"].map(|bound| schema[bound].as_f64().expect("numbers have a range"));
            let number = word.parse::<f64>().ok().filter(|number| (min..=max).contains(number));
            number.map(Into::into).ok_or(format!("a number from {min} to {max}, with a decimal point and no comma"))
        }
        Some("boolean") => word.parse::<bool>().map(Into::into).map_err(|_| "true or false".to_owned()),
        Some("object") => Err(format!("a key for each class, such as `{}ship`", keys::CLASS_WEIGHT_PREFIX)),
        _ => Ok(word.into()),
    }
}

fn parse_integer(schema: &Value, word: &str) -> Result<i64, String> {
    let [min, max] = ["minimum", "maximum"].map(|bound| schema[bound].as_i64().expect("numbers have a range"));
    let step = schema["multipleOf"].as_i64().unwrap_or(1);
    match word.parse::<i64>().ok().filter(|number| (min..=max).contains(number)) {
        Some(number) if number % step == 0 => Ok(number),
        Some(number) => {
            let below = number - number % step;
            Err(format!("a multiple of {step}, such as {below} or {}", below + step))
        }
        None if step > 1 => Err(format!("a multiple of {step} from {min} to {max}")),
        None => Err(format!("a whole number from {min} to {max}")),
    }
}

impl Config {
    /// The JSON schema of a settings file, for editors.
    pub fn json_schema() -> String {
        let mut top = json!({
            "format": {"description": "The version of this file's format.", "enum": Vec::from_iter(1..=file::FORMAT)},
            "preset": {
                "description": "Settings in place of the defaults. The file's other lines override it.",
                "enum": Vec::from_iter(Preset::VARIANTS.iter().map(Preset::to_string)),
            },
        });
        for field in FIELDS.iter() {
            let (section, name) = field.section_and_name();
            top[section]["type"] = "object".into();
            top[section]["additionalProperties"] = false.into();
            top[section]["properties"][name] = field.schema.clone();
        }
        top["model"]["properties"]["capture_network"] = json!({"description": "Another spelling of `capture`: true is `network`, and false is `off`.", "type": "boolean"});
        for (short, key) in keys::SHORTHANDS {
            let field = &Field::named(key).expect("a shorthand names a setting").schema;
            // `data` is both a section and a shorthand.
            top[short] = top.get(short).map_or_else(|| field.clone(), |section| json!({"anyOf": [section, field]}));
        }
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "Settings of plumb-train",
            "type": "object",
            "additionalProperties": false,
            "properties": top,
        });
        format!("{schema:#}\n")
    }
}
