//! One module for each command. A command returns a report, and prints nothing but progress.

pub mod abba;
pub mod advice;
pub mod chain;
pub mod commit;
pub mod compare;
pub mod escalation;
pub mod gate;
pub mod golden;
pub mod hook;
pub mod import;
pub mod inbox;
pub mod init;
pub mod meter;
pub mod principal;
pub mod receipt;
pub mod registers;
pub mod release;
pub mod renumber;
pub mod report;
pub mod reseal;
pub mod revert;
pub mod run;
pub mod status;
pub mod why;
pub mod wp;

/// Parses a flag whose text must not be empty.
fn stated(text: &str) -> Result<String, String> {
    Some(crate::text::one_line(text)).filter(|text| !text.is_empty()).ok_or("it must not be empty".into())
}
