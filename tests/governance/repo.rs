//! A throw-away repository, driven through `sh` as a user would drive it.

use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Overrides whatever the machine's own configuration says, for git and for the git library in `plumb` alike.
const GIT_CONFIG: &str = "[user]\nname = worker\nemail = worker@example.org\n[init]\ndefaultBranch = main\n\
    [core]\nautocrlf = false\nfsync = none\n[maintenance]\nauto = false\n";

pub const TRAILERS: &str = "WP: none\nProvenance: none\nAssumptions: none\nGate: none";

/// The repository is `repo` in a home folder of its own, which also holds keys and other clones.
pub struct Repo {
    home: TempDir,
}

/// A command that has ended.
pub struct Run {
    line: String,
    pub status: Option<i32>,
    pub stdout: String,
    /// Standard output, then standard error.
    pub text: String,
}

impl Repo {
    /// An empty folder that is no repository yet.
    pub fn folder() -> Self {
        let home = tempfile::tempdir().unwrap();
        for folder in ["repo", "bin"] {
            fs::create_dir(home.path().join(folder)).unwrap();
        }
        fs::write(home.path().join(".gitconfig"), GIT_CONFIG).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_e2e-plumb"), home.path().join("bin/plumb")).unwrap();
        Self { home }
    }

    /// A repository with one commit that keeps no rule, and no policy.
    pub fn ungoverned() -> Self {
        let repo = Self::folder();
        // The path makes each repository's root commit its own.
        repo.ok("git init -q && echo one > code.txt && git add -A && git commit -qm \"Begin in $PWD\"");
        repo
    }

    /// A repository whose policy is committed, lists no principal and accepts unsigned rulings.
    pub fn new() -> Self {
        Self::with_policy("")
    }

    /// The same, with more text at the end of the policy.
    pub fn with_policy(more: &str) -> Self {
        let repo = Self::ungoverned();
        repo.ok("plumb init --unsigned-rulings");
        repo.append("plumb.toml", more);
        repo.commit();
        repo
    }

    /// A repository as `init` makes it for the principal `lead`, with more text at the end of the policy.
    pub fn signed(more: &str) -> Self {
        let repo = Self::ungoverned();
        repo.key("lead");
        repo.ok("plumb init --principal lead --key ~/lead.pub");
        repo.append("plumb.toml", more);
        repo.commit();
        repo
    }

    /// Registers `lead`, whose key is `~/lead`.
    pub fn with_principal(self) -> Self {
        self.key("lead");
        self.ok("plumb principal add lead --key ~/lead.pub");
        self.commit();
        self
    }

    pub fn key(&self, name: &str) {
        self.ok(&format!("ssh-keygen -q -t ed25519 -N '' -f ~/{name}"));
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.home.path().join("repo").join(path)
    }

    pub fn command(&self, line: &str) -> Command {
        let (home, path) = (self.home.path(), std::env::var_os("PATH").unwrap_or_default());
        let path = std::env::join_paths([home.join("bin")].into_iter().chain(std::env::split_paths(&path))).unwrap();
        let mut command = Command::new("sh");
        command.args(["-ec", line]).current_dir(self.path("")).env_clear().env("PATH", path).env("HOME", home);
        command.env("GIT_EDITOR", "true").env("GIT_CONFIG_NOSYSTEM", "1").env("LC_ALL", "C");
        command
    }

    pub fn run(&self, line: &str) -> Run {
        let output = self.command(line).output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        let text = format!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
        Run { line: line.to_owned(), status: output.status.code(), stdout, text }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Run {
        self.run(line).exits(0)
    }

    /// Expects status 1, and an error of this code.
    #[track_caller]
    pub fn refused(&self, line: &str, code: &str) -> Run {
        self.run(line).exits(1).says(&format!("error[{code}]"))
    }

    #[track_caller]
    pub fn green(&self) -> Run {
        self.ok("plumb gate").says("The gate is green")
    }

    #[track_caller]
    pub fn red(&self, code: &str) -> Run {
        self.refused("plumb gate", code).says("The gate is red")
    }

    /// Red on the working tree, once committed, and in a fresh clone. The change is then taken back.
    #[track_caller]
    pub fn red_at_every_stage(&self, code: &str) {
        self.red(code);
        self.commit();
        self.red(code);
        self.refused("rm -rf ~/clone && git clone -q . ~/clone && cd ~/clone && plumb gate", code);
        self.ok("git reset -q --hard HEAD~");
    }

    #[track_caller]
    pub fn green_in_a_fresh_clone(&self) {
        self.ok("rm -rf ~/clone && git clone -q . ~/clone && cd ~/clone && plumb gate");
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        let run = self.run(&format!("{line} --json"));
        serde_json::from_str(&run.stdout).unwrap_or_else(|error| panic!("`{line}`: {error}\n{}", run.text))
    }

    /// The outcome on one line of the gate's table.
    #[track_caller]
    pub fn outcome(&self, line: &str, check: &str) -> String {
        let report = self.json(line);
        let row = report["checks"].as_array().unwrap().iter().find(|row| row["name"] == check);
        row.unwrap_or_else(|| panic!("no `{check}` in {report:#}"))["outcome"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn status_of(&self, wp: &str) -> String {
        self.json(&format!("plumb wp show {wp}"))["status"].as_str().unwrap().to_owned()
    }

    /// Commits everything, with a message that keeps the rules.
    #[track_caller]
    pub fn commit(&self) {
        self.commit_as(&format!("chore: change\n\n{TRAILERS}"));
    }

    #[track_caller]
    pub fn commit_as(&self, message: &str) {
        self.write("../message", message);
        self.ok("git add -A && git commit -q --allow-empty -F ~/message");
    }

    /// Gets approval for every weakening that the gate finds.
    #[track_caller]
    pub fn approve_weakenings(&self) {
        let id = self.json("plumb escalation open --trigger policy")["id"].as_str().unwrap().to_owned();
        self.ok(&format!("plumb escalation resolve {id} --option 1 --by lead --key ~/lead"));
    }

    /// Takes back all that is not committed.
    pub fn discard(&self) {
        self.ok("git reset -q --hard && git clean -qfd");
    }

    /// Has `lead` choose option 1.
    #[track_caller]
    pub fn grant(&self, entry: u32) {
        self.ok(&format!("plumb escalation resolve {entry} --option 1 --by lead --key ~/lead"));
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    #[track_caller]
    pub fn read_json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    #[track_caller]
    pub fn append(&self, path: &str, text: &str) {
        self.write(path, self.read(path) + text);
    }

    /// Replaces the first `old`, which has to be there.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} lacks `{old}`:\n{text}");
        self.write(path, text.replacen(old, new, 1));
    }

    /// `path:line` of the first line that holds `text`.
    #[track_caller]
    pub fn place_of(&self, path: &str, text: &str) -> String {
        format!("{path}:{}\n", self.read(path).lines().position(|line| line.contains(text)).unwrap() + 1)
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "`{}` printed:\n{}", self.line, self.text);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "`{}` did not print `{text}`:\n{}", self.line, self.text);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.text.contains(text), "`{}` printed `{text}`:\n{}", self.line, self.text);
        self
    }

    /// The one printed command that starts with these words.
    #[track_caller]
    pub fn printed(&self, start: &str) -> String {
        let mut found: Vec<&str> = self.text.lines().map(str::trim).filter(|line| line.starts_with(start)).collect();
        found.dedup();
        assert_eq!(found.len(), 1, "`{}` printed:\n{}", self.line, self.text);
        found[0].to_owned()
    }
}

/// A file or folder of this workspace.
pub fn workspace(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
