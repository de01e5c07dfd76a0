//! The mark of a record that came from another ledger.

use serde::{Deserialize, Serialize};

/// The column that marks a register's row.
pub const COLUMN: &str = "Imported";

/// It cannot change once it has landed, so an existing record cannot be made to look imported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Imported {
    /// The file and line.
    pub from: String,
    /// An entry that had been resolved there. It grants nothing here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub answered: bool,
    /// A work package that was only named there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stub: bool,
}
