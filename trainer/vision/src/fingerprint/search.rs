//! Finding copies without comparing every pair (Charikar's search by sorted permutations).
//!
//! Fingerprints are sorted by a sample of their texture bits, and each is compared with its few neighbours in that
//! order. Copies share most bits, so they are neighbours in at least one of many such orders. Each image takes a
//! fixed number of comparisons, and one order is in memory at a time.

use super::{Fingerprint, TEXTURE_BITS, random};
use crate::partition::Partition;

/// The first order is by the digest of the pixels, so exact copies are never missed.
const ORDERS: usize = 48;
const NEIGHBOURS: usize = 8;
const KEY_BITS: usize = 24;

/// Each set of two or more images that are copies of one another, as indices in rising order.
pub fn copies(images: &[Fingerprint]) -> Vec<Vec<usize>> {
    let mut sets = Partition::new(images.len());
    for order in 0..ORDERS {
        let sorted = sorted(images, order);
        for (place, &(_, index)) in sorted.iter().enumerate() {
            for &(_, other) in sorted[place + 1..].iter().take(NEIGHBOURS) {
                if images[index].is_copy_of(&images[other]) {
                    sets.join(index, other);
                }
            }
        }
    }
    sets.sets().into_iter().filter(|set| set.len() > 1).collect()
}

/// For each of `images`, the index of a copy of it among `known`, if there is one.
pub fn copies_in(images: &[Fingerprint], known: &[Fingerprint]) -> Vec<Option<usize>> {
    let mut found = vec![None; images.len()];
    for order in 0..ORDERS {
        let (known_in_order, mut place) = (sorted(known, order), 0);
        for (key, index) in sorted(images, order) {
            while known_in_order.get(place).is_some_and(|&(known_key, _)| known_key < key) {
                place += 1;
            }
            let near = known_in_order[place.saturating_sub(NEIGHBOURS)..].iter().take(2 * NEIGHBOURS);
            found[index] = found[index]
                .or_else(|| near.map(|&(_, other)| other).find(|&other| images[index].is_copy_of(&known[other])));
        }
    }
    found
}

/// Each image's key in one of the orders, with its index.
fn sorted(images: &[Fingerprint], order: usize) -> Vec<(u64, usize)> {
    let bits: [usize; KEY_BITS] = std::array::from_fn(|bit| random(order * KEY_BITS + bit) as usize % TEXTURE_BITS);
    let key = |image: &Fingerprint| match order {
        0 => u64::from_le_bytes(image.pixels),
        _ => bits.iter().fold(0, |key, bit| key << 1 | u64::from(image.texture[bit / 8] >> (bit % 8) & 1)),
    };
    let mut keys: Vec<_> = images.iter().map(key).zip(0..).collect();
    keys.sort_unstable();
    keys
}
