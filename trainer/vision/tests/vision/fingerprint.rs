use crate::support::{Folder, random, rect};
use image::codecs::jpeg::JpegEncoder;
use plumbline_vision::dataset::{Item, Object};
use plumbline_vision::fingerprint::{Fingerprint, copies, copies_in, scan};
use plumbline_vision::geometry::Shape;
use plumbline_vision::image::Image;
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A bright square of `object` pixels at `corner` on noise, and its label.
pub fn scene(seed: u64, side: u32, corner: [u32; 2], object: u32) -> (Image, Item) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let inside = |index: u32| {
        [index % side, index / side].iter().zip(corner).all(|(at, from)| (from..from + object).contains(at))
    };
    let rgb =
        (0..3 * side * side).map(|index| random.random_range(0..60).max(220 * u8::from(inside(index / 3)))).collect();
    let [x, y, object] = [corner[0], corner[1], object].map(f64::from);
    let label = Object::new(0, Shape::Upright(rect(x, y, x + object, y + object)));
    (Image { width: side, height: side, rgb }, Item::new("a.png".into(), side, side, vec![label]))
}

fn print((image, item): &(Image, Item)) -> Fingerprint {
    Fingerprint::of(image, item)
}

fn recompressed(image: &Image, quality: u8) -> Image {
    let mut bytes = Vec::new();
    let colour = image::ExtendedColorType::Rgb8;
    JpegEncoder::new_with_quality(&mut bytes, quality).encode(&image.rgb, image.width, image.height, colour).unwrap();
    Image::read(&Folder::with(&[]).put("a.jpg", bytes)).unwrap()
}

#[test]
fn a_copy_is_found_after_compression_and_resizing() {
    for (seed, side) in (0..).zip([64, 64, 64, 200, 320]) {
        let original = scene(seed, side, [10, 20], 25);
        let (image, item) = &original;
        for copy in
            [recompressed(image, 95), recompressed(image, 70), image.clone().scaled(0.75), image.clone().scaled(2.0)]
        {
            assert!(print(&original).is_copy_of(&Fingerprint::of(&copy, item)), "{side} to {}", copy.width);
        }
    }
}

#[test]
fn other_noise_a_moved_object_and_a_small_fault_elsewhere_are_no_copies() {
    let pairs = [
        (scene(0, 64, [10, 20], 25), scene(1, 64, [10, 20], 25)),
        (scene(0, 320, [10, 20], 99), scene(1, 320, [10, 20], 99)),
        (scene(0, 64, [10, 20], 20), scene(0, 64, [11, 20], 20)),
        (scene(0, 320, [10, 20], 3), scene(0, 320, [200, 90], 3)),
    ];
    for (index, (a, b)) in pairs.iter().enumerate() {
        assert!(!print(a).is_copy_of(&print(b)), "{index}");
    }
    // One drawing on two backgrounds of the same grey.
    let [green, blue] = [[32, 84, 50], [43, 74, 64]].map(|ground| {
        let (mut image, item) = scene(0, 64, [10, 20], 25);
        image.rgb.chunks_mut(3).filter(|pixel| pixel[0] < 220).for_each(|pixel| pixel.copy_from_slice(&ground));
        Fingerprint::of(&image, &item)
    });
    assert!(!green.is_copy_of(&blue));
    // The same pixels are a copy, whatever their labels.
    assert!(print(&pairs[3].0).is_copy_of(&Fingerprint::of(&pairs[3].0.0, &pairs[3].1.1)));
}

#[test]
fn a_scan_tells_files_apart_and_finds_the_part_of_a_cut_jpeg() {
    let (folder, (image, item)) = (Folder::with(&[]), scene(0, 128, [10, 20], 25));
    ["a.png", "b.jpg"].iter().for_each(|name| image.write(&folder.join(name)).unwrap());
    let [png, jpeg] = ["a.png", "b.jpg"].map(|name| std::fs::read(folder.join(name)).unwrap());
    folder.put("c.png", [&png[..], b"more"].concat());
    folder.put("d.jpg", &jpeg[..jpeg.len() / 2]);
    let item = |name| Item::new(folder.join(name), 128, 128, item.objects.clone());
    let scans = scan(&["a.png", "b.jpg", "c.png", "d.jpg", "none.png"].map(item));
    let [Ok(a), Ok(b), Ok(c), Ok(d), Err(_)] = &scans[..] else { panic!("{scans:?}") };
    assert_eq!(copies(&[a, d, b, c].map(|scan| scan.fingerprint)), [[0, 2, 3]]);
    assert_ne!(a.fingerprint.file_digest(), c.fingerprint.file_digest());
    assert!(b.cut_to.is_none() && (32.0..=80.0).contains(&d.cut_to.unwrap().y2), "{:?}", d.cut_to);
}

#[test]
fn stored_fingerprints_keep_their_meaning() {
    let rgb = (0..3 * 50 * 40u32).map(|index| (index * index / 7 % 251) as u8).collect();
    let fingerprint = Fingerprint::of(&Image { width: 50, height: 40, rgb }, &scene(0, 64, [10, 20], 25).1);
    // As checkpoints of format 2 hold it. If this changes, they no longer recognise their training images.
    let stored = [
        67, 132, 249, 43, 115, 109, 50, 3, 67, 132, 249, 43, 115, 109, 50, 3, 252, 72, 220, 227, 245, 191, 161, 85,
        101, 210, 254, 131, 158, 248, 13, 93, 51, 199, 171, 147, 154, 207, 236, 219, 219, 230, 125, 61, 223, 209, 29,
        11, 116, 130, 120, 139, 122, 126, 125, 121, 129, 119, 121, 125, 116, 122, 124, 127, 40, 80, 139, 179, 124, 124,
        124,
    ];
    assert_eq!(fingerprint.to_bytes(), stored);
    assert_eq!(Fingerprint::from_bytes(&stored), fingerprint);
}

#[test]
fn the_search_finds_near_copies_among_many_and_copes_with_thousands_of_one_image() {
    let mut random = random();
    // All have the same layout and labels, so only the texture tells them apart.
    let mut known = vec![[0; Fingerprint::BYTES]; 20_000];
    known[..15_000].iter_mut().for_each(|bytes| random.fill_bytes(&mut bytes[..48]));
    let mut changed = known[..200].to_vec();
    for (index, bytes) in changed.iter_mut().enumerate() {
        random.fill_bytes(&mut bytes[..if index < 100 { 16 } else { 48 }]);
        for _ in 0..25 {
            bytes[random.random_range(16..48)] ^= 1 << random.random_range(0..8);
        }
    }
    let [known, changed] = [known, changed].map(|all| Vec::from_iter(all.iter().map(Fingerprint::from_bytes)));
    assert_eq!(copies_in(&changed, &known), Vec::from_iter((0..200).map(|index| (index < 100).then_some(index))));
    let mut wanted = Vec::from_iter((0..100).map(|index| vec![index, 20_000 + index]));
    wanted.push((15_000..20_000).collect());
    assert!(copies(&[known, changed].concat()) == wanted);
}
