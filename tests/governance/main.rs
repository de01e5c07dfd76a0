//! End-to-end tests of `plumb`.
