//! Times the gate's own checks on generated repositories.
//!
//! `cargo bench -p plumbline-governance [-- PLUMB]` times this package's `plumb`, or the binary that is named.

mod generate;
mod import;

use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

const WORK_PACKAGES: [usize; 2] = [200, 2000];
const REPEATS: usize = 5;

fn main() -> Result<()> {
    let (flags, binaries): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with("--"));
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let plumb = std::path::absolute(binaries.first().map_or(env!("CARGO_BIN_EXE_plumb"), String::as_str))?;
    println!("| Work packages | Escalations | Commits | Gate | Wall, s | CPU, s |\n|---|---|---|---|---|---|");
    for work_packages in WORK_PACKAGES {
        let folder = tempfile::tempdir()?;
        let (origin, clone) = (folder.path().join("origin"), folder.path().join("clone"));
        generate::repository(&origin, work_packages)?;
        let commits = sh(&origin, "git rev-list --count HEAD")?;
        let (mut fresh, mut incremental) = (Vec::new(), Vec::new());
        for _ in 0..REPEATS {
            sh(folder.path(), "rm -rf clone && git clone -q origin clone")?;
            fresh.push(time_gate(&clone, &plumb)?);
            let trailers = "-m 'WP: 1' -m 'Provenance: R1' -m 'Assumptions: A1' -m 'Gate: test_1'";
            sh(&clone, &format!("echo pass >> src/module_1.py && git commit -qa -m 'fix: one more' {trailers}"))?;
            incremental.push(time_gate(&clone, &plumb)?);
        }
        for (name, times) in [("in a fresh clone", fresh), ("after one new commit", incremental)] {
            let [wall, cpu] = [0, 1].map(|kind| median(times.iter().map(|time| time[kind]).collect()));
            println!(
                "| {work_packages} | {} | {} | {name} | {wall:.2} | {cpu:.2} |",
                work_packages / 4,
                commits.trim()
            );
        }
    }
    Ok(())
}

/// Wall and CPU seconds of a gate that has to be green. The CPU time includes the programs that it runs.
fn time_gate(repository: &Path, plumb: &Path) -> Result<[f64; 2]> {
    let started = Instant::now();
    let output = sh(repository, &format!("{} gate && times", shlex::try_quote(&plumb.to_string_lossy())?))?;
    let wall = started.elapsed().as_secs_f64();
    let seconds = |time: &str| {
        let (minutes, seconds) = time.trim_end_matches('s').split_once('m')?;
        Some(minutes.parse::<f64>().ok()? * 60.0 + seconds.parse::<f64>().ok()?)
    };
    let cpu = output.lines().last().and_then(|children| children.split_whitespace().map(seconds).sum());
    Ok([wall, cpu.context("`times` printed no times")?])
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A line of `sh` that none of the machine's git settings reach.
fn shell(folder: &Path, line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(folder);
    command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
    command.envs(
        ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"]
            .map(|key| (format!("GIT_{key}"), "worker")),
    );
    command
}

fn sh(folder: &Path, line: &str) -> Result<String> {
    let output = shell(folder, line).output()?;
    let stdout = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "`{line}` failed:\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    Ok(stdout)
}
