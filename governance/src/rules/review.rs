//! The edits to goldens, steps and work packages that need a reason, or that a reviewer should see.

use super::Change;
use super::weakening::scripts;
use crate::code::Code;
use crate::records::golden::is_sealed;
use crate::records::markdown::{DONE, SCOPE};
use crate::records::policy::POLICY_FILE;
use crate::text::quote;
use plumbline_findings::Finding;

/// A live golden moves only with a reason, and edits to what does the measuring are pointed out.
pub fn judge(change: &Change<'_, '_>) -> Vec<Finding> {
    let (before, after) = (&change.parents[0].records, change.after);
    let review = |message: String, path: &str| {
        Finding::note(Code::Review, message, "check that it still measures what it did").in_file(path)
    };
    let mut findings = Vec::new();
    for path in &change.touched {
        let Some(old) = before.golden_at(path).filter(|old| !is_sealed(&old.name)) else { continue };
        let Some(new) = after.goldens.get(&old.name) else {
            findings.push(
                Finding::note(Code::Review, format!("the golden {} was removed", old.name), "check that this is meant")
                    .in_file(path),
            );
            continue;
        };
        if new.spec.producer != old.spec.producer {
            findings.push(review(format!("the producer of {} is now `{}`", new.name, new.spec.producer), path));
        }
        let loosened = old.spec.metrics().into_iter().find(|metric| {
            let ((old_lower, old_upper), (lower, upper)) = (old.spec.edges(metric), new.spec.edges(metric));
            lower < old_lower || upper > old_upper
        });
        let rebanded = old.spec.bands.iter().find(|band| !new.spec.bands.contains(band));
        let loosened = loosened.or(rebanded.and_then(|band| band.values.keys().next()).map(String::as_str));
        if new.spec.probes != old.spec.probes {
            findings.push(review(format!("the probes of {} were edited", new.name), path));
        }
        let explained = new.spec.updates.len() > old.spec.updates.len()
            && new.spec.updates.last().is_some_and(|update| !update.reason.trim().is_empty());
        let is_reverted = || new.spec.updates.len() < old.spec.updates.len() && super::reverts::restores(change, path);
        if let Some(metric) = loosened.filter(|_| !explained && !is_reverted()) {
            let help = format!("restore it, and:\nplumb golden update {} --reason TEXT", quote(&new.name));
            let finding = Finding::error(
                Code::GoldenUnexplained,
                format!("`{metric}` of {} was changed with no reason", new.name),
                help,
            );
            findings.push(new.locate(finding, "values", metric));
        }
    }
    if change.parents.iter().all(|parent| parent.records.policy.steps != after.policy.steps) {
        for step in after.policy.steps.iter().filter(|step| !before.policy.steps.contains(step)) {
            findings
                .push(review(format!("step {} was added or edited, and runs `{}`", step.name, step.run), POLICY_FILE));
        }
    }
    if change.parents.iter().all(|parent| parent.records.policy.producers != after.policy.producers) {
        findings.push(review(
            format!("the template of producers is now `{}`", after.policy.producers.template),
            POLICY_FILE,
        ));
    }
    for wp in change.touched.iter().filter_map(|path| after.work_package_at(path)) {
        let Some(old) = before.version_of(wp).filter(|old| old.body() != wp.body()) else { continue };
        for name in [SCOPE, DONE] {
            let was = old.outline().words(name);
            if !was.is_empty() && was != wp.outline().words(name) {
                let message = format!("the {name} of {} was edited", wp.id);
                findings.push(Finding::note(Code::Review, message, "check that it asks for no less").in_file(&wp.path));
            }
        }
    }
    let commands = || {
        let measuring =
            after.all_goldens().flat_map(|golden| golden.spec.probes.values().chain([&golden.spec.producer]));
        measuring.chain(after.policy.steps.iter().map(|step| &step.run))
    };
    for edit in change.edits.iter().filter(|edit| edit.old.is_some() && after.policy.is_content(&edit.path)) {
        let mut steps = after.policy.steps.iter().map(|step| &step.run);
        let named = commands().find(|command| runs_file(command, &edit.path));
        if let Some(command) = named.or_else(|| steps.find(|run| scripts::is_run_by(run, edit, change.files))) {
            findings.push(review(format!("the change edits a file that `{command}` runs"), &edit.path));
        }
    }
    findings
}

/// Whether a command names the file, as a path or a Python module, or is a runner that reads it.
fn runs_file(command: &str, path: &str) -> bool {
    let module = path.strip_suffix(".py").map(|module| module.replace('/', "."));
    let runner = [("Makefile", "make"), ("package.json", "npm"), ("conftest.py", "pytest")]
        .into_iter()
        .find(|(file, _)| *file == path);
    let mut words = command
        .split(|c: char| c.is_whitespace() || "\"';:=<>&|()".contains(c))
        .map(|word| word.trim_start_matches("./"));
    words
        .any(|word| word == path || module.as_deref() == Some(word) || runner.is_some_and(|(_, runner)| runner == word))
}
