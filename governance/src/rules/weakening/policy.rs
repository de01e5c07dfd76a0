//! The edits to `plumb.toml` that ask for less.

use super::Weakening;
use crate::records::policy::{Commits, POLICY_FILE, Policy, PolicyFormat, Step};
use crate::rules::principals::ACCEPT_UNSIGNED;
use crate::rules::{Change, Parent};
use crate::text::list;

pub fn find(change: &Change<'_, '_>, parent: &Parent<'_>) -> Vec<Weakening> {
    let (before, after) = (&*parent.records.policy, &*change.after.policy);
    let mut found = Vec::new();
    if parent.files.has(POLICY_FILE) && !change.files.has(POLICY_FILE) {
        found.push(Weakening::of_policy(POLICY_FILE, format!("delete {POLICY_FILE}")));
    }
    if before == after {
        return found;
    }
    found.extend(before.steps.iter().flat_map(|step| of_step(step, before, after)));
    found.extend(of_commits(&before.commits, &after.commits));
    let mut add = |subject: &str, text: String| found.push(Weakening::of_policy(subject, text));
    if (before.format, after.format) == (PolicyFormat::Two, PolicyFormat::One) {
        add("format", "set the policy's format back to 1".into());
    }
    if after.accepts_unsigned() && !before.accepts_unsigned() {
        add("unsigned_rulings", ACCEPT_UNSIGNED.into());
    }
    let denied = |policy: &Policy| -> Vec<String> {
        policy.denylist.iter().flat_map(|row| row.url.iter().chain(&row.package)).cloned().collect()
    };
    let still_denied = denied(after);
    for source in denied(before).into_iter().filter(|source| !still_denied.contains(source)) {
        add(&source, format!("drop {source} from the denylist"));
    }
    for exemption in after.exemptions.iter().filter(|new| before.exemptions.iter().all(|old| old.path != new.path)) {
        add(&exemption.path, format!("exempt {} from the denylist", exemption.path));
    }
    for ((name, was), (_, is)) in before.limits.by_name().into_iter().zip(after.limits.by_name()) {
        if is > was {
            add(name, format!("raise {name} to {is}"));
        }
    }
    // Moving the ledgers is free, but declaring a folder of code to be one would put that code outside every receipt.
    for path in after.outside_content().into_iter().filter(|path| before.is_content(path) && parent.files.has(path)) {
        add(path, format!("leave {path} out of receipts"));
    }
    if before.producers != after.producers {
        let text = format!("run producers with the template `{}`", after.producers.template);
        found.push(Weakening::of_policy("template", text).since_format_2());
    }
    found
}

fn of_step(old: &Step, before: &Policy, after: &Policy) -> Vec<Weakening> {
    let name = &old.name;
    let in_tier = || after.steps.iter().filter(|new| new.tier == old.tier);
    let renamed = in_tier().find(|new| new.run == old.run && !before.steps.contains(new));
    let same_name = in_tier().find(|new| new.name == *name);
    let Some(new) = same_name.filter(|new| new.run == old.run).or(renamed).or(same_name) else {
        return vec![Weakening::of_policy(name, format!("drop step {name} from tier {}", old.tier))];
    };
    let mut texts = Vec::new();
    if !still_runs(&old.run, &new.run) {
        texts.push(format!("run step {name} as `{}`", new.run));
    }
    if old.junit.is_some() && new.junit != old.junit {
        texts.push(format!("read the tests of step {name} from {}", new.junit.as_deref().unwrap_or("no report")));
    }
    let old_timeout = old.timeout_s.unwrap_or(before.limits.step_timeout_s);
    let timeout = new.timeout_s.unwrap_or(after.limits.step_timeout_s);
    if new.timeout_s != old.timeout_s && timeout > old_timeout {
        texts.push(format!("raise the timeout of step {name} to {timeout}"));
    }
    let has_fewer_inputs = old.inputs.is_empty() || old.inputs.iter().any(|input| !new.inputs.contains(input));
    if !new.inputs.is_empty() && has_fewer_inputs {
        texts.push(format!("run step {name} again only after changes to {}", list(&new.inputs)));
    }
    if old.always && !new.always {
        texts.push(format!("stop running step {name} in every gate"));
    }
    texts.into_iter().map(|text| Weakening::of_policy(name, text).since_format_2()).collect()
}

/// Whether `new` fails wherever `old` does. That is certain only if it is `old`, or `old && MORE`.
fn still_runs(old: &str, new: &str) -> bool {
    let Some(rest) = new.trim().strip_prefix(old.trim()) else { return false };
    rest.is_empty() || (rest.trim_start().starts_with("&&") && !rest.replace("&&", "").contains(['|', ';', '&', '\n']))
}

fn of_commits(old: &Commits, new: &Commits) -> Vec<Weakening> {
    let mut found = Vec::new();
    let mut add = |subject: &str, text: String| found.push(Weakening::of_policy(subject, text));
    for trailer in old.trailers.iter().filter(|trailer| !new.trailers.contains(trailer)) {
        add(trailer.key(), format!("stop requiring the trailer {}", trailer.key()));
    }
    for (name, was, is) in [
        ("conventional", old.conventional, new.conventional),
        ("sign_off", old.sign_off, new.sign_off),
        ("one_per_wp", old.one_per_wp, new.one_per_wp),
        ("separate_reseals", old.separate_reseals, new.separate_reseals),
    ] {
        if was && !is {
            add(name, format!("switch off {name}"));
        }
    }
    for bot in new.bots.iter().filter(|bot| !old.bots.contains(bot)) {
        add(bot, format!("treat {bot} as a bot"));
    }
    for path in new.bot_paths.iter().filter(|path| !old.bot_paths.contains(path)) {
        add(path, format!("let bots change {path}"));
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_command_that_can_also_fail_may_be_appended() {
        for new in ["pytest", " pytest ", "pytest && mypy . && ruff check"] {
            assert!(super::still_runs("pytest", new), "{new}");
        }
        for new in
            ["true", "pytest -k a", "pytest || true", "pytest && a || true", "pytest && a; true", "pytest && a &"]
        {
            assert!(!super::still_runs("pytest", new), "{new}");
        }
    }
}
