//! `compare`: the same seeds at several commits, and a verdict on each difference.

mod experiment;
mod verdicts;

use super::golden::terms::seed_count;
use super::meter::visible_devices;
use crate::exec::producer::failure;
use crate::exec::sampling::Producers;
use crate::output::{Report, progress, refusal, refuse_if};
use crate::project::Project;
use crate::records::golden::Golden;
use crate::records::logs::Hours;
use crate::records::markdown::FOLLOW_UPS;
use crate::records::policy::GPU_TIER;
use crate::records::scalars::{EntryId, WpId};
use crate::repo::checkout::Checkouts;
use crate::repo::run_cache::RunCache;
use crate::repo::store::Snapshot;
use crate::repo::surroundings::{named_paths, with_scripts};
use crate::text::{list, list_with, pattern, quote, short};
use anyhow::{Context, Result, ensure};
use experiment::{Commit, Experiment};
use plumbline_findings::Finding;
use serde_json::json;
use std::collections::BTreeMap;
use verdicts::Verdicts;

#[derive(clap::Args)]
pub struct Compare {
    /// Two or more commits, oldest first
    #[arg(value_name = "COMMIT", num_args = 2..=100, required = true)]
    commits: Vec<String>,
    /// The golden whose producer runs at each commit
    #[arg(long, value_name = "NAME")]
    golden: String,
    /// How many seeds to run at each commit. Choose it before you see any result
    #[arg(long, value_name = "N", default_value = "5", value_parser = seed_count)]
    seeds: u32,
    /// The least shift that would matter: 0.05 for every metric, or map=0.05 for one; may repeat
    #[arg(long, value_name = "[METRIC=]DELTA", required = true, value_parser = margin, allow_negative_numbers = true)]
    margin: Vec<(Option<String>, f64)>,
    /// The work package to charge [default for an accelerator golden: the entry's, or the only open one]
    #[arg(long, value_name = "ID")]
    wp: Option<WpId>,
    /// The estimate for all runs that are not cached [default: from the time of earlier runs, or of a first one]
    #[arg(long, value_name = "H")]
    gpu_hours: Option<Hours>,
    /// How many devices a run holds; 0 for none [default: those in CUDA_VISIBLE_DEVICES, or 1]
    #[arg(long, value_name = "N")]
    devices: Option<u32>,
    /// Print the price, and run nothing
    #[arg(long, conflicts_with = "escalation")]
    dry_run: bool,
    /// Use the runs that were made earlier, also if data or the environment has changed since
    #[arg(long)]
    reuse: bool,
    /// Add the table to this entry's follow-ups
    #[arg(long, value_name = "ID", visible_alias = "attach")]
    escalation: Option<EntryId>,
}

fn margin(text: &str) -> Result<(Option<String>, f64), String> {
    let (metric, number) = text.rsplit_once('=').map_or((None, text), |(metric, number)| (Some(metric.into()), number));
    let number = number.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    Ok((metric, number.ok_or("write a positive number such as 0.05, or METRIC=0.05")?))
}

impl Compare {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?.read_only();
        let is_committed = project.content() == project.head().content(&project.records.policy.outside_content());
        let experiment = self.plan(project)?;
        let is_stale = || experiment.cache.is_stale(experiment.surroundings().as_deref());
        if self.dry_run {
            let price = if is_stale() && !self.reuse { experiment.full_price() } else { experiment.price() };
            return Ok(Report::new(price.to_string(), json!({ "price": price })));
        }
        // Before the cache is read, so that two equal commands share their runs.
        let mut checkouts = Checkouts::lock(experiment.top.clone(), &experiment.project.private)?;
        if is_stale() {
            let effect =
                if self.reuse { "but --reuse keeps them" } else { "so they are made again; --reuse would keep them" };
            progress(&format!("data or the environment may have changed since the earlier runs, {effect}"));
            experiment.cache.set_aside()?;
        }
        let price = experiment.complete(&mut checkouts)?;
        drop(checkouts);
        let verdicts = Verdicts::of(&experiment)?;
        let mut report = verdicts.report();
        report.json["price"] = json!(price);
        if !is_committed {
            report.text += "\nOnly commits were measured: the working tree has changes that are in none of them.";
        }
        if let Some(id) = self.escalation {
            let project = Project::open()?;
            let entry = project.escalation(id)?;
            let text = entry.with_section(&entry.text, FOLLOW_UPS, |old| format!("{old}\n{}", verdicts.markdown()));
            project.write(vec![(entry.path.clone(), Some(text))])?;
            report.text += &format!("\nAttached to {id}: {}", entry.path);
        }
        Ok(report)
    }

    fn plan(&self, project: Project) -> Result<Experiment> {
        let golden = super::golden::find(&project.records, &self.golden)?;
        let margins = self.margins(golden)?;
        let commits = self.commits.iter().map(|name| commit(&project, name)).collect::<Result<Vec<_>>>()?;
        let entry = self.escalation.map(|id| project.escalation(id)).transpose()?;
        let implied = entry.and_then(|entry| entry.front.wp).or_else(|| project.current_work_package());
        self.wp.map(|id| project.work_package(id)).transpose()?;
        let mut producers = Producers::new(&project.root, &project.records);
        let environment = producers
            .environment(&golden.spec)?
            .map_err(|no_result| refusal(no_result.finding(&golden.spec.producer)))?;
        let producer = project.records.policy.producers.command(&golden.spec.producer);
        refuse_if(reads_working_tree(&project, &producer, &commits))?;
        let names = list_with(commits.iter().map(|commit| short(&commit.id.to_string()).to_owned()), " ");
        Ok(Experiment {
            description: format!("compare {names} --golden {} --seeds {}", quote(&golden.name), self.seeds),
            golden: golden.name.clone(),
            timeout_s: producers.timeout_s(&golden.spec),
            cache: RunCache::open(&project.private, &producer, &environment, self.reuse),
            producer,
            environment,
            commits,
            seeds: self.seeds,
            margins,
            devices: self.devices.unwrap_or_else(visible_devices),
            estimate: self.gpu_hours,
            wp: self.wp.or(implied.filter(|_| golden.tier() == GPU_TIER)),
            entry: self.escalation,
            limit: project.records.policy.limits.gpu_hours,
            top: project.store.repo.workdir().context("a bare repository has no working tree")?.to_owned(),
            project,
        })
    }

    /// The metrics to compare, each with its margin: all of them if one margin names no metric.
    fn margins(&self, golden: &Golden) -> Result<BTreeMap<String, f64>> {
        let (metrics, mut margins) = (golden.spec.metrics(), BTreeMap::new());
        if let Some((_, general)) = self.margin.iter().rfind(|(metric, _)| metric.is_none()) {
            margins.extend(metrics.iter().map(|metric| (metric.to_string(), *general)));
        }
        for (metric, margin) in self.margin.iter().filter_map(|(metric, margin)| Some((metric.as_ref()?, margin))) {
            ensure!(metrics.contains(&**metric), "{} has no metric `{metric}`, only {}", golden.name, list(&metrics));
            margins.insert(metric.clone(), *margin);
        }
        Ok(margins)
    }
}

/// A finding if the producer names a file in the working tree that the commits have their own versions of.
fn reads_working_tree(project: &Project, producer: &str, commits: &[Commit]) -> Option<Finding> {
    let trees: Vec<_> = commits.iter().map(|commit| project.store.of_commit(Some(commit.id))).collect();
    let text = list_with(trees.iter().map(|files| with_scripts(producer, *files)), "\n");
    let differs = |path: &str| {
        let versions: Vec<_> = trees.iter().map(|files| (files.blob(path), files.folder(path).tree)).collect();
        versions.iter().any(|version| *version != versions[0])
    };
    let mut paths = named_paths(&text, &project.root);
    paths.extend(pattern!(r#"\bcd +"?\$\{?PLUMB_ROOT\}?"?(\s|;|$)"#).is_match(&text).then(|| project.root.clone()));
    let path = paths
        .iter()
        .find(|path| path.strip_prefix(&project.root).is_ok_and(|inside| differs(&inside.to_string_lossy())))?;
    let mut finding = failure(
        producer,
        &format!("uses {} of the working tree, and so would not measure the commits", path.display()),
    );
    finding.help = "give tracked files by a relative path; $PLUMB_ROOT is for files that git ignores".into();
    Some(finding)
}

fn commit(project: &Project, name: &str) -> Result<Commit> {
    let found = project.store.repo.revparse_single(name).and_then(|object| object.peel_to_commit());
    let commit = found.ok().with_context(|| format!("`{name}` is no commit of this clone"))?;
    // A project in a subfolder may use the rest of its repository, so all of that counts.
    let outside: Vec<String> =
        project.records.policy.outside_content().iter().map(|path| format!("{}{path}", project.store.prefix)).collect();
    let whole = Snapshot { store: &project.store, tree: Some(commit.tree_id()) };
    let content = whole.content(&outside.iter().map(String::as_str).collect::<Vec<_>>());
    project.store.check()?;
    let label = if commit.id().to_string().starts_with(name) { short(name) } else { name };
    Ok(Commit { name: label.to_owned(), id: commit.id(), content })
}
