//! `abba`: two commands in alternating pairs, and how their times relate.

mod claim;
mod timing;

use super::golden::terms::probe;
use super::receipt::read_json;
use crate::output::Report;
use crate::project::Project;
use crate::records::document::malformed;
use crate::records::markdown::SPEED;
use crate::records::scalars::WpId;
use crate::records::speed::{PAIR_COUNTS, SpeedRecord};
use crate::repo::writer::replace;
use crate::text::pretty_json;
use anyhow::{Result, bail};
use claim::Claim;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(override_usage = "plumb abba [OPTIONS] -- COMMAND_A... -- COMMAND_B...")]
pub struct Abba {
    /// How many times to run each command
    #[arg(long, value_name = "N", default_value = "5", value_parser = pair_count)]
    pairs: usize,
    /// Pairs to run first and not count, as to fill caches
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1000))]
    warmup: u32,
    /// Compare this key of the JSON object that each command prints last [default: wall time]
    #[arg(long, value_name = "KEY")]
    metric: Option<String>,
    /// A printed key that holds a peak of memory; may repeat [default: those that start with `peak`]
    #[arg(long, value_name = "KEY")]
    memory: Vec<String>,
    /// A file that both commands write, and that has to be the same; may repeat
    #[arg(long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// The same where each command writes a file of its own; may repeat
    #[arg(long, num_args = 2, value_names = ["FILE_A", "FILE_B"])]
    outputs: Vec<PathBuf>,
    /// A printed key whose value has to be the same, such as a digest of the weights; may repeat
    #[arg(long, value_name = "KEY")]
    same: Vec<String>,
    /// A line of `sh` that prints a fact about the machine, such as the device; may repeat
    #[arg(long, value_name = "FACT=COMMAND", value_parser = probe)]
    probe: Vec<(String, String)>,
    /// Seconds after which a run counts as hung
    #[arg(long, value_name = "S", default_value_t = 3600)]
    timeout: u32,
    /// Write the record to this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Run nothing, and take the record from this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["commands", "pairs", "warmup", "metric", "memory", "output", "outputs", "same", "probe"])]
    from: Option<PathBuf>,
    /// Add the record to this work package
    #[arg(long, value_name = "ID", visible_alias = "attach")]
    wp: Option<WpId>,
    /// The two commands, with `--` between them. A command of one word is a line of `sh`
    #[arg(last = true, required_unless_present = "from")]
    commands: Vec<String>,
}

fn pair_count(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| PAIR_COUNTS.contains(count));
    count.ok_or(format!(
        "an interval takes at least {} pairs, and at most {} are run",
        PAIR_COUNTS.start(),
        PAIR_COUNTS.end()
    ))
}

impl Abba {
    pub fn run(self) -> Result<Report> {
        // A wrong id should not be found only after an hour of runs.
        self.wp.map(|id| Project::open()?.work_package(id).map(|_| ())).transpose()?;
        let record = match &self.from {
            None => timing::measure(&self, self.lines()?)?,
            Some(path) => {
                let record: SpeedRecord = read_json(path)?;
                record.fault().map_or(Ok(record), |fault| Err(malformed(fault).at(path, 1)))?
            }
        };
        let claim = Claim::of(&record);
        let mut report = claim.report();
        // What was measured is shown even if it cannot be kept.
        if let Err(error) = self.keep(&record, &claim, &mut report.text) {
            crate::output::progress(&report.text);
            return Err(error);
        }
        Ok(report)
    }

    fn keep(&self, record: &SpeedRecord, claim: &Claim<'_>, text: &mut String) -> Result<()> {
        if let Some(path) = &self.record {
            replace(path, &pretty_json(record))?;
            *text += &format!("\nWrote {}.", path.display());
        }
        if let Some(id) = self.wp {
            let project = Project::open()?;
            let wp = project.work_package(id)?;
            let file = wp.with_section(&wp.text, SPEED, |old| format!("{}\n\n{}", old.trim_end(), claim.markdown()));
            project.write(vec![(wp.path.clone(), Some(file))])?;
            *text += &format!("\nAttached to {id}: {}", wp.path);
        }
        Ok(())
    }

    fn lines(&self) -> Result<[String; 2]> {
        let line = |words: &[String]| match words {
            [line] => Ok(line.clone()),
            _ => shlex::try_join(words.iter().map(String::as_str)),
        };
        match &self.commands.split(|word| word == "--").collect::<Vec<_>>()[..] {
            [a @ [_, ..], b @ [_, ..]] => Ok([line(a)?, line(b)?]),
            _ => bail!(
                "give two commands, as `-- COMMAND_A -- COMMAND_B`; quote a whole command that has a `--` of its own"
            ),
        }
    }
}
