//! Enforces a research repository's rules: work packages, escalations, sealed goldens and provenance.
//!
//! The interface is the command line, which [`cli::run`] lets another program embed:
//!
//! ```
//! let code = plumbline_governance::cli::run("cargo xtask", ["--version".into()]);
//! assert_eq!(code, std::process::ExitCode::SUCCESS);
//! ```
//!
//! Inside, `repo` loads trees into `records`, `rules` turn those into findings, `exec` runs steps and producers, and
//! `commands` put these together and print through `output`. `statistics` knows of nothing but numbers, and
//! `legacy` reads the ledgers that a team kept before.

pub mod cli;

mod code;
mod commands;
mod exec;
mod legacy;
mod output;
mod project;
mod records;
mod repo;
mod rules;
mod statistics;
mod text;
