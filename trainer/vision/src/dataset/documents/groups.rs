//! Joining the shapes that a labelling tool keeps apart although they are one object.

use super::{Context, Record};
use crate::Code;
use crate::dataset::{Kind, Object, Place};
use crate::geometry::{Keypoint, Outline, Rect, Shape};
use plumbline_findings::Finding;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// One shape as it was drawn.
pub(super) enum Part {
    /// A box, an outline or a skeleton.
    Object(Object),
    Point(NamedPoint),
}

/// A keypoint that was drawn as a shape of its own.
pub(super) struct NamedPoint {
    pub name: String,
    pub keypoint: Keypoint,
    pub place: Place,
}

/// Adds the objects that the parts make to `record`. Each part comes with the id of its group, if it is in one.
///
/// In a group, the boxes and outlines of one class are one object. A skeleton or points give it keypoints.
pub(super) fn join(parts: Vec<(Option<String>, Part)>, record: &mut Record, context: &mut Context) {
    let (mut groups, mut by_id) = (Vec::<(Vec<Object>, Vec<NamedPoint>)>::new(), HashMap::new());
    let mut loose_points = Vec::new();
    for (id, part) in parts {
        let index = id.map(|id| *by_id.entry(id).or_insert(groups.len()));
        if index == Some(groups.len()) {
            groups.push(Default::default());
        }
        match (index, part) {
            (Some(index), Part::Object(object)) => groups[index].0.push(object),
            (Some(index), Part::Point(point)) => groups[index].1.push(point),
            (None, Part::Object(object)) => groups.push((vec![object], Vec::new())),
            (None, Part::Point(point)) => loose_points.push(point),
        }
    }
    let mut objects = Vec::new();
    for (members, points) in groups {
        let mut joined = join_objects(members, context);
        for point in points {
            let owner = if joined.len() == 1 { joined.first_mut() } else { only_one_around(&mut joined, &point) };
            attach(point, owner, record, context);
        }
        objects.extend(joined);
    }
    // A stray point must not turn a data set of boxes into one of poses.
    let takes_loose_points = context.wanted == Some(Kind::Keypoints);
    for point in loose_points {
        let owner = if takes_loose_points { only_one_around(&mut objects, &point) } else { None };
        attach(point, owner, record, context);
    }
    record.objects.extend(objects);
}

fn join_objects(members: Vec<Object>, context: &mut Context) -> Vec<Object> {
    if members.len() < 2 {
        return members;
    }
    let (mut skeletons, mut by_class) = (Vec::new(), BTreeMap::<usize, Vec<Object>>::new());
    for member in members {
        if member.keypoints.is_empty() { by_class.entry(member.class).or_default() } else { &mut skeletons }
            .push(member);
    }
    let mut objects = Vec::from_iter(by_class.into_values().flat_map(union));
    if let [skeleton] = &mut skeletons[..] {
        // A label has one type of shape in CVAT, so the box around a skeleton has a label of its own.
        let same_class = objects.iter().position(|object| object.class == skeleton.class);
        let holds_a_point = |object: &Object| {
            let mut labelled = skeleton.keypoints.iter().filter(|point| point.is_labelled()).peekable();
            labelled.peek().is_none() || labelled.any(|point| is_around(object, point))
        };
        if let Some(index) = same_class.or((objects.len() == 1 && holds_a_point(&objects[0])).then_some(0)) {
            let owner = objects.remove(index);
            if owner.class != skeleton.class {
                context.catalogue.mark_as_box_label(owner.class);
            }
            (skeleton.shape, skeleton.outline) = (owner.shape, owner.outline);
            skeleton.difficult |= owner.difficult;
        }
    }
    objects.extend(skeletons);
    objects
}

/// One object from the boxes and outlines of one class. Several rotated boxes have no common angle, and stay apart.
fn union(mut parts: Vec<Object>) -> Vec<Object> {
    let rotated = Vec::from_iter(parts.iter().map(|part| part.shape).filter(|shape| matches!(shape, Shape::Quad(_))));
    if parts.len() == 1 || rotated.len() > 1 {
        return parts;
    }
    // A part with no area has no position either.
    let drawn = parts.iter().filter(|part| part.shape.envelope().area() > 0.0);
    let corners = Vec::from_iter(drawn.flat_map(|part| part.shape.corners()));
    let outlines = Vec::from_iter(parts.iter_mut().filter_map(|part| part.outline.take()).map(Arc::unwrap_or_clone));
    vec![Object {
        shape: rotated.first().copied().unwrap_or(Shape::Upright(Rect::around(&corners))),
        outline: (!outlines.is_empty()).then(|| Arc::new(Outline::union(outlines))),
        difficult: parts.iter().any(|part| part.difficult),
        ..parts.swap_remove(0)
    }]
}

fn is_around(object: &Object, point: &Keypoint) -> bool {
    object.shape.envelope().holds(&Rect::around(&[point.at]))
}

fn only_one_around<'o>(objects: &'o mut [Object], point: &NamedPoint) -> Option<&'o mut Object> {
    let mut around = objects.iter_mut().filter(|object| is_around(object, &point.keypoint));
    around.next().filter(|_| around.next().is_none())
}

fn attach(point: NamedPoint, owner: Option<&mut Object>, record: &mut Record, context: &mut Context) {
    let file = record.file;
    let left_out = |message, help| point.place.mark(Finding::warning(Code::ObjectUnread, message, help), file);
    let Some(owner) = owner else {
        let help = "group each point with its box; with --task pose, a point inside only one box belongs to it";
        return context.report.tally(left_out("points that belong to no object, left out", help));
    };
    let slot = context.catalogue.slot_of_point(&point.name).map_err(|finding| point.place.mark(finding, file));
    let Some(slot) = record.check(slot, context.report) else { return };
    owner.keypoints.resize(owner.keypoints.len().max(slot + 1), Keypoint::default());
    if owner.keypoints[slot].is_labelled() {
        let message = "points whose object already has a point of that name, left out";
        return context.report.tally(left_out(message, "give each point of an object a name of its own"));
    }
    owner.keypoints[slot] = point.keypoint;
}
