//! `golden add`.

use super::terms::{TermFlags, number};
use super::{ESCALATE, refused, require_passing, require_plain, write};
use crate::exec::producer::{Producers, failure};
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::golden::{Golden, Metrics, Spec, is_sealed};
use crate::records::policy::{DEFAULT_TIER, GPU_TIER};
use crate::records::scalars::{Format, RowId};
use crate::records::tier_run::environment;
use crate::rules::references;
use crate::text::pretty_json;
use anyhow::Result;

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
    #[arg(long, conflicts_with = "metric")]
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
        let producer = terms.producer.unwrap_or_default();
        let measured = (!self.no_measure)
            .then(|| Producers::new(&project.root, records).require(&producer, self.timeout))
            .transpose()?;
        let wanted =
            |metric: &String| (self.metric.is_empty() || self.metric.contains(metric)) && !terms.drop.contains(metric);
        let mut values: Metrics = self.expect.into_iter().collect();
        if let Some((metrics, others)) = &measured {
            values.extend(metrics.clone().into_iter().filter(|(metric, _)| wanted(metric)));
            let unusable = others
                .iter()
                .find(|(metric, _)| wanted(metric))
                .map(|(metric, printed)| format!("printed {printed} for `{metric}`; --drop leaves a key out"));
            let absent = self
                .metric
                .iter()
                .find(|metric| !metrics.contains_key(*metric))
                .map(|metric| format!("printed no `{metric}`"));
            refuse_if(unusable.or(absent).map(|cause| failure(&producer, &cause)))?;
        }
        let spec = Spec {
            format: Format,
            producer,
            values,
            tolerances: terms.tolerances,
            floors: terms.floors,
            bands: Vec::new(),
            freezable: !self.no_freeze,
            timeout_s: self.timeout,
            cites: self.cite,
            environment: measured.as_ref().map(|_| environment()).unwrap_or_default(),
            updates: Vec::new(),
        };
        let golden = Golden::parse(&name, &path, pretty_json(&spec)).map_err(refusal)?;
        measured.iter().try_for_each(|(metrics, others)| require_passing(&golden, metrics, others))?;
        write(project, "Wrote", &[&golden])
    }
}
