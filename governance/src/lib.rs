//! Enforces a research repository's rules: work packages, escalations, sealed goldens and provenance.

pub mod cli;
