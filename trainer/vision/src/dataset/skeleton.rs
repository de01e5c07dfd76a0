//! The keypoints that a data set's objects have.

use super::report::quoted;
use crate::Code;
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// Whole-body sets have 133 points, and face meshes 478.
pub(super) const MAX_POINTS: usize = 1000;
const PLAIN_SIGMA: f64 = 0.072;
const NOSE_SIGMA: f64 = 0.026;
/// COCO's person has a nose, and then a left and a right point for each of these parts, with its sigma.
const PERSON: [(&str, f64); 8] = [
    ("eye", 0.025),
    ("ear", 0.035),
    ("shoulder", 0.079),
    ("elbow", 0.072),
    ("wrist", 0.062),
    ("hip", 0.107),
    ("knee", 0.087),
    ("ankle", 0.089),
];

/// What the keypoints are. Every list but `limbs` has an entry for each point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skeleton {
    /// The points' names.
    pub names: Vec<String>,
    /// The point that each becomes in a mirror; `None` if that is not known, so images must not be flipped.
    pub mirror: Option<Vec<usize>>,
    /// How far off each point may be, as a share of the object's size: σ in the keypoint similarity (OKS).
    pub sigmas: Vec<f64>,
    /// The pairs of points that pictures join.
    pub limbs: Vec<[usize; 2]>,
}

impl Skeleton {
    /// Numbered points, with no flip pairs and the default sigma.
    pub fn plain(count: usize) -> Self {
        let names = (0..count).map(|point| format!("point_{point}")).collect();
        Self { names, mirror: None, sigmas: vec![PLAIN_SIGMA; count], limbs: Vec::new() }
    }

    /// Named points, with the flip pairs and sigmas that follow from the names.
    pub(super) fn named(names: Vec<String>) -> Self {
        let words: Vec<Vec<String>> = names.iter().map(|name| words(name)).collect();
        let person = Self::person();
        let is_person = words.iter().cloned().eq(person.names.iter().map(|name| self::words(name)));
        let sigmas = if is_person { person.sigmas } else { vec![PLAIN_SIGMA; names.len()] };
        Self { mirror: mirror(&words), sigmas, names, limbs: Vec::new() }
    }

    /// COCO's 17 points.
    pub(super) fn person() -> Self {
        let mut person = Self { names: vec!["nose".into()], mirror: None, sigmas: vec![NOSE_SIGMA], limbs: Vec::new() };
        let mut mirror = vec![0];
        for (part, sigma) in PERSON {
            let left = mirror.len();
            person.names.extend(["left", "right"].map(|side| format!("{side}_{part}")));
            person.sigmas.extend([sigma; 2]);
            mirror.extend([left + 1, left]);
        }
        // The face, across the shoulders and hips, then down the arms, flanks and legs.
        person.limbs.extend([[0, 1], [0, 2], [5, 6], [11, 12]]);
        for [from, to] in [[1, 3], [5, 7], [7, 9], [5, 11], [11, 13], [13, 15]] {
            person.limbs.extend([[from, to], [from + 1, to + 1]]);
        }
        Self { mirror: Some(mirror), ..person }
    }

    pub(super) fn validate(&self) -> Result<(), Finding> {
        let count = self.names.len();
        let mirror = self.mirror.as_deref();
        let unpaired = |mirror: &[usize]| (0..count).find(|&point| mirror.get(mirror[point]) != Some(&point));
        let (message, help) = if !(1..=MAX_POINTS).contains(&count) {
            (format!("there are {count} keypoints, and 1 to {MAX_POINTS} can be read"), "check the list of points")
        } else if let Some(mirror) = mirror.filter(|mirror| mirror.len() != count) {
            (format!("{} mirror points are given for {count} keypoints", mirror.len()), "give one for each")
        } else if let Some(point) = mirror.and_then(unpaired) {
            let message = format!("point {point}, {}, is not the mirror of its mirror", quoted(&self.names[point]));
            (message, "count from 0, and swap points in pairs, as in [0, 2, 1]")
        } else if self.sigmas.len() != count {
            (format!("{} sigmas are given for {count} keypoints", self.sigmas.len()), "give one for each")
        } else if let Some(sigma) = self.sigmas.iter().find(|&&sigma| !(sigma > 0.0 && sigma <= 1.0)) {
            (format!("a sigma of {sigma} is not above 0 and at most 1"), "give a share of the object's size, as 0.05")
        } else if self.limbs.as_flattened().iter().any(|&point| point >= count) {
            (format!("a limb ends at a point that is not among the {count}"), "correct or remove `skeleton`")
        } else {
            return Ok(());
        };
        Err(fault(message, help))
    }
}

pub(super) fn fault(message: impl Into<String>, help: &str) -> Finding {
    Finding::error(Code::Skeleton, message, help)
}

/// `left_eye`, `Left Eye`, `leftEye` and `LEye` all give `left` and `eye`.
fn words(name: &str) -> Vec<String> {
    let characters: Vec<char> = name.chars().collect();
    let mut spaced = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let neighbours = [index.wrapping_sub(1), index + 1].map(|at| characters.get(at));
        let starts_word = character.is_uppercase() && neighbours.iter().flatten().any(|next| next.is_lowercase());
        let starts_number = character.is_numeric() && neighbours[0].is_some_and(|before| before.is_alphabetic());
        spaced.extend((starts_word || starts_number).then_some(' '));
        spaced.extend(character.to_lowercase());
    }
    let whole = |word| match word {
        "l" => "left",
        "r" => "right",
        _ => word,
    };
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(whole).map(Into::into).collect()
}

/// `None` unless some point has a side and every such point has exactly one point on the other side.
fn mirror(names: &[Vec<String>]) -> Option<Vec<usize>> {
    let points: HashMap<String, usize> = names.iter().map(|words| words.join(" ")).zip(0..).collect();
    let other_side = |words: &Vec<String>| {
        let swapped = words.iter().map(|word| match word.as_str() {
            "left" => "right",
            "right" => "left",
            word => word,
        });
        points.get(&Vec::from_iter(swapped).join(" ")).copied()
    };
    let mirror: Vec<usize> = names.iter().map(other_side).collect::<Option<_>>()?;
    (points.len() == names.len() && !mirror.iter().copied().eq(0..names.len())).then_some(mirror)
}
