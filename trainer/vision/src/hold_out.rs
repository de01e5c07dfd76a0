//! Choosing validation images from a data set that has no split for them.
//!
//! Related images stay together: copies, the tiles or augmented versions of one picture, and runs of video frames.
//! A group's side follows from its own name, so it stays the same when images are added or the data set is moved.

mod names;

use crate::fingerprint::{self, Fingerprint};
use crate::partition::Partition;
use names::Origin;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::Path;

/// The share of the groups that is held out.
const SHARE: f64 = 0.1;
/// A longer run of frames is cut into pieces of this many, or one long video could not be divided.
const PIECE_FRAMES: usize = 200;
/// Where a run is cut, up to this many frames of the held-out side are not used, since they resemble trained ones.
const GAP_FRAMES: usize = 20;

/// An image that may be held out.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// Relative to its data set's folder.
    pub path: &'a Path,
    /// Of its content.
    pub fingerprint: Fingerprint,
    /// Whether it has an object to score.
    pub has_objects: bool,
}

/// What an image is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// It is trained on.
    Train,
    /// It is scored.
    Validation,
    /// Neither: it is a frame between trained and scored ones.
    Gap,
}

/// One picture with its tiles and augmented copies.
struct Picture {
    origin: Origin,
    images: Vec<usize>,
}

/// Holds out about a tenth of the images. It holds out none if all were made from one picture.
pub fn choose(images: &[Candidate<'_>]) -> Vec<Side> {
    let runs = runs(images);
    let (mut draws, mut sides) = (vec![0.0; images.len()], vec![Side::Train; images.len()]);
    for run in &runs {
        for (index, piece) in run.chunks(PIECE_FRAMES).enumerate() {
            let draw = draw(&run[0].origin, index);
            piece.iter().flat_map(|picture| &picture.images).for_each(|&image| draws[image] = draw);
        }
    }
    // A group takes its highest draw. So a new copy may move an image into training, but never out of it.
    let with_draw = |group: Vec<usize>| (group.iter().map(|&image| draws[image]).fold(0.0, f64::max), group);
    let mut groups: Vec<_> = groups(images, &runs).into_iter().map(with_draw).collect();
    groups.sort_by(|a, b| a.0.total_cmp(&b.0));

    // If no group with objects draws low enough, the lowest one is taken. Training keeps half of the objects' images.
    let labelled = |group: &[usize]| group.iter().filter(|&&image| images[image].has_objects).count();
    let (room, mut taken) = (images.iter().filter(|image| image.has_objects).count() / 2, 0);
    for (draw, group) in &groups {
        let is_wanted = *draw < SHARE || (taken == 0 && labelled(group) > 0);
        if is_wanted && taken + labelled(group) <= room {
            taken += labelled(group);
            group.iter().for_each(|&image| sides[image] = Side::Validation);
        }
    }
    if taken == 0 {
        sides.fill(Side::Train);
        hold_out_last_frames(&runs, &mut sides);
    }
    runs.iter().for_each(|run| leave_gaps(run, &mut sides));
    sides
}

/// For each image, whether it is one of the `trained` ones or belongs with one by the rules of [`choose`].
pub fn related_to(images: &[Candidate<'_>], trained: &[bool]) -> Vec<bool> {
    let (mut related, sides) = (vec![false; images.len()], choose(images));
    for group in groups(images, &runs(images)) {
        let has_trained = group.iter().any(|&image| trained[image]);
        // The end of a lone run of frames is held out although its group is trained on.
        let end_is_held_out = group.iter().all(|&image| !trained[image] || sides[image] == Side::Train);
        for image in group {
            let is_held_out = sides[image] == Side::Validation && end_is_held_out;
            related[image] = (has_trained && !is_held_out) || (sides[image] == Side::Gap && trained.contains(&true));
        }
    }
    related
}

/// Whether most of the images are named as tiles of larger ones.
pub fn are_tiles(paths: &[&Path]) -> bool {
    2 * names::origins(paths).iter().filter(|(_, is_tile)| *is_tile).count() > paths.len()
}

/// The pictures in runs of frames. A picture that is no frame is a run of one.
fn runs(images: &[Candidate<'_>]) -> Vec<Vec<Picture>> {
    let mut pictures: BTreeMap<Origin, Vec<usize>> = BTreeMap::new();
    let paths = Vec::from_iter(images.iter().map(|image| image.path));
    for (index, (origin, _)) in names::origins(&paths).into_iter().enumerate() {
        pictures.entry(origin).or_default().push(index);
    }
    // Cameras number their photographs too, so a number alone does not make a frame.
    let follows = |before: &Picture, next: &Picture| {
        let [a, b] = [before, next].map(|picture| &images[picture.images[0]].fingerprint);
        before.origin.series == next.origin.series && (next.origin.is_frame() || a.resembles(b))
    };
    let mut runs: Vec<Vec<Picture>> = Vec::new();
    for (origin, images) in pictures {
        let picture = Picture { origin, images };
        match runs.last_mut() {
            Some(run) if follows(&run[run.len() - 1], &picture) => run.push(picture),
            _ => runs.push(vec![picture]),
        }
    }
    runs
}

/// The images that must be on one side.
fn groups(images: &[Candidate<'_>], runs: &[Vec<Picture>]) -> Vec<Vec<usize>> {
    let (mut groups, mut run_of) = (Partition::new(images.len()), vec![0; images.len()]);
    for (index, run) in runs.iter().enumerate() {
        for piece in run.chunks(PIECE_FRAMES) {
            for &image in piece.iter().flat_map(|picture| &picture.images) {
                groups.join(piece[0].images[0], image);
                run_of[image] = index;
            }
        }
    }
    for copies in fingerprint::copies(&Vec::from_iter(images.iter().map(|image| image.fingerprint))) {
        // Blank tiles are copies of each other, and would tie all scenes together. Still frames would do the same
        // to the pieces of a run.
        let copies = Vec::from_iter(copies.into_iter().filter(|&image| images[image].has_objects));
        for pair in copies.windows(2).filter(|pair| run_of[pair[0]] != run_of[pair[1]]) {
            groups.join(pair[0], pair[1]);
        }
    }
    groups.sets()
}

/// A number from 0 to 1 that depends only on the name. Within a series it advances by the golden ratio, which
/// spreads the low draws evenly: ten numbered images have close to one, where chance could give none or four.
fn draw(origin: &Origin, piece: usize) -> f64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let digest = Sha256::digest(&origin.series);
    let start = u64::from_le_bytes(std::array::from_fn(|index| digest[index]));
    let steps = origin.number.unwrap_or(0).wrapping_add(piece as u64);
    start.wrapping_add(steps.wrapping_mul(GOLDEN_RATIO)) as f64 / u64::MAX as f64
}

/// For a data set that is mostly one run: its last fifth, of which the first half will become the gap.
fn hold_out_last_frames(runs: &[Vec<Picture>], sides: &mut [Side]) {
    let Some(run) = runs.iter().max_by_key(|run| run.len()).filter(|run| run.len() > 1) else { return };
    for picture in &run[run.len() - run.len().div_ceil(5)..] {
        picture.images.iter().for_each(|&image| sides[image] = Side::Validation);
    }
}

fn leave_gaps(run: &[Picture], sides: &mut [Side]) {
    let held_out = Vec::from_iter(run.iter().map(|picture| sides[picture.images[0]] == Side::Validation));
    let mut start = 0;
    for stretch in held_out.chunk_by(|a, b| a == b) {
        let end = start + stretch.len();
        let cuts = [start > 0, end < run.len()].map(usize::from);
        let gap = GAP_FRAMES.min(stretch.len() / (2 * (cuts[0] + cuts[1])).max(1));
        if stretch[0] {
            let frames = run[start..start + gap * cuts[0]].iter().chain(&run[end - gap * cuts[1]..end]);
            frames.flat_map(|picture| &picture.images).for_each(|&image| sides[image] = Side::Gap);
        }
        start = end;
    }
}
