//! `golden add`.

use super::terms::{TermFlags, number};
use super::{ESCALATE, banding, refused, require_passing, require_plain, write};
use crate::exec::producer::NoResult;
use crate::exec::sampling::Producers;
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::band::FIRST_SEED;
use crate::records::golden::{Golden, Metrics, Spec, is_sealed};
use crate::records::policy::{DEFAULT_TIER, GPU_TIER};
use crate::records::scalars::{Format, RowId};
use crate::records::tier_run::environment;
use crate::rules::readings::Printed;
use crate::rules::references;
use crate::text::pretty_json;
use anyhow::Result;
use plumbline_findings::Finding;

#[derive(clap::Args)]
#[command(mut_arg("producer", |producer| producer.required(true)))]
pub struct Add {
    /// Letters, digits, dots, dashes and underscores
    name: String,
    #[command(flatten)]
    terms: TermFlags,
    /// `gpu` makes an accelerator golden, which is sealed at once
    #[arg(long, default_value = DEFAULT_TIER, value_parser = [DEFAULT_TIER, GPU_TIER])]
    tier: String,
    /// Hold the value of only these metrics; others can still have a floor
    #[arg(long, value_name = "METRIC")]
    metric: Vec<String>,
    /// A value that is known beforehand, such as an invariant
    #[arg(long, value_name = "METRIC=V", value_parser = number, requires = "no_measure")]
    expect: Vec<(String, f64)>,
    /// Do not run the producer: hold only what --expect and --floor give
    #[arg(long, conflicts_with_all = ["metric", "seeds"])]
    no_measure: bool,
    /// Leave it out of frozen releases, as when an outside generator decides the values
    #[arg(long)]
    no_freeze: bool,
    /// Seconds after which the producer counts as hung
    #[arg(long, value_name = "S")]
    timeout: Option<u32>,
    /// A source, assumption or decision that the values rest on; may repeat
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    cite: Vec<RowId>,
}

impl Add {
    pub fn run(self, project: &Project) -> Result<Report> {
        let (records, terms) = (&project.records, self.terms.to_terms());
        let plain = self.name.strip_prefix("gpu/").unwrap_or(&self.name);
        require_plain(plain)?;
        let folder = if self.tier == GPU_TIER || plain != self.name { "gpu/" } else { "" };
        let name = format!("{folder}{}", plain.trim_end_matches(".json"));
        let path = records.policy.paths.golden(&name);
        if project.files().has(&path) || records.seals.current(&name).is_some() {
            let update = format!("to move it:\nplumb golden update {name} --reason TEXT");
            return Err(refused(
                format!("the golden {name} exists"),
                if is_sealed(&name) { ESCALATE } else { &update },
                &path,
            ));
        }
        refuse_if(references::unknown_rows(records, &self.cite))?;
        let mut spec = Spec {
            format: Format,
            producer: terms.producer.clone().unwrap_or_default(),
            values: self.expect.iter().cloned().collect(),
            tolerances: terms.tolerances.clone(),
            floors: terms.floors.clone(),
            maxima: terms.maxima.clone(),
            probes: terms.probes.clone(),
            bands: Vec::new(),
            freezable: !self.no_freeze,
            timeout_s: self.timeout,
            cites: self.cite.clone(),
            environment: if self.no_measure { Default::default() } else { environment() },
            updates: Vec::new(),
        };
        let parse = |spec: &Spec| Golden::parse(&name, &path, pretty_json(spec)).map_err(unwritten);
        if self.no_measure {
            return write(project, "Wrote", &[&parse(&spec)?]);
        }
        let mut producers = Producers::new(&project.root, records);
        let named =
            |no_result: NoResult| if self.terms.seeds.is_some() { no_result.with_seed(FIRST_SEED) } else { no_result };
        let sample = producers
            .sample(&spec, &[FIRST_SEED])?
            .map_err(|no_result| refusal(named(no_result).finding(&spec.producer)))?;
        spec.values = self
            .held(&sample.first, &terms.drop)
            .map_err(|cause| refusal(named(NoResult::Failed(cause)).finding(&spec.producer)))?;
        let mut golden = parse(&spec)?;
        match self.terms.seeds {
            Some(count) => golden = banding::remeasured(&mut producers, &golden, &terms, count, None)?,
            None => require_passing(&golden, &sample)?,
        }
        write(project, "Wrote", &[&golden])
    }

    /// The metrics that the golden is to hold, or what the producer did wrong.
    fn held(&self, printed: &Printed, dropped: &[String]) -> Result<Metrics, String> {
        // `val` stands for `val.map` and all else that is nested in it.
        let is_under = |metric: &str, key: &str| {
            metric.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let wanted = |metric: &String| {
            (self.metric.is_empty() || self.metric.iter().any(|key| is_under(metric, key)))
                && !dropped.iter().any(|key| is_under(metric, key))
        };
        if let Some((metric, other)) = printed.others.iter().find(|(metric, _)| wanted(metric)) {
            return Err(format!("printed {other} for `{metric}`; --drop leaves a key out"));
        }
        if let Some(metric) = self.metric.iter().find(|key| !printed.metrics.keys().any(|metric| is_under(metric, key)))
        {
            return Err(format!("printed no `{metric}`"));
        }
        Ok(printed.metrics.clone().into_iter().filter(|(metric, _)| wanted(metric)).collect())
    }
}

/// The fault is in the flags, and not at a line of a file that was never written.
fn unwritten(mut finding: Finding) -> anyhow::Error {
    (finding.file, finding.line, finding.help) = (None, None, "correct the flags".into());
    refusal(finding)
}
