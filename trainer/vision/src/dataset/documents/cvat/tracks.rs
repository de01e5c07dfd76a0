//! CVAT's tracks, each of which follows one object through the frames of a video.

use super::{Labelled, add_shapes, labelled, meta, record, size_in};
use crate::Code;
use crate::dataset::documents::xml::{self, Xml, child, children};
use crate::dataset::documents::{Context, Record};
use plumbline_findings::Finding;
use roxmltree::Node;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// A limit on the shapes that a few keyframes can make: 100 objects in each of 100,000 frames.
const MAX_INTERPOLATED: usize = 10_000_000;

/// The subset and the id of the task.
type Video<'n> = (Option<&'n str>, Option<&'n str>);

/// One frame for which a track gives its shape.
struct Key<'n> {
    frame: u64,
    /// Whether the object is not to be seen from here on.
    is_outside: bool,
    /// `None` if it could not be read, or is of a form that is left out.
    shape: Option<Labelled<'n>>,
    is_damaged: bool,
}

#[derive(Default)]
struct Frame<'n> {
    line: usize,
    shapes: Vec<Labelled<'n>>,
    is_damaged: bool,
    /// Whether an object is in this frame, but its shape here is not known.
    is_incomplete: bool,
}

/// A record for each frame that shows an object. Frames are exported under their numbers.
pub(super) fn records<'a>(xml: &Xml, file: &'a Path, context: &mut Context) -> Vec<Record<'a>> {
    let mut videos: BTreeMap<Video, Vec<Vec<Key>>> = BTreeMap::new();
    for track in children(xml.root(), "track") {
        let video = (track.attribute("subset"), track.attribute("task_id"));
        videos.entry(video).or_default().push(keys(xml, track, context));
    }
    let mut sizes = HashMap::new();
    for size in meta(xml).filter(|&node| xml::is(node, "original_size")) {
        sizes.insert(size.parent().and_then(|task| child(task, "id")?.text()).map(str::trim), size_in(size));
    }
    // CVAT itself lists every frame of a track, and marks those that it interpolated.
    let lists_every_frame = children(xml.root(), "track")
        .flat_map(|track| track.children())
        .any(|shape| shape.attribute("keyframe") == Some("0"));
    let (mut records, mut budget) = (Vec::new(), MAX_INTERPOLATED);
    for ((subset, task), tracks) in videos {
        let mut frames = listed_frames(&tracks);
        if !lists_every_frame && interpolate(&tracks, &mut frames, context.images.frames(subset), &mut budget).is_none()
        {
            let message = format!("the keyframes stand for more than {MAX_INTERPOLATED} shapes");
            context.report.add(Finding::error(Code::FileSize, message, "export the videos one by one").in_file(file));
            return Vec::new();
        }
        let only_size = sizes.values().next().filter(|_| sizes.len() == 1);
        for (number, frame) in frames {
            if frame.is_incomplete {
                let message = "frames left out, because a track's shape cannot be interpolated between its keyframes";
                let help = "export the video from CVAT with every frame";
                context.report.tally(Finding::warning(Code::ObjectUnread, message, help).at(file, frame.line));
                continue;
            }
            let mut record = record(file, frame.line, &format!("frame_{number:06}"), subset);
            (record.size, record.is_damaged) = (sizes.get(&task).or(only_size).copied().flatten(), frame.is_damaged);
            add_shapes(frame.shapes, &mut record, context);
            records.push(record);
        }
    }
    records
}

/// In the order of the frames.
fn keys<'n>(xml: &Xml, track: Node<'n, 'n>, context: &mut Context) -> Vec<Key<'n>> {
    let mut keys = Vec::new();
    for element in track.children().filter(Node::is_element) {
        let Some([frame]) = context.report.check_shape(xml.numbers(element, ["frame"])) else { continue };
        // A skeleton has the flag on each of its points.
        let mut points = children(element, "points").peekable();
        let is_outside =
            xml::flag(element, "outside") || points.peek().is_some() && points.all(|point| xml::flag(point, "outside"));
        let shape = labelled(xml, track, element, context);
        let shape = if is_outside { Some(shape.ok().flatten()) } else { context.report.check_shape(shape) };
        keys.push(Key { frame: frame as u64, is_outside, is_damaged: shape.is_none(), shape: shape.flatten() });
    }
    keys.sort_by_key(|key| key.frame);
    keys
}

fn listed_frames<'n>(tracks: &[Vec<Key<'n>>]) -> BTreeMap<u64, Frame<'n>> {
    let mut frames: BTreeMap<u64, Frame> = BTreeMap::new();
    for key in tracks.iter().flatten().filter(|key| !key.is_outside && (key.shape.is_some() || key.is_damaged)) {
        let line = key.shape.as_ref().map_or(1, |shape| shape.place.line);
        let frame = frames.entry(key.frame).or_insert_with(|| Frame { line, ..Frame::default() });
        frame.shapes.extend(key.shape.clone());
        frame.is_damaged |= key.is_damaged;
    }
    frames
}

/// Gives each track a shape in the frames between its keyframes: in those that are listed, and in `exported`, which
/// have an image. `None` if that would make more than `budget` shapes.
fn interpolate<'n>(
    tracks: &[Vec<Key<'n>>],
    frames: &mut BTreeMap<u64, Frame<'n>>,
    mut exported: Vec<u64>,
    budget: &mut usize,
) -> Option<()> {
    exported.extend(frames.keys());
    exported.sort_unstable();
    exported.dedup();
    let between = |from: u64, to: u64| {
        let start = exported.partition_point(|&frame| frame <= from);
        &exported[start..exported.partition_point(|&frame| frame < to).max(start)]
    };
    let pairs = || tracks.iter().flat_map(|keys| keys.array_windows());
    // Without a gap, the file lists every frame of each track, and a track ends with its last shape.
    if pairs().all(|[key, next]| key.is_outside || between(key.frame, next.frame).is_empty()) {
        return Some(());
    }
    let end = frames.last_key_value().map_or(0, |(last, _)| last + 1);
    for keys in tracks {
        for (index, key) in keys.iter().enumerate().filter(|(_, key)| !key.is_outside) {
            let (Some(shape), next) = (&key.shape, keys.get(index + 1)) else { continue };
            let numbers = between(key.frame, next.map_or(end, |next| next.frame));
            *budget = budget.checked_sub(numbers.len())?;
            for &number in numbers {
                let drawing = match next.and_then(|next| Some((next.frame, next.shape.as_ref()?))) {
                    Some((last, target)) => {
                        shape.drawing.towards(&target.drawing, (number - key.frame) as f64 / (last - key.frame) as f64)
                    }
                    // After its last keyframe, a shape stays where it is.
                    None => Some(shape.drawing.clone()),
                };
                let frame =
                    frames.entry(number).or_insert_with(|| Frame { line: shape.place.line, ..Frame::default() });
                frame.is_incomplete |= drawing.is_none();
                frame.shapes.extend(drawing.map(|drawing| Labelled { drawing, ..*shape }));
            }
        }
    }
    Some(())
}
