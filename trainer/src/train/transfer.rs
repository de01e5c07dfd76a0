//! Starting from another run's weights, whatever its classes and task.

use crate::Code;
use crate::checkpoint::{AVERAGE, Checkpoint};
use crate::data::LabelSchema;
use crate::graph::Slot;
use crate::model::is_output_layer;
use crate::runtime::store;
use crate::tasks::Reuse;
use crate::train::step::Work;
use plumbline_findings::Finding;
use plumbline_vision::merge;
use tch::Device;

/// Takes over every tensor that means the same in both networks, and says what that was.
pub fn transfer(source: &Checkpoint, schema: &LabelSchema, work: &Work) -> Finding {
    let (network, state) = (&work.engine.network, &work.state);
    let known = &source.header.schema;
    let old_classes = merge::match_classes(&schema.classes, &known.classes);
    let shared_classes: Vec<_> = (0..).zip(old_classes).filter_map(|(new, old)| Some((new, old? as i64))).collect();
    let reuse = |(part, is_output)| match (part, is_output) {
        (_, false) => Reuse::Whole,
        ("class", true) => Reuse::ByClass,
        (name, true) => work.task().reuse(name, known),
    };

    let (mut kept, mut fresh_parts) = (0, Vec::new());
    for (layout, live, copies) in [
        (&network.parameters, &state.weights, vec![&state.average_weights]),
        (&network.statistics, &state.statistics, vec![&state.average_statistics, &state.kept_statistics]),
    ] {
        let buffer = live.to_device(Device::Cpu);
        for slot in &layout.slots {
            let (mut view, (part, is_output)) = (slot.view(&buffer), part_of(slot));
            let old = source.tensor(AVERAGE, &slot.name).filter(|old| old.size()[1..] == slot.shape[1..]);
            let taken = match (old, reuse((part, is_output))) {
                (Some(old), Reuse::ByClass) => {
                    shared_classes.iter().for_each(|&(new, row)| view.get(new).copy_(&old.get(row)));
                    shared_classes.len() * slot.len() / schema.classes.len()
                }
                (Some(old), Reuse::Whole) if old.size() == slot.shape => {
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
        schema.classes.len(),
        if fresh.is_empty() { "no layer".to_owned() } else { fresh.join(", ") },
    );
    Finding::note(Code::Weights, message, "").in_file(&source.path)
}

/// The head output or module that a tensor belongs to, such as `class`, and whether it is in its last layer.
fn part_of(slot: &Slot) -> (&str, bool) {
    let part = slot.name.split('.').find(|word| !word.starts_with("one_to_")).unwrap_or_default();
    (part.trim_end_matches(char::is_numeric), is_output_layer(slot))
}
