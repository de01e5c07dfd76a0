//! End-to-end tests of `plumb`, each on a throw-away repository.

mod abba;
mod bands;
mod cases;
mod compare;
mod compatibility;
mod defaults;
mod fixtures;
mod import;
mod lifecycle;
mod manual;
mod measured_code;
mod mistakes;
mod offline;
mod ordinary_files;
mod output;
mod registers;
mod release;
mod repo;
mod report;
mod setup;
mod teams;
mod triggers;
mod ways_round;
