//! Writes commits through `git fast-import`.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

pub struct Import {
    git: Child,
    commands: ChildStdin,
    answers: BufReader<ChildStdout>,
    files: BTreeMap<String, String>,
    changed: Vec<String>,
    /// The mark of the last commit. Marks count from 1.
    head: usize,
}

impl Import {
    pub fn start(root: &Path) -> Result<Self> {
        let mut command = super::shell(root, "git init -q -b main && git fast-import --quiet");
        let mut git = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (commands, answers) = git.stdin.take().zip(git.stdout.take()).context("git has no pipes")?;
        Ok(Self {
            git,
            commands,
            answers: BufReader::new(answers),
            files: BTreeMap::new(),
            changed: Vec::new(),
            head: 0,
        })
    }

    pub fn write(&mut self, path: &str, text: &str) {
        self.files.remove(path);
        self.append(path, text);
    }

    pub fn append(&mut self, path: &str, text: &str) {
        self.files.entry(path.to_owned()).or_default().push_str(text);
        self.changed.push(path.to_owned());
    }

    pub fn commit(&mut self, message: &str) -> Result<()> {
        let changed = std::mem::take(&mut self.changed);
        self.commit_on(if self.head == 0 { String::new() } else { format!("from :{}\n", self.head) }, message, &changed)
    }

    /// Two commits: one on a branch, and its merge.
    pub fn commit_and_merge(&mut self, message: &str) -> Result<()> {
        let (changed, fork) = (self.changed.clone(), self.head);
        self.commit(message)?;
        self.commit_on(format!("from :{fork}\nmerge :{}\n", self.head), "Merge", &changed)
    }

    fn commit_on(&mut self, parents: String, message: &str, changed: &[String]) -> Result<()> {
        self.head += 1;
        let data = |text: &str| format!("data {}\n{text}\n", text.len());
        let files: String =
            changed.iter().map(|path| format!("M 644 inline {path}\n{}", data(&self.files[path]))).collect();
        let (mark, time) = (self.head, 1_700_000_000 + self.head);
        let header = format!("commit refs/heads/main\nmark :{mark}\ncommitter worker <worker> {time} +0000\n");
        Ok(self.commands.write_all(format!("{header}{}{parents}{files}\n", data(message)).as_bytes())?)
    }

    pub fn head_id(&mut self) -> Result<String> {
        self.ask(format!("get-mark :{}", self.head))
    }

    /// A top-level file or folder of the last commit, as git stores it in a tree.
    pub fn tree_entry(&mut self, name: &str) -> Result<Vec<u8>> {
        let answer = self.ask(format!("ls :{} {name}", self.head))?;
        let [mode, _, id, _] = answer.split_whitespace().collect::<Vec<_>>()[..] else { anyhow::bail!(answer) };
        Ok([format!("{} {name}\0", mode.trim_start_matches('0')).into_bytes(), hex::decode(id)?].concat())
    }

    fn ask(&mut self, question: String) -> Result<String> {
        writeln!(self.commands, "{question}")?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        Ok(answer.trim_end().to_owned())
    }

    pub fn finish(mut self) -> Result<()> {
        drop(self.commands);
        ensure!(self.git.wait()?.success(), "git fast-import failed");
        Ok(())
    }
}
