//! Prices the runs that are missing, and makes them within the budget.

use crate::code::Code;
use crate::commands::meter::{Meter, gpu_hours};
use crate::exec::process::Interruptible;
use crate::exec::producer::{self, NoResult};
use crate::output::{progress, refusal, refuse_if};
use crate::project::Project;
use crate::records::band::Environment;
use crate::records::golden::Metrics;
use crate::records::logs::Hours;
use crate::records::policy::POLICY_FILE;
use crate::records::scalars::{EntryId, Format, WpId};
use crate::repo::checkout::Checkouts;
use crate::repo::run_cache::{CachedRun, RunCache};
use crate::repo::surroundings::{stamp, with_scripts};
use crate::rules::readings::no_number;
use crate::text::{count, duration, short};
use anyhow::{Result, bail};
use git2::Oid;
use plumbline_findings::Finding;
use serde::Serialize;
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Instant;

pub struct Commit {
    /// As it was typed.
    pub name: String,
    pub id: Oid,
    pub content: String,
}

pub struct Experiment {
    /// For the ledger of runs.
    pub description: String,
    pub golden: String,
    pub producer: String,
    pub timeout_s: u32,
    pub environment: Environment,
    pub commits: Vec<Commit>,
    pub seeds: u32,
    pub margins: BTreeMap<String, f64>,
    pub devices: u32,
    pub estimate: Option<Hours>,
    pub wp: Option<WpId>,
    pub entry: Option<EntryId>,
    /// The hours that an experiment may take when there is no work package to charge.
    pub limit: f64,
    pub cache: RunCache,
    pub project: Project,
    /// The top of the repository.
    pub top: PathBuf,
}

/// What some runs will cost. Time and hours are unknown until the producer has been timed once.
#[derive(Serialize)]
pub struct Price {
    pub runs: usize,
    pub seconds: Option<f64>,
    pub gpu_hours: Option<f64>,
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.runs == 0 {
            return f.write_str("no runs: all are cached");
        }
        write!(f, "{}", count(self.runs, "run"))?;
        self.seconds.iter().try_for_each(|seconds| write!(f, ", about {}", duration(*seconds)))?;
        match self.gpu_hours {
            Some(hours) => write!(f, ", {hours} GPU-hours"),
            None => f.write_str(", of a length that the first will show"),
        }
    }
}

type Job<'a> = (&'a Commit, u32);

impl Experiment {
    /// A cached run that holds every metric.
    pub fn result(&self, commit: &Commit, seed: u32) -> Option<Metrics> {
        let complete = |metrics: &Metrics| self.margins.keys().all(|metric| metrics.contains_key(metric));
        Some(self.cache.load(&commit.content, seed)?.metrics).filter(complete)
    }

    pub fn price(&self) -> Price {
        let price = self.price_of(self.missing().len());
        Price { gpu_hours: self.estimate.map(|hours| hours.0).or(price.gpu_hours), ..price }
    }

    /// The price if no earlier run could be used.
    pub fn full_price(&self) -> Price {
        let contents: HashSet<_> = self.commits.iter().map(|commit| &commit.content).collect();
        self.price_of(contents.len() * self.seeds as usize)
    }

    /// The stamp of all that a run may depend on besides its commit.
    pub fn surroundings(&self) -> Option<String> {
        let Project { store, root, worktree, .. } = &self.project;
        // The tracked files that count are those of the commits.
        let scripts: Vec<String> =
            self.commits.iter().map(|commit| with_scripts(&self.producer, store.of_commit(Some(commit.id)))).collect();
        stamp(store, root, worktree.tree, &scripts.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn price_of(&self, runs: usize) -> Price {
        let seconds = self.cache.seconds_a_run().map(|each| each * runs as f64);
        Price { runs, seconds, gpu_hours: seconds.map(|seconds| gpu_hours(seconds, self.devices)) }
    }

    /// Makes every run that is missing, and returns what they were expected to cost.
    pub fn complete(&self, checkouts: &mut Checkouts) -> Result<Price> {
        let (signals, missing) = (Interruptible::begin(), self.missing());
        let mut batches = || {
            if let Some(first) = missing.get(..1).filter(|_| self.price().gpu_hours.is_none()) {
                progress("timing one run, to price the rest");
                self.metered(first, 0.0, checkouts, &signals)?;
            }
            let (price, rest) = (self.price(), self.missing());
            progress(&format!("price: {price}"));
            if !rest.is_empty() {
                self.metered(&rest, price.gpu_hours.unwrap_or(0.0), checkouts, &signals)?;
            }
            Ok(Price {
                runs: missing.len(),
                ..if rest.len() == missing.len() { price } else { self.price_of(missing.len()) }
            })
        };
        let outcome = batches();
        if signals.was_interrupted() {
            let message = format!("interrupted with {} of {} runs to go", self.missing().len(), missing.len());
            bail!(Finding::error(Code::Interrupted, message, "the others are kept: give the same command to go on"));
        }
        outcome
    }

    /// Commit by commit, so that each is checked out and built once. Commits of one content share their runs.
    fn missing(&self) -> Vec<Job<'_>> {
        let mut contents = HashSet::new();
        let distinct = self.commits.iter().filter(|commit| contents.insert(&commit.content));
        let jobs = distinct.flat_map(|commit| (0..self.seeds).map(move |seed| (commit, seed)));
        jobs.filter(|(commit, seed)| self.result(commit, *seed).is_none()).collect()
    }

    fn metered(
        &self,
        jobs: &[Job<'_>],
        estimate: f64,
        checkouts: &mut Checkouts,
        signals: &Interruptible,
    ) -> Result<()> {
        let meter = (self.wp.filter(|_| self.devices > 0))
            .map(|wp| Meter::reserve(wp, Hours(estimate), self.devices, self.description.clone(), self.entry))
            .transpose()?;
        let allowed = meter.as_ref().map_or(self.limit, |meter| meter.remaining);
        refuse_if((meter.is_none() && estimate > allowed).then(|| self.over_limit(&format!("would take {estimate}"))))?;
        let started = Instant::now();
        let seconds_left = || match self.devices {
            0 => f64::INFINITY,
            devices => allowed * 3600.0 / f64::from(devices) - started.elapsed().as_secs_f64(),
        };
        let outcome = jobs.iter().try_for_each(|job| {
            anyhow::ensure!(!signals.was_interrupted() && seconds_left() > 0.0, "stopped");
            self.run(*job, self.timeout_s.min(seconds_left().ceil() as u32), checkouts)
        });
        let (used, is_spent) = (gpu_hours(started.elapsed().as_secs_f64(), self.devices), seconds_left() <= 0.0);
        let outlived = meter.map(|meter| meter.settle(used)).transpose()?;
        match outcome {
            Err(_) if is_spent => {
                Err(refusal(outlived.unwrap_or_else(|| self.over_limit(&format!("was stopped after {used}")))))
            }
            other => other,
        }
    }

    fn over_limit(&self, what: &str) -> Finding {
        let message = format!("the experiment {what} GPU-hours, and the limit is {}", self.limit);
        let help =
            "run fewer seeds; charge it with --wp, for which more can be asked; or, if it uses no GPU, say --devices 0";
        Finding::error(Code::OverBudget, message, help).in_file(POLICY_FILE)
    }

    fn run(&self, (commit, seed): Job<'_>, timeout_s: u32, checkouts: &mut Checkouts) -> Result<()> {
        progress(&format!("measuring seed {seed} at {}", commit.name));
        let folder = checkouts.of(commit.id)?.join(&self.project.store.prefix);
        let finished = producer::run(&self.producer, &folder, &self.project.root, seed, timeout_s)?;
        let at_commit = |mut finding: Finding| {
            finding.message = format!("commit {}: {}", short(&commit.id.to_string()), finding.message);
            finding.help += "\nit runs in a fresh checkout, and finds files that git ignores under $PLUMB_ROOT";
            refusal(finding)
        };
        let printed = producer::result(&finished)
            .map_err(|no_result: NoResult| at_commit(no_result.with_seed(seed).finding(&self.producer)))?;
        if let Some(finding) =
            self.margins.keys().find_map(|key| Some(no_number(key, Some(seed), &printed.lacks(key)?)))
        {
            return Err(at_commit(finding));
        }
        let run = CachedRun { format: Format, metrics: printed.metrics, seconds: finished.seconds };
        // After the run, because what a producer writes is no change to its data.
        self.cache.set_stamp(self.surroundings().as_deref())?;
        self.cache.save(&commit.content, seed, &run)
    }
}
