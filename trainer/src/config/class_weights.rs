//! A weight for some of the classes, by name.

use crate::Code;
use plumbline_findings::Finding;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClassWeights(pub(super) BTreeMap<String, f64>);

impl ClassWeights {
    /// Fails if a weight names a class that is not among `classes`.
    pub fn check(&self, classes: &[String]) -> Result<(), Finding> {
        let Some(unknown) = self.0.keys().find(|name| !classes.contains(name)) else { return Ok(()) };
        let message = format!("`loss.class_weights` names `{unknown}`, which is no class of this data set");
        Err(Finding::error(Code::SettingValue, message, format!("use one of: {}", classes.join(", "))))
    }

    /// A weight for each of `classes`, or `None` if no weight is set.
    pub fn of(&self, classes: &[String]) -> Option<Vec<f64>> {
        (!self.0.is_empty()).then(|| classes.iter().map(|name| self.0.get(name).copied().unwrap_or(1.0)).collect())
    }
}
