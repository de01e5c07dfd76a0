//! Times fingerprinting generated images and searching them for copies.
//!
//! `find_copies COUNT`. One image in a hundred is a noisy copy of the one before it.

use plumbline_vision::dataset::Item;
use plumbline_vision::fingerprint::{Fingerprint, copies};
use plumbline_vision::hold_out::{self, Candidate};
use plumbline_vision::image::Image;
use rand::{Rng, RngExt, SeedableRng};
use std::path::PathBuf;
use std::time::Instant;

const SIDE: u32 = 64;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let count: usize = std::env::args().nth(1).ok_or("usage: find_copies COUNT")?.parse()?;
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let mut image = Image { width: SIDE, height: SIDE, rgb: vec![0; (3 * SIDE * SIDE) as usize] };
    let (item, mut fingerprints) = (Item::new(PathBuf::new(), SIDE, SIDE, Vec::new()), Vec::new());

    let start = Instant::now();
    for index in 0..count {
        if index % 100 == 99 {
            image.rgb.iter_mut().for_each(|level| *level = level.saturating_add_signed(random.random_range(-12..=12)));
        } else {
            random.fill_bytes(&mut image.rgb);
        }
        fingerprints.push(Fingerprint::of(&image, &item));
    }
    println!("fingerprints: {:.2?}", start.elapsed());

    let start = Instant::now();
    println!("{} of {} copies found: {:.2?}", copies(&fingerprints).len(), count / 100, start.elapsed());

    let paths = Vec::from_iter((0..count).map(|index| PathBuf::from(format!("{index}.jpg"))));
    let candidate =
        |index: usize| Candidate { path: &paths[index], fingerprint: fingerprints[index], has_objects: true };
    let start = Instant::now();
    let sides = hold_out::choose(&Vec::from_iter((0..count).map(candidate)));
    let held_out = sides.iter().filter(|&&side| side == hold_out::Side::Validation).count();
    println!("{held_out} held out: {:.2?}", start.elapsed());
    Ok(())
}
