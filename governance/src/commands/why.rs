//! `why`: the chain from a record to everything that it rests on.

use super::chain::graph;
use super::golden;
use crate::output::{Refusal, Report};
use crate::project::Project;
use crate::records::scalars::{EntryId, RowId, WpId};
use crate::rules::references;
use crate::text::{list, one_line};
use anyhow::Result;
use serde_json::json;
use std::collections::BTreeSet;

/// Deeper links are all shown at this depth, or a long chain of dependencies would run off the screen.
const MAX_INDENT: usize = 10;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Why {
    /// A golden's name, or an id such as WP-007, E-003, R1, A32 or D4
    id: String,
}

impl Why {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        let graph = graph(&project);
        let ids = [
            self.id.parse::<RowId>().map(|id| id.to_string()),
            self.id.parse::<WpId>().map(|id| id.to_string()),
            self.id.parse::<EntryId>().map(|id| id.to_string()),
        ];
        let start = match ids.into_iter().flatten().find(|id| graph.contains_key(id)) {
            Some(id) => id,
            None => {
                let golden = golden::find(&project.records, &self.id);
                golden.map_err(|_| self.unknown(&project))?.path.clone()
            }
        };
        let (mut lines, mut chain, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        let mut stack = vec![(&start, 0)];
        while let Some((id, depth)) = stack.pop() {
            let indent = "  ".repeat(depth.min(MAX_INDENT));
            match graph.get(id) {
                Some(node) if seen.insert(id) => {
                    lines.push(format!("{indent}{id}: {}", one_line(&node.summary)));
                    chain.push(json!({ "id": id, "summary": node.summary, "rests_on": node.rests_on }));
                    stack.extend(node.rests_on.iter().rev().map(|next| (next, depth + 1)));
                }
                // An entry and its work package rest on each other.
                Some(_) if *id == start => {}
                Some(_) => lines.push(format!("{indent}{id}: see above")),
                None => lines.push(format!("{indent}{id}: does not exist")),
            }
        }
        let used_by: Vec<&String> =
            graph.iter().filter(|(_, node)| node.rests_on.contains(&start)).map(|(id, _)| id).collect();
        let others = list(used_by.iter().filter(|id| !seen.contains(**id)));
        lines.extend((!others.is_empty()).then(|| format!("Used by {others}.")));
        Ok(Report::new(lines.join("\n"), json!({ "id": start, "chain": chain, "used_by": used_by })))
    }

    /// The record may well stand in a file that cannot be read.
    fn unknown(&self, project: &Project) -> Refusal {
        let mut unknown = golden::with_candidates(&project.records, references::unknown(format!("`{}`", self.id)));
        let unreadable = super::status::unreadable(project);
        if !unreadable.is_empty() {
            unknown.help = "it may be in what cannot be read: fix that first".into();
        }
        Refusal(unreadable.into_iter().chain([unknown]).collect())
    }
}
