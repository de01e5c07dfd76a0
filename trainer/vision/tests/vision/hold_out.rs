use crate::fingerprint::scene;
use plumbline_vision::fingerprint::Fingerprint;
use plumbline_vision::hold_out::{Candidate, Side, are_tiles, choose, related_to};
use std::collections::BTreeSet;
use std::path::Path;

/// Unrelated to the picture of any other seed.
fn picture(seed: usize) -> Fingerprint {
    let (image, item) = scene(seed as u64, 32, [seed * 7 % 24, seed * 13 % 23].map(|at| at as u32), 8);
    Fingerprint::of(&image, &item)
}

fn candidates<'a>(names: &'a [String], content: impl Fn(usize) -> Fingerprint) -> Vec<Candidate<'a>> {
    let candidate = |(index, name): (usize, &'a String)| Candidate {
        path: Path::new(name),
        fingerprint: content(index),
        has_objects: true,
    };
    names.iter().enumerate().map(candidate).collect()
}

fn names(count: usize, name: impl Fn(usize) -> String) -> Vec<String> {
    (0..count).map(name).collect()
}

fn on(side: Side, sides: &[Side]) -> Vec<usize> {
    (0..sides.len()).filter(|&index| sides[index] == side).collect()
}

#[test]
fn about_a_tenth_is_held_out_and_stays_so_as_the_set_grows_and_moves() {
    let styles: [fn(usize) -> String; 3] = [
        |n| format!("{n}.png"),
        |n| format!("IMG_{:04}.JPG", 3 * n),
        |n| format!("{:x}z.png", n * 2_654_435_761 % 65_521),
    ];
    for style in styles {
        let all = names(400, style);
        let sides = choose(&candidates(&all, picture));
        assert!((25..=55).contains(&on(Side::Validation, &sides).len()), "{}", all[1]);
        for count in [60, 63, 200] {
            let moved = names(count, |index| format!("train/images/{}", all[index]));
            assert_eq!(choose(&candidates(&moved, picture)), sides[..count]);
        }
    }
    for count in 2..12 {
        let held_out = on(Side::Validation, &choose(&candidates(&names(count, styles[0]), picture))).len();
        assert!((1..=2).contains(&held_out) && held_out < count);
    }
}

#[test]
fn tiles_and_augmented_copies_of_a_picture_are_on_one_side() {
    type Style = fn(usize, usize) -> String;
    let styles: [(Style, bool); 11] = [
        (|n, part| format!("scene{n}__{}_0.png", 64 * part), true),
        (|n, part| format!("P{n:04}__1__0___{}.png", 824 * part), true),
        (|n, part| format!("s{n}_{}_0_{}_512.png", 400 * part, 400 * part + 512), true),
        (|n, part| format!("s{n}_{}_{}.png", part / 2, part % 2), true),
        (|n, part| format!("s{n}_tile_{part}.png"), true),
        (|n, part| format!("s{n}_x{part}_y0.png"), true),
        (|n, part| format!("s{n}__{part}_0_png.rf.{part}f{n}.jpg"), true),
        (|n, part| format!("s{n}_jpg.rf.{part}e{n}.jpg"), false),
        (|n, part| format!("s{n}{}.png", ["", "_aug_1", "_aug2", "-Augmented"][part]), false),
        (|n, part| format!("s{n}{}.png", ["", "_flip_h", "_rot90", "_blur_noise"][part]), false),
        (|n, part| format!("{}s{n}.png", ["", "aug_1_", "aug_2_", "aug_"][part]), false),
    ];
    for (style, tiles) in styles {
        let all = names(120, |index| style(index / 4, index % 4));
        let sides = choose(&candidates(&all, picture));
        assert!(sides.chunks(4).all(|parts| parts == [parts[0]; 4]), "{}", all[1]);
        assert!((8..=20).contains(&on(Side::Validation, &sides).len()), "{}", all[1]);
        assert_eq!(are_tiles(&Vec::from_iter(all.iter().map(Path::new))), tiles, "{}", all[1]);
        assert_eq!(choose(&candidates(&all[..4], picture)), [Side::Train; 4], "{}", all[1]);
    }
}

#[test]
fn copies_under_other_names_are_on_one_side() {
    let sides = choose(&candidates(&names(200, |n| format!("{n}.png")), |index| picture(index % 100)));
    assert!(sides[..100] == sides[100..] && sides.contains(&Side::Validation));
}

#[test]
fn clips_are_held_out_whole_by_their_names_or_by_their_look() {
    let moving = |index: usize| {
        let (image, item) = scene(index as u64 / 20, 64, [index as u32 % 20, index as u32 / 20 * 9], 20);
        Fingerprint::of(&image, &item)
    };
    let all = [
        choose(&candidates(&names(100, |n| format!("clip{}_frame_{:06}.png", n / 20, n % 20)), picture)),
        choose(&candidates(&names(100, |n| format!("videos/{}/{}.png", n / 20, n % 20 * 30)), picture)),
        choose(&candidates(&names(100, |n| format!("{n}.png")), moving)),
    ];
    for sides in all {
        assert!(sides.chunks(20).all(|clip| clip == [clip[0]; 20]) && sides.contains(&Side::Validation), "{sides:?}");
    }
}

#[test]
fn one_video_is_held_out_in_stretches_away_from_trained_frames() {
    for (count, least_distance) in [(60, 7), (3000, 21)] {
        let all = names(count, |n| format!("frame_{n}.png"));
        let images = candidates(&all, picture);
        let sides = choose(&images);
        let (held_out, trained) = (on(Side::Validation, &sides), BTreeSet::from_iter(on(Side::Train, &sides)));
        assert!((count / 20..count / 6).contains(&held_out.len()), "{}", held_out.len());
        let near =
            |&frame: &usize| trained.range((frame + 1).saturating_sub(least_distance)..frame + least_distance).count();
        assert_eq!(held_out.iter().map(near).sum::<usize>(), 0);
        let was_trained = Vec::from_iter(sides.iter().map(|&side| side == Side::Train));
        assert_eq!(
            related_to(&images, &was_trained),
            Vec::from_iter(sides.iter().map(|&side| side != Side::Validation))
        );
    }
}

#[test]
fn a_new_tile_of_a_trained_picture_is_related_to_it() {
    let all = ["a__0_0.png", "a__64_0.png", "b__0_0.png", "c.png"].map(String::from);
    assert_eq!(related_to(&candidates(&all, picture), &[true, false, false, false]), [true, true, false, false]);
}
