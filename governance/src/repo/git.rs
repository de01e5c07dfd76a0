//! The `git` program, for what libgit2 does not do: filters such as LFS, partial clones, hooks and signed commits.

use anyhow::{Context, Result, ensure};
use git2::{Oid, Repository};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

pub fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.args(arguments).current_dir(folder);
    command
}

/// Runs git with `input` on its standard input, and returns what it printed.
pub fn output(command: &mut Command, input: &str) -> Result<String> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let output = command.stdin(stdin).output().context("cannot run git")?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| crate::text::decode(&bytes));
    let arguments = crate::text::list_with(command.get_args().map(|word| word.display()), " ");
    ensure!(output.status.success(), "`git {arguments}` failed:\n{}", format!("{stdout}{stderr}").trim());
    Ok(stdout.trim().to_owned())
}

pub fn run(folder: &Path, arguments: &[&str]) -> Result<String> {
    output(&mut command(folder, arguments), "")
}

/// The remote that holds the objects which a partial clone has left out.
pub fn promisor(repo: &Repository) -> Option<String> {
    let config = repo.config().ok()?;
    let is_promisor = |name: &String| config.get_bool(&format!("remote.{name}.promisor")).unwrap_or(false);
    super::branches::remotes(repo).into_iter().find(is_promisor)
}

/// Fetches objects of a partial clone in one request, as git itself does when it needs them.
pub fn fetch_objects(repo: &Repository, remote: &str, objects: &[Oid]) -> Result<()> {
    let options = ["--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none", "--stdin"];
    let mut fetch = command(repo.path(), &["-c", "fetch.negotiationAlgorithm=noop", "fetch"]);
    let fetched = output(fetch.args(options).args(["--", remote]), &(crate::text::list_with(objects, "\n") + "\n"));
    fetched.map(drop).map_err(|error| {
        let message = format!("this partial clone lacks files of commits that have to be judged: {error:#}");
        let help = format!("make {remote} reachable, or use a full clone");
        plumbline_findings::Finding::error(crate::code::Code::Setup, message, help).into()
    })
}
