//! Ways round the rules. Each is shown to fail, and the honest route to the same end to pass.

mod approvals;
mod bar;
mod closing;
mod commits;
mod measurements;
mod merges;
mod reopening;
mod rewriting;
mod seals;
mod titles;
mod weakening;
mod writes;
