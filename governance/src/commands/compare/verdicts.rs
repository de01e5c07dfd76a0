//! The verdicts of a finished experiment, for the terminal, for programs and for an entry.

use super::experiment::{Commit, Experiment, Price};
use crate::output::{self, Report};
use crate::records::band;
use crate::records::golden::Metrics;
use crate::records::markdown::{self, literal};
use crate::records::scalars::Date;
use crate::statistics::paired::{Assessment, Verdict, assess};
use crate::statistics::{has_spread, power::MAX_PAIRS};
use crate::text::{decimals, list, list_with, short};
use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

const VALUES: [&str; 3] = ["Metric", "Commit", "Values, from seed 0 on"];
const VERDICTS: [&str; 8] = ["Metric", "Difference", "Mean", "SD", "p", "90% interval", "Verdict", "Pairs needed"];

pub struct Verdicts<'a> {
    experiment: &'a Experiment,
    /// By commit, then by seed.
    runs: Vec<Vec<Metrics>>,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    metric: &'a str,
    from: &'a str,
    to: &'a str,
    margin: f64,
    #[serde(flatten)]
    assessment: Assessment,
    /// Of the whole experiment that would be large enough.
    #[serde(skip_serializing_if = "Option::is_none")]
    sufficient_price: Option<Price>,
}

impl<'a> Verdicts<'a> {
    pub fn of(experiment: &'a Experiment) -> Result<Self> {
        let commits = &experiment.commits;
        let results = |commit: &Commit| (0..experiment.seeds).map(|seed| experiment.result(commit, seed)).collect();
        let runs = commits.iter().map(results).collect::<Option<_>>().context("the cache of runs was deleted")?;
        let mut verdicts = Self { experiment, runs, rows: Vec::new() };
        let ends = (commits.len() > 2).then_some((0, commits.len() - 1));
        for (from, to) in (1..commits.len()).map(|to| (to - 1, to)).chain(ends) {
            let differences = |(metric, margin): (&String, &f64)| {
                let pairs = verdicts.values(to, metric).into_iter().zip(verdicts.values(from, metric));
                (pairs.map(|(to, from)| to - from).collect(), *margin)
            };
            let assessments = assess(&experiment.margins.iter().map(differences).collect::<Vec<_>>());
            for ((metric, &margin), assessment) in experiment.margins.iter().zip(assessments) {
                let sufficient_price = assessment.pairs_needed.map(|pairs| experiment.price_of(2 * pairs));
                let (from, to) = (&*commits[from].name, &*commits[to].name);
                verdicts.rows.push(Row { metric, from, to, margin, assessment, sufficient_price });
            }
        }
        Ok(verdicts)
    }

    pub fn report(&self) -> Report {
        let tables = [output::table(VALUES, self.value_rows()), output::table(VERDICTS, self.verdict_rows())];
        let commit = |(index, commit): (usize, &Commit)| {
            let metrics = self.experiment.margins.keys();
            let values: serde_json::Map<_, _> =
                metrics.map(|key| (key.clone(), json!(self.values(index, key)))).collect();
            json!({ "name": commit.name, "id": commit.id.to_string(), "values": values })
        };
        let json = json!({
            "golden": self.experiment.golden,
            "environment": self.experiment.environment,
            "seeds": self.experiment.seeds,
            "commits": self.experiment.commits.iter().enumerate().map(commit).collect::<Vec<_>>(),
            "comparisons": self.rows,
        });
        Report::new(list_with(tables.into_iter().chain(self.remarks()), "\n"), json)
    }

    pub fn markdown(&self) -> String {
        let Experiment { golden, seeds, environment, .. } = self.experiment;
        let lead =
            format!("Comparison of {}: {golden}, {seeds} seeds, {}.", Date::today(), band::describe(environment));
        let tables = [markdown::table(VALUES, self.value_rows()), markdown::table(VERDICTS, self.verdict_rows())];
        let remarks = self.remarks().into_iter().map(|remark| literal(&remark));
        list_with([literal(&lead)].into_iter().chain(tables).chain(remarks), "\n\n")
    }

    fn values(&self, commit: usize, metric: &str) -> Vec<f64> {
        self.runs[commit].iter().map(|run| run[metric]).collect()
    }

    fn value_rows(&self) -> Vec<[String; 3]> {
        let mut rows = Vec::new();
        for metric in self.experiment.margins.keys() {
            for (index, Commit { name, id, .. }) in self.experiment.commits.iter().enumerate() {
                let id = id.to_string();
                let name = if id.starts_with(name) { name.clone() } else { format!("{name} ({})", short(&id)) };
                rows.push([metric.clone(), name, list(self.values(index, metric).into_iter().map(decimals))]);
            }
        }
        rows
    }

    fn verdict_rows(&self) -> impl Iterator<Item = [String; 8]> {
        self.rows.iter().map(|Row { metric, from, to, margin, assessment: found, .. }| {
            let (verdict, pairs) = match found.verdict {
                Verdict::Identical => ("identical".into(), String::new()),
                Verdict::NoShift => (format!("no shift as large as {margin}"), String::new()),
                Verdict::Shift => ("shift".into(), String::new()),
                Verdict::Underpowered => {
                    ("underpowered".into(), found.pairs_needed.map_or(format!("over {MAX_PAIRS}"), |n| n.to_string()))
                }
            };
            let p = if found.p_holm < 0.00005 { "< 0.0001".into() } else { format!("{:.4}", found.p_holm) };
            // Equal differences leave a spread of rounding errors.
            let sd = if found.sd < 1e-12 * found.mean.abs() { 0.0 } else { found.sd };
            let [mean, sd, lower, upper] = [found.mean, sd, found.interval_90[0], found.interval_90[1]].map(decimals);
            let (mean, sd) = (mean.to_string(), sd.to_string());
            [metric.to_string(), format!("{to} - {from}"), mean, sd, p, format!("{lower} to {upper}"), verdict, pairs]
        })
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if let Some(row) = self.rows.iter().max_by_key(|row| row.assessment.pairs_needed)
            && let Some((pairs, price)) = row.assessment.pairs_needed.zip(row.sufficient_price.as_ref())
        {
            let Row { metric, from, to, margin, .. } = row;
            remarks.push(format!(
                "Too few seeds to tell. To see a shift of {margin} in {metric} from {from} to {to} takes {pairs} seeds: {price}."
            ));
        }
        let contents: std::collections::HashSet<_> =
            self.experiment.commits.iter().map(|commit| &commit.content).collect();
        if contents.len() > 1 && self.rows.iter().all(|row| matches!(row.assessment.verdict, Verdict::Identical)) {
            remarks.push("The files differ and the results do not. If you expected a change, check that the producer loads its code from the folder in which it runs.".into());
        }
        let is_flat = |metric: &&String| (0..self.runs.len()).all(|commit| !has_spread(&self.values(commit, metric)));
        let flat = list(self.experiment.margins.keys().filter(is_flat));
        if !flat.is_empty() {
            remarks
                .push(format!("No spread between seeds in {flat}. If it is noisy, have the producer read PLUMB_SEED."));
        }
        remarks
    }
}
