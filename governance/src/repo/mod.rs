//! Loading and saving: git's objects, the walk along history, and files on disk.

pub mod branches;
pub mod checkout;
pub mod checkpoints;
pub mod git;
pub mod golden_history;
pub mod history;
pub mod local;
pub mod location;
pub mod manifest;
pub mod run_cache;
pub mod store;
pub mod surroundings;
pub mod worktree;
pub mod writer;
