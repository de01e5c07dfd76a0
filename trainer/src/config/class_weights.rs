//! A weight for some of the classes, by name.

use super::value::{Ranged, Setting};
use plumbline_findings::Finding;
use std::collections::BTreeMap;

/// What comes before a class's name in a key.
pub(super) const PREFIX: &str = "loss.class_weights.";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassWeights(BTreeMap<String, f64>);

impl ClassWeights {
    /// On failure, says what was expected.
    pub(super) fn set(&mut self, class: &str, text: &str) -> Result<(), String> {
        let weight = f64::parse(text)?;
        weight.check(0.0..=1e6)?;
        self.0.insert(class.to_owned(), weight);
        Ok(())
    }

    pub fn check(&self, classes: &[String]) -> Result<(), Finding> {
        let Some(unknown) = self.0.keys().find(|name| !classes.contains(name)) else { return Ok(()) };
        let message = format!("`loss.class_weights` names `{unknown}`, which is no class of this data set");
        Err(Finding::error("setting-value", message, format!("use one of: {}", classes.join(", "))))
    }

    /// One for each class, unless none is set.
    pub fn of(&self, classes: &[String]) -> Option<Vec<f64>> {
        (!self.0.is_empty()).then(|| classes.iter().map(|name| self.0.get(name).copied().unwrap_or(1.0)).collect())
    }
}

impl Setting for ClassWeights {
    fn parse(_: &str) -> Result<Self, String> {
        Err(format!("a key for each class, such as `{PREFIX}ship`"))
    }

    fn to_toml(&self) -> toml::Value {
        self.0.clone().into()
    }
}
