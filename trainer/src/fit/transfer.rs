//! Starting from another run's weights, whatever its classes and task.

use crate::checkpoint::{AVERAGE, Checkpoint};
use crate::model::{Network, Slot};
use crate::optim::{State, store};
use crate::task::Subject;
use plumbline_findings::Finding;
use tch::Device;

/// Takes over every tensor that means the same in both networks, and says what that was.
pub fn transfer(source: &Checkpoint, subject: &Subject, network: &Network, state: &State) -> Finding {
    let known = &source.header.subject;
    let old_class = |name| known.classes.iter().position(|old| old == name);
    let shared_classes: Vec<_> =
        (0..).zip(&subject.classes).filter_map(|(new, name)| Some((new, old_class(name)? as i64))).collect();
    let [old_points, new_points] =
        [known, subject].map(|subject| subject.skeleton.as_ref().map(|skeleton| &skeleton.names));

    let (mut kept, mut fresh_parts) = (0, Vec::new());
    for (layout, live, copies) in [
        (&network.parameters, &state.weights, vec![&state.average_weights]),
        (&network.statistics, &state.statistics, vec![&state.average_statistics, &state.kept_statistics]),
    ] {
        let buffer = live.to_device(Device::Cpu);
        for slot in &layout.slots {
            let (mut view, (part, is_output)) = (slot.view(&buffer), part_of(slot));
            let taken = match source.tensor(AVERAGE, &slot.name).filter(|old| old.size()[1..] == slot.shape[1..]) {
                Some(old) if is_output && matches!(part, "class" | "semantic") => {
                    shared_classes.iter().for_each(|&(new, row)| view.get(new).copy_(&old.get(row)));
                    shared_classes.len() * slot.len() / subject.classes.len()
                }
                Some(_) if is_output && part == "keypoints" && old_points != new_points => 0,
                Some(old) if old.size() == slot.shape => {
                    view.copy_(&old);
                    slot.len()
                }
                _ => 0,
            };
            kept += if std::ptr::eq(layout, &network.parameters) && !slot.in_loss { taken } else { 0 };
            if taken == 0 && !fresh_parts.iter().any(|&(known, _)| known == part) {
                fresh_parts.push((part, is_output));
            }
        }
        copies.into_iter().chain([live]).for_each(|target| store(target, &buffer));
    }

    let named = |&(part, is_output): &(&str, bool)| if is_output { format!("{part} outputs") } else { part.to_owned() };
    let fresh: Vec<_> = fresh_parts.iter().map(named).collect();
    let message = format!(
        "kept {kept} of {} parameters, and the outputs of {} of {} classes; new: {}",
        network.parameters.count(),
        shared_classes.len(),
        subject.classes.len(),
        if fresh.is_empty() { "no layer".to_owned() } else { fresh.join(", ") },
    );
    Finding::note("weights", message, "").in_file(&source.path)
}

/// The stem or module that a tensor belongs to, such as `class`, and whether it is in its last layer.
fn part_of(slot: &Slot) -> (&str, bool) {
    let part = slot.name.split('.').find(|word| !word.starts_with("one_to_")).unwrap_or_default();
    (part.trim_end_matches(char::is_numeric), slot.name.contains(".out."))
}
