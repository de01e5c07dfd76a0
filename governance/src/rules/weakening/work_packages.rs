//! The edits to a work package that make it easier to close.

use super::Weakening;
use crate::records::markdown::{DONE, items};
use crate::records::scalars::WpId;
use crate::records::work_package::{PRINCIPAL_TAG, Status, WorkPackage};
use crate::rules::{Change, Parent, reverts, test_names};
use crate::text::pattern;

pub fn find<'store>(change: &Change<'_, 'store>, parent: &Parent<'store>) -> Vec<Weakening> {
    let mut found = Vec::new();
    for before in parent.touched.iter().filter_map(|path| parent.records.work_package_at(path)) {
        let Some(after) = change.after.version_of(before).filter(|_| !before.front.is_stub()) else { continue };
        let edit = Edit { change, parent, before, after };
        let weakenings: Vec<_> =
            edit.of_fields().into_iter().chain(edit.of_definition()).chain(edit.of_status()).collect();
        if !weakenings.is_empty() && !reverts::restores_unfinished(change, parent, before) {
            found.extend(weakenings);
        }
    }
    found
}

struct Edit<'a, 'store> {
    change: &'a Change<'a, 'store>,
    parent: &'a Parent<'store>,
    before: &'a WorkPackage,
    after: &'a WorkPackage,
}

impl Edit<'_, '_> {
    fn weakening(&self, text: String) -> Weakening {
        Weakening::new(&self.after.path, &self.before.id.to_string(), text)
    }

    fn of_fields(&self) -> Vec<Weakening> {
        let (label, old, new) = (self.before.label(), &self.before.front, &self.after.front);
        let started = old.status != Status::Planned;
        let dropped = |what: String, always: bool| {
            let weakening = self.weakening(format!("drop {what} from {label}"));
            if started || always { weakening } else { weakening.since_format_2() }
        };
        let mut found = Vec::new();
        for tag in old.tags.iter().filter(|tag| !new.has_tag(tag.trim())) {
            found.push(dropped(format!("tag {tag}"), tag.eq_ignore_ascii_case(PRINCIPAL_TAG)));
        }
        for dependency in old.dependencies.iter().filter(|id| !new.dependencies.contains(&self.number_after(**id))) {
            found.push(dropped(format!("dependency {dependency}"), false));
        }
        for test in old.tests.iter().filter(|test| !new.tests.contains(test) && !self.is_renamed(test)) {
            found.push(dropped(format!("test {test}"), false));
        }
        if started && new.has_tag(PRINCIPAL_TAG) && !old.has_tag(PRINCIPAL_TAG) {
            found.push(self.weakening(format!("add tag {PRINCIPAL_TAG} to {label}")));
        }
        found
    }

    /// The number that a dependency has after the change, which may have renumbered it.
    fn number_after(&self, dependency: WpId) -> WpId {
        let after = self.change.after;
        let by_link = self.before.link_to(dependency).and_then(|uid| after.work_package_with(uid));
        let by_record = || after.version_of(self.parent.records.work_package(dependency)?);
        by_link.or_else(by_record).map_or(dependency, |wp| wp.id)
    }

    fn is_renamed(&self, test: &str) -> bool {
        let mut added = self.after.front.tests.iter().filter(|new| !self.before.front.tests.contains(new));
        let (before, after) = ((&self.parent.records, self.parent.files), (self.change.after, self.change.files));
        added.any(|new| test_names::is_renamed(test, before, new, after))
    }

    /// Each paragraph and list item has to stay as it is. Adding one, or ticking its box, is free.
    fn of_definition(&self) -> Vec<Weakening> {
        if self.before.body() == self.after.body() {
            return Vec::new();
        }
        let definition = |wp: &WorkPackage| -> Vec<String> {
            let sections = wp.outline().sections.iter().filter(|section| section.name == DONE);
            // A section runs on to the next one that has a known name, and so may hold others, such as "## Notes".
            sections
                .flat_map(|section| items(pattern!(r"(?m)^##? ").split(&section.text).next().unwrap_or("")))
                .collect()
        };
        let kept = definition(self.after);
        let mut lost = definition(self.before);
        lost.retain(|old| !kept.iter().any(|new| crate::text::is_same_or_recoded(old, new)));
        let text = |item| format!("drop \"{item}\" from the {DONE} of {}", self.before.label());
        lost.into_iter().map(|item| self.weakening(text(item)).since_format_2()).collect()
    }

    /// The gate keeps checking the tests of finished work. Reopening the work and setting it aside would end that.
    fn of_status(&self) -> Option<Weakening> {
        let (old, new) = (&self.before.front, &self.after.front);
        let is_given_up = |status| matches!(status, Status::Dropped | Status::Deferred);
        if !is_given_up(new.status) || is_given_up(old.status) || old.tests.is_empty() {
            return None;
        }
        let identity = self.before.identity();
        let was_reopened = self.parent.history.retired_receipts.iter().any(|(own, _)| *own == identity);
        let is_finished = old.status.is_finished() && !reverts::undoes_closing(self.change, self.parent, self.before);
        let text = format!("give up {}, which was closed on named tests", self.before.label());
        (was_reopened || is_finished).then(|| self.weakening(text).since_format_2())
    }
}
