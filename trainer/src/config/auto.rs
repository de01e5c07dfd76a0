//! Settings that may be `auto`, before and after the trainer has chosen their values.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use std::borrow::Cow;
use std::fmt::Debug;

pub const AUTO: &str = "auto";

/// What every setting's type implements.
pub trait Setting: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema {}

impl<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema> Setting for T {}

/// A value, or `None`, which files and flags spell `auto`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Auto<T>(pub Option<T>);

/// Whether a section still has values to be chosen. A field of type `S::Auto<f64>` is an `Auto<f64>` in the
/// [`Requested`] settings and a plain `f64` in the [`Resolved`] ones, so each section is declared only once.
pub trait Stage: Clone + Debug + PartialEq {
    type Auto<T: Setting>: Setting;
}

/// The settings as the user gave them.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
pub struct Requested;

/// The settings with a value chosen for each `auto`.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
pub struct Resolved;

impl Stage for Requested {
    type Auto<T: Setting> = Auto<T>;
}

impl Stage for Resolved {
    type Auto<T: Setting> = T;
}

impl<T> Auto<T> {
    /// Replaces `auto` by `choice`, and returns the value. A value that the user gave is kept.
    pub fn or_choose(&mut self, choice: T) -> T
    where
        T: Clone,
    {
        self.0.get_or_insert(choice).clone()
    }
}

impl<T: Serialize> Serialize for Auto<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(value) => value.serialize(serializer),
            None => serializer.serialize_str(AUTO),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Auto<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        if value == AUTO {
            return Ok(Self(None));
        }
        T::deserialize(value).map(|value| Self(Some(value))).map_err(D::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for Auto<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Auto{}", T::schema_name()).into()
    }

    /// The inner type's schema, widened to allow the word `auto`.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        if let Some(Value::Array(words)) = schema.get_mut("enum") {
            words.push(AUTO.into());
        } else if let Some(number) = schema.get("type").filter(|name| *name != "string").cloned() {
            schema.insert("type".into(), json!([number, "string"]));
            schema.insert("pattern".into(), format!("^{AUTO}$").into());
        }
        schema
    }
}
