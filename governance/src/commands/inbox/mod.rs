//! `inbox`: what waits for the principal on every branch, and answering it without checking that branch out.

mod search;

use super::commit;
use super::escalation::Resolve;
use crate::code::Code;
use crate::output::{Report, refusal};
use crate::project::Project;
use crate::records::markdown::{HYPOTHESES, SYMPTOM, items, plain};
use crate::records::scalars::EntryId;
use crate::repo::branches::{self, Branch};
use crate::repo::git;
use crate::repo::location::Location;
use crate::rules::resolutions::resolve_arguments;
use crate::text::{count, list, list_with, one_line, quote, short};
use anyhow::{Context, Result, ensure};
use plumbline_findings::Finding;
use search::{Place, Waiting};
use serde_json::{Value, json};
use std::rc::Rc;

#[derive(clap::Args)]
pub struct Inbox {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Answer an entry on the branch that has it, as the principal
    Resolve {
        #[command(flatten)]
        answer: Resolve,
        /// The branch, where several have an entry of this number
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
}

impl Inbox {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?.read_only();
        let (answered, waiting): (Vec<_>, Vec<_>) =
            search::pending(&project)?.into_iter().partition(|one| one.answer.is_some());
        let Some(Command::Resolve { answer, branch }) = self.command else {
            let (mut texts, entries): (Vec<_>, Vec<_>) = waiting.iter().map(|one| describe(&project, one)).unzip();
            texts.extend(answered.iter().filter_map(how_to_catch_up));
            let text = if texts.is_empty() { "Nothing is pending on any branch.".into() } else { texts.join("\n\n") };
            let behind = answered.iter().map(|one| json!({ "id": one.entry.id, "branches": one.names() }));
            return Ok(Report::new(text, json!({ "pending": entries, "behind": behind.collect::<Vec<_>>() })));
        };
        let is_wanted = |place: &&Rc<Place>| branch.as_ref().is_none_or(|name| place.name() == name);
        let numbered = waiting.iter().filter(|one| one.entry.id == answer.id);
        let places: Vec<_> = numbered.filter_map(|one| one.places.iter().find(is_wanted)).collect();
        let [place] = &places[..] else {
            let behind = answered.iter().filter(|one| one.entry.id == answer.id).find_map(how_to_catch_up);
            if let Some(help) = behind.filter(|_| places.is_empty()) {
                let message = format!("{} has an answer already", answer.id);
                return Err(refusal(Finding::error(Code::EntryRefused, message, help)));
            }
            let message = match places.is_empty() {
                true => format!("{} is not pending on any such branch", answer.id),
                false => format!(
                    "{} is a different entry on each of {}",
                    answer.id,
                    list(places.iter().map(|place| place.name()))
                ),
            };
            return Err(refusal(Finding::error(
                Code::EntryRefused,
                message,
                "copy the command that the list gives:\nplumb inbox",
            )));
        };
        let id = answer.id;
        let mut report = match &***place {
            Place::WorkingTree(root, _) => {
                let mut report = answer.run(&Project::at(Location::around(root, false)?)?.with_history()?)?;
                report.text = format!("In {}, not yet committed:\n{}", root.display(), report.text);
                report
            }
            Place::Branch(branch) => answer_on(branch, answer)?,
        };
        let is_answered = |one: &&Waiting| one.entry.id == id && one.places.iter().any(|own| Rc::ptr_eq(own, place));
        if let Some(one) = waiting.iter().find(is_answered).filter(|one| one.places.len() > 1) {
            let others = one.places.iter().filter(|own| !Rc::ptr_eq(own, place)).map(|own| own.name());
            // The text may end in a lead-in to the next command, so this goes first.
            let warning =
                format!("{id} stays pending on {}. `plumb inbox` shows how to copy the answer.", list(others));
            report.text = format!("{warning}\n{}", report.text);
        }
        Ok(report)
    }
}

/// The unanswered entries that other branches have and this one lacks, each with the names of those branches.
pub fn elsewhere(project: &Project) -> Vec<(EntryId, String)> {
    // This is only a hint, so a branch that cannot be fetched does not fail the command.
    let mut waiting = search::pending(project).unwrap_or_default();
    waiting.retain(|one| {
        one.answer.is_none() && !project.records.all_escalations().any(|own| own.is_version_of(&one.entry))
    });
    waiting.iter().map(|one| (one.entry.id, list(one.names()))).collect()
}

/// Refuses, and points to the inbox, if only other branches have the entry.
pub fn require_here(project: &Project, id: EntryId) -> Result<()> {
    if project.records.escalation(id).is_some() {
        return Ok(());
    }
    let Some((_, branches)) = elsewhere(project).into_iter().find(|(own, _)| *own == id) else { return Ok(()) };
    let message = format!("{id} is not on this branch, but is pending on {branches}");
    Err(refusal(Finding::error(Code::UnknownId, message, "read and answer it from here with:\nplumb inbox")))
}

/// For an entry that is answered in one place, how the others get that answer. A second one would conflict with it.
fn how_to_catch_up(one: &Waiting) -> Option<String> {
    let (place, path) = one.answer.as_ref()?;
    let (id, source, behind) = (one.entry.id, place.name(), list(one.names()));
    Some(format!(
        "{id} is answered on {source}, but still pending on {behind}.\n  \
         Once the answer is committed, merge {source} there, or copy the answer alone:\n  git checkout {} -- {}",
        quote(source),
        quote(path)
    ))
}

fn describe(project: &Project, one: &Waiting) -> (String, Value) {
    let entry = &one.entry;
    let (front, names) = (&entry.front, one.names());
    let section = |name| entry.outline().section(name).map(|section| items(&section.text)).unwrap_or_default();
    let evidence: Vec<String> = [SYMPTOM, HYPOTHESES].into_iter().flat_map(section).map(|item| plain(&item)).collect();
    let command = format!(
        "inbox {} --branch {}",
        resolve_arguments(entry.id, &project.verdict.history).trim_start_matches("escalation "),
        quote(names[0])
    );
    let age = count(front.date.days_ago().max(0) as usize, "day");
    let blocks = front.wp.map(|wp| format!(", blocks {wp}")).unwrap_or_default();
    let mut lines = vec![
        format!("{} on {}: {}", entry.id, list(&names), one_line(&front.title)),
        format!("trigger {}, pending for {age}{blocks}", front.trigger),
    ];
    lines.extend(evidence.iter().map(|line| format!("- {line}")));
    let mut options = Vec::new();
    for (number, text) in entry.options() {
        // A worker wrote the option's text, so what would be signed is described from the fields.
        let effects = front.request.effects(number);
        lines.push(format!("{number}. {}", plain(&text)));
        lines.extend(effects.iter().map(|effect| format!("   would {}", one_line(effect))));
        options.push(json!({ "number": number, "text": text, "effects": effects }));
    }
    lines.push(format!("plumb {command}"));
    let json = json!({
        "id": entry.id, "uid": front.uid, "branches": names, "title": front.title, "trigger": front.trigger, "wp": front.wp,
        "age_days": front.date.days_ago(), "evidence": evidence, "request": front.request, "options": options,
    });
    (list_with(lines, "\n  "), json)
}

/// Commits the resolution on a branch that is not checked out. For a remote's branch, that is a new local one.
fn answer_on(branch: &Branch, answer: Resolve) -> Result<Report> {
    let (project, id) = (Project::of_commit(branch.tip)?.with_history()?, answer.id);
    let remotes = branches::remotes(&project.store.repo).into_iter().filter(|_| branch.is_remote);
    let (remote, name) = remotes
        .filter_map(|remote| Some((Some(remote.clone()), branch.name.strip_prefix(&format!("{remote}/"))?)))
        .next()
        .unwrap_or((None, &branch.name));
    let reference = format!("refs/heads/{name}");
    let old = project.store.repo.refname_to_id(&reference).ok();
    let is_behind = |old| old == branch.tip || project.store.repo.graph_descendant_of(branch.tip, old).unwrap_or(false);
    let is_checked_out = git::run(&project.root, &["for-each-ref", "--format=%(worktreepath)", &reference])?;
    ensure!(
        old.is_none_or(is_behind) && is_checked_out.is_empty(),
        "bring the local branch {name} up to date with {} first",
        branch.name
    );
    let ((path, text), mut report) = answer.answer(&project)?;

    // The project's own handle keeps what it writes in memory.
    let repo = git2::Repository::open(project.store.repo.path())?;
    let blob = repo.blob(text.context("the entry was not written")?.as_bytes())?;
    let mut update = git2::build::TreeUpdateBuilder::new();
    update.upsert(format!("{}{path}", project.store.prefix), blob, git2::FileMode::Blob)?;
    let tree = update.create_updated(&repo, &repo.find_commit(branch.tip)?.tree()?)?.to_string();
    let mut message = commit::message(&format!("chore: resolve {id}"), Default::default());
    if project.records.policy.commits.sign_off {
        let identity = git::run(&project.root, &["var", "GIT_COMMITTER_IDENT"])?;
        message += &format!("Signed-off-by: {}>\n", identity.split('>').next().unwrap_or_default());
    }
    let commit = git::output(
        &mut git::command(&project.root, &["commit-tree", &tree, "-p", &branch.tip.to_string()]),
        &message,
    )?;
    git::run(&project.root, &["update-ref", &reference, &commit, &old.map(|old| old.to_string()).unwrap_or_default()])?;
    let push =
        remote.map(|remote| format!(" Send it with:\ngit push {} {}", quote(&remote), quote(name))).unwrap_or_default();
    report.text = format!("Committed as {} on the branch {name}.{push}\n{}", short(&commit), report.text);
    (report.json["commit"], report.json["branch"]) = (json!(commit), json!(name));
    Ok(report)
}
