//! `golden`: measuring, checking, moving and freezing goldens.

use super::stated;
use crate::exec::producer::{Producers, failure};
use crate::exec::tier::check_golden;
use crate::output::{Report, refusal, refuse_if, table};
use crate::project::Project;
use crate::records::golden::{Golden, Metrics, Spec, Terms, Tolerance, is_sealed, release_of};
use crate::records::logs::{SEALS_FILE, Seal};
use crate::records::policy::{DEFAULT_TIER, GPU_TIER};
use crate::records::scalars::{Format, RowId};
use crate::records::tier_run::{Outcome, environment};
use crate::records::{Kind, Records};
use crate::rules::{goldens, references};
use crate::text::{count, list, pattern, pretty_json, quote};
use anyhow::{Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Measure a producer, and write a golden
    Add(Box<Add>),
    /// Measure goldens, and show each metric
    Check {
        /// Only these goldens
        names: Vec<String>,
        /// The tier to check when no golden is named
        #[arg(long, default_value = DEFAULT_TIER, value_parser = [DEFAULT_TIER, GPU_TIER])]
        tier: String,
    },
    /// Move live goldens to what their producers print now
    Update {
        /// Only these goldens [default: every live one that fails]
        names: Vec<String>,
        /// Why they move
        #[arg(long, value_name = "TEXT", value_parser = stated)]
        reason: String,
        #[command(flatten)]
        terms: TermFlags,
    },
    /// Snapshot the freezable goldens for a release, once
    Freeze {
        /// Such as 0.7
        release: String,
    },
    /// Give an accelerator golden that was written by hand its first seal
    Seal {
        /// Such as gpu/overfit
        name: String,
    },
}

#[derive(clap::Args)]
pub struct TermFlags {
    /// A line of `sh` that prints a JSON object of metrics
    #[arg(long, value_name = "COMMAND")]
    producer: Option<String>,
    /// How far a metric may lie from its value, such as map=0.002 or loss=5%; without one it is exact
    #[arg(long, value_name = "METRIC=T", value_parser = tolerance)]
    tolerance: Vec<(String, Tolerance)>,
    /// The least that a metric may be
    #[arg(long, value_name = "METRIC=F", value_parser = number)]
    floor: Vec<(String, f64)>,
    /// A metric to leave out
    #[arg(long, value_name = "METRIC")]
    drop: Vec<String>,
}

impl TermFlags {
    pub fn to_terms(&self) -> Terms {
        let (tolerances, floors) = (self.tolerance.iter().cloned().collect(), self.floor.iter().cloned().collect());
        Terms { producer: self.producer.clone(), drop: self.drop.clone(), tolerances, floors }
    }
}

fn number(text: &str) -> Result<(String, f64), String> {
    let pair =
        text.rsplit_once('=').and_then(|(metric, number)| Some((metric.to_owned(), number.parse::<f64>().ok()?)));
    pair.filter(|(_, number)| number.is_finite()).ok_or("write METRIC=NUMBER, with a finite number".into())
}

fn tolerance(text: &str) -> Result<(String, Tolerance), String> {
    let (metric, width) = number(text.trim_end_matches('%'))?;
    Ok((
        metric,
        if text.ends_with('%') { Tolerance::Relative { relative: width / 100.0 } } else { Tolerance::Absolute(width) },
    ))
}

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

impl Command {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        match self {
            Self::Add(command) => command.run(&project),
            Self::Check { names, tier } => check(&project, &names, &tier),
            Self::Update { names, reason, terms } => update(&project, &names, &reason, &terms.to_terms()),
            Self::Freeze { release } => freeze(&project, &release),
            Self::Seal { name } => {
                let golden = find(&project.records, &name)?;
                if golden.tier() != GPU_TIER
                    || release_of(&golden.name).is_some()
                    || project.records.seals.current(&golden.name).is_some()
                {
                    return Err(refused(
                        format!("{} is not an accelerator golden that lacks its first seal", golden.name),
                        ESCALATE,
                        &golden.path,
                    ));
                }
                write(&project, "Sealed", &[golden])
            }
        }
    }
}

const ESCALATE: &str = "a sealed golden changes only by a resolution:\nplumb escalation open --trigger 4";

fn refused(message: String, help: &str, path: &str) -> anyhow::Error {
    refusal(Finding::error("golden-refused", message, help).in_file(path))
}

/// The golden of this name or path or, failing that, the live or only one with this last part.
pub fn find<'a>(records: &'a Records, name: &str) -> Result<&'a Golden> {
    refuse_if(records.faults.get(&records.policy.paths.golden(name)).into_iter().flatten().cloned())?;
    let mut found: Vec<_> = records.all_goldens().filter(|golden| golden.answers_to(name)).collect();
    found.sort_by_key(|golden| (golden.name != name, release_of(&golden.name).is_some(), golden.name.len()));
    found.first().copied().ok_or_else(|| refusal(references::unknown(format!("the golden `{name}`"))))
}

/// Writes goldens, with a first seal for each that is of a sealed kind.
fn write(project: &Project, verb: &str, goldens: &[&Golden]) -> Result<Report> {
    let mut files: Vec<_> = goldens.iter().map(|golden| (golden.path.clone(), Some(golden.text.clone()))).collect();
    let paths: Vec<String> = files.iter().map(|(path, _)| path.clone()).collect();
    let seals: Vec<Seal> =
        goldens.iter().filter(|golden| is_sealed(&golden.name)).map(|golden| Seal::first(golden)).collect();
    if !seals.is_empty() {
        files.push((project.records.policy.paths.ledger(SEALS_FILE), Some(project.records.seals.with(&seals)?)));
    }
    project.write(files)?;
    Ok(Report::new(
        format!("{verb} {}.", if paths.is_empty() { "nothing".into() } else { list(&paths) }),
        json!({ "files": paths }),
    ))
}

fn require_plain(name: &str) -> Result<()> {
    ensure!(
        pattern!(r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}$").is_match(name),
        "`{name}` is not a plain name: use letters, digits, dots, dashes and underscores"
    );
    Ok(())
}

impl Add {
    fn run(self, project: &Project) -> Result<Report> {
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

/// A golden that has just taken its values can still fail: on a floor, or on a metric that was not printed.
fn require_passing(
    golden: &Golden,
    metrics: &Metrics,
    others: &std::collections::BTreeMap<String, String>,
) -> Result<()> {
    refuse_if(goldens::check(golden, metrics, others).into_iter().map(|mut finding| {
        finding.help = "mend the producer, or change the terms with --floor or --drop".into();
        finding
    }))
}

fn check(project: &Project, names: &[String], tier: &str) -> Result<Report> {
    let records = &project.records;
    let selected: Vec<&Golden> = match names {
        [] => records.all_goldens().filter(|golden| !records.faults.contains_key(&golden.path)).collect(),
        _ => names.iter().map(|name| find(records, name)).collect::<Result<_>>()?,
    };
    let is_golden = |path: &std::path::Path| matches!(records.kind(&path.to_string_lossy()), Some(Kind::Golden(_)));
    let mut findings = project.findings()?;
    findings.retain(|finding| {
        finding.is_error() && (finding.code.starts_with("seal-") || finding.file.as_deref().is_some_and(is_golden))
    });
    let mut producers = Producers::new(&project.root, records);
    let (mut rows, mut results, mut complete) = (Vec::new(), Vec::new(), true);
    for golden in selected {
        let wanted = golden.tier() == tier || !names.is_empty();
        let outcome = if wanted { check_golden(&mut producers, golden, &mut findings)?.0 } else { Outcome::Skipped };
        complete &= !wanted || outcome != Outcome::Skipped;
        let readings = goldens::read(
            golden,
            &if wanted { producers.check(golden)?.0.unwrap_or_default() } else { Metrics::new() },
        );
        let shown = |number: Option<f64>| number.map(|number| number.to_string()).unwrap_or_default();
        rows.extend(readings.iter().map(|reading| {
            let outcome = if reading.passed { Outcome::Passed } else { Outcome::Failed };
            let [value, measured, lower, upper] =
                [reading.value, Some(reading.measured), Some(reading.lower), reading.upper].map(shown);
            [golden.name.clone(), reading.metric.clone(), value, measured, lower, upper, outcome.to_string()]
        }));
        rows.extend(
            readings.is_empty().then(|| [&*golden.name, "", "", "", "", "", &outcome.to_string()].map(str::to_owned)),
        );
        results.push(json!({ "name": golden.name, "outcome": outcome, "metrics": readings }));
    }
    super::gate::name_work_package(&mut findings, project.current_work_package());
    let text = table(["Golden", "Metric", "Value", "Measured", "From", "To", "Outcome"], rows);
    Ok(Report { passed: complete, ..Report::new(text, json!({ "goldens": results })) }.with(findings))
}

fn update(project: &Project, names: &[String], reason: &str, terms: &Terms) -> Result<Report> {
    let records = &project.records;
    ensure!(terms.is_empty() || !names.is_empty(), "name the golden whose terms change");
    let selected: Vec<&Golden> = match names {
        [] => records.all_goldens().filter(|golden| !is_sealed(&golden.name)).collect(),
        _ => names.iter().map(|name| find(records, name)).collect::<Result<_>>()?,
    };
    let (mut producers, mut updated) = (Producers::new(&project.root, records), Vec::new());
    for golden in selected {
        if is_sealed(&golden.name) {
            return Err(refused(
                format!("{} is sealed", golden.name),
                &format!("{ESCALATE} --golden {}", quote(&golden.name)),
                &golden.path,
            ));
        }
        let (metrics, others) =
            producers.require(terms.producer.as_ref().unwrap_or(&golden.spec.producer), golden.spec.timeout_s)?;
        let readings = goldens::read(golden, &metrics);
        let unmoved = terms.is_empty()
            && readings.len() == golden.spec.metrics().len()
            && readings.iter().all(|reading| if names.is_empty() { reading.passed } else { !reading.moved() });
        if !unmoved {
            let held =
                |metric: &String| golden.spec.values.contains_key(metric) || terms.tolerances.contains_key(metric);
            let values = metrics.clone().into_iter().filter(|(metric, _)| held(metric)).collect();
            let new = golden.changed(&values, terms, Some(reason)).map_err(refusal)?;
            require_passing(&new, &metrics, &others)?;
            updated.push(new);
        }
    }
    write(project, "Updated", &updated.iter().collect::<Vec<_>>())
}

fn freeze(project: &Project, release: &str) -> Result<Report> {
    require_plain(release)?;
    let records = &project.records;
    let folder = format!("{}/frozen/{release}", records.policy.paths.goldens);
    if project.files().has(&folder)
        || records.seals.entries.iter().any(|seal| release_of(&seal.golden) == Some(release))
    {
        return Err(refusal(
            Finding::error("release-frozen", format!("release {release} is frozen already"), ESCALATE).in_file(folder),
        ));
    }
    project.require_sound(|code| {
        ["seal-", "golden-", "malformed", "ledger-"].iter().any(|start| code.starts_with(start))
    })?;
    let (mut producers, mut frozen) = (Producers::new(&project.root, records), Vec::new());
    for golden in records.all_goldens().filter(|golden| golden.spec.freezable && release_of(&golden.name).is_none()) {
        // An accelerator golden is sealed already, and is copied as it stands.
        if golden.tier() == DEFAULT_TIER {
            producers.require(&golden.spec.producer, golden.spec.timeout_s)?;
            refuse_if(producers.check(golden)?.1)?;
        }
        let name = format!("frozen/{release}/{}", golden.name);
        frozen.push(Golden::parse(&name, &records.policy.paths.golden(&name), golden.text.clone())?);
    }
    if frozen.is_empty() {
        return Err(refused(
            "there is no freezable golden".into(),
            "add one:\nplumb golden add NAME --producer COMMAND",
            &records.policy.paths.goldens,
        ));
    }
    write(project, &format!("Froze {}:", count(frozen.len(), "golden")), &frozen.iter().collect::<Vec<_>>())
}
