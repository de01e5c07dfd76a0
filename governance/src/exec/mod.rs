//! Running other programs: steps, producers, metered commands and `ssh-keygen`.

pub mod isolation;
pub mod process;
pub mod producer;
pub mod sampling;
pub mod signature;
pub mod test_reports;
pub mod tier;
