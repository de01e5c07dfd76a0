//! `revert`: undoes a commit's code. The ledgers only grow, so they stay, and the work that it closed opens again.

use super::commit;
use crate::output::Report;
use crate::project::Project;
use crate::records::policy::GPU_TIER;
use crate::records::work_package::{Status, WorkPackage};
use crate::repo::git;
use crate::text::{decode, list, short};
use anyhow::{Context, Result, ensure};
use serde_json::json;

#[derive(clap::Args)]
pub struct Revert {
    /// The commit. A merge is undone against its first parent
    commit: String,
    /// Why
    #[arg(long, value_name = "TEXT", value_parser = super::stated)]
    reason: Option<String>,
}

impl Revert {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        let (store, paths) = (&project.store, &project.records.policy.paths);
        ensure!(project.files().tree == project.head().tree, "commit or stash your changes first");
        let found = store.repo.revparse_single(&self.commit).and_then(|object| object.peel_to_commit());
        let target = found.ok().with_context(|| format!("`{}` is no commit of this clone", self.commit))?;
        let (id, parent) =
            (target.id().to_string(), target.parent_id(0).context("the first commit cannot be reverted")?);
        let subject = decode(target.summary_bytes().unwrap_or_default());

        let (before, after) = (store.of_commit(Some(parent)), store.of_commit(Some(target.id())));
        let reason = self.reason.unwrap_or_else(|| format!("commit {} was reverted", short(&id)));
        let (mut files, mut reopened) = (Vec::new(), Vec::new());
        for wp in after.edits_since(before.tree).iter().filter_map(|edit| project.records.work_package_at(&edit.path)) {
            let earlier = before.text(&wp.path).and_then(|text| WorkPackage::parse(wp.id, &wp.path, text).ok());
            if wp.front.status.is_finished() && !earlier.is_some_and(|earlier| earlier.front.status.is_finished()) {
                let text = wp.with_front(&json!({ "status": Status::Open, "reason": reason }), &["owes", "receipt"])?;
                files.push((wp.path.clone(), Some(text)));
                reopened.push(wp.id.to_string());
            }
        }

        let sealed = ["frozen", GPU_TIER].map(|folder| format!("{}/{folder}", paths.goldens));
        let kept = [&paths.ledgers, &paths.work_packages]
            .into_iter()
            .chain(&sealed)
            .map(|path| format!(":(exclude,literal){path}"));
        let patch = tempfile::NamedTempFile::new()?;
        let mut diff = git::command(&project.root, &["diff-tree", "--patch", "--binary", "--full-index", "--output"]);
        git::output(diff.arg(patch.path()).args([&id, &parent.to_string(), "--", "."]).args(kept), "")?;
        ensure!(patch.as_file().metadata()?.len() > 0, "{} changed only records, which stay", short(&id));
        let applied = git::output(git::command(&project.root, &["apply", "--3way"]).arg(patch.path()), "");
        if applied.is_ok() || git::run(&project.root, &["diff", "--quiet"]).is_err() {
            project.write(files)?;
        }
        applied.context("the code could not be reverted cleanly: resolve any conflicts, and commit")?;

        let (root, policy) = (project.root.clone(), project.records.policy.clone());
        drop(target);
        drop(project);
        let text = format!("Revert \"{subject}\"\n\nThis reverts commit {id}.");
        let commit = commit::commit_all(&root, &policy, &commit::message(&text, Default::default()))?;
        let open = if reopened.is_empty() { String::new() } else { format!(" Open again: {}.", list(&reopened)) };
        let text = format!("Reverted {} in {}.{open} Check with:", short(&id), short(&commit));
        Ok(Report::new(text, json!({ "commit": commit, "reopened": reopened })).then(Some("gate".into())))
    }
}
