use crate::support::{Folder, grey};
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use plumbline_findings::Severity::Warning;
use plumbline_vision::image::{Depth, Image, is_cut_short, list};
use std::fs;

fn png(samples: &[u8], width: u32, height: u32, colour: ExtendedColorType, orientation: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = PngEncoder::new(&mut bytes);
    encoder.set_exif_metadata(exif(orientation)).unwrap();
    encoder.write_image(samples, width, height, colour).unwrap();
    bytes
}

/// A little-endian TIFF directory with the one tag 0x112.
fn exif(orientation: u8) -> Vec<u8> {
    [b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0".as_slice(), &[orientation, 0, 0, 0, 0, 0, 0, 0]].concat()
}

/// An uncompressed TIFF of one pixel, whose samples follow the header.
fn tiff(photometric: u32, samples: [u8; 4]) -> Vec<u8> {
    let tags = [(256u16, 1), (257, 1), (258, 8), (259, 1), (262, photometric), (273, 8), (277, 4), (278, 1), (279, 4)];
    let entries = tags.map(|(tag, value)| [&tag.to_le_bytes()[..], &[3, 0, 1, 0, 0, 0], &value.to_le_bytes()].concat());
    [b"II*\0\x0c\0\0\0".as_slice(), &samples, &[9, 0], &entries.concat(), &[0; 4]].concat()
}

#[test]
fn all_eight_orientations_are_applied() {
    let shown: [(u32, [u8; 6]); 8] = [
        (3, [1, 2, 3, 4, 5, 6]),
        (3, [3, 2, 1, 6, 5, 4]),
        (3, [6, 5, 4, 3, 2, 1]),
        (3, [4, 5, 6, 1, 2, 3]),
        (2, [1, 4, 2, 5, 3, 6]),
        (2, [4, 1, 5, 2, 6, 3]),
        (2, [6, 3, 5, 2, 4, 1]),
        (2, [3, 6, 2, 5, 1, 4]),
    ];
    let folder = Folder::with(&[("a.txt", "0 0.5 0.5 1 1")]);
    for (orientation, (width, pixels)) in (1..).zip(shown) {
        let path = folder.put("a.png", png(&[1, 2, 3, 4, 5, 6], 3, 2, ExtendedColorType::L8, orientation));
        let wanted = Image { width, height: 6 / width, rgb: pixels.map(|value| [value; 3]).concat() };
        assert_eq!(Image::read(&path).unwrap(), wanted);
        assert_eq!(folder.dataset().splits[0].items[0].width, width);

        let mut bytes = std::io::Cursor::new(Vec::new());
        let mut encoder = ::tiff::encoder::TiffEncoder::new(&mut bytes).unwrap();
        let mut deep = encoder.new_image::<::tiff::encoder::colortype::Gray16>(3, 2).unwrap();
        deep.encoder().write_tag(::tiff::tags::Tag::Orientation, u16::from(orientation)).unwrap();
        deep.write_data(&[1, 2, 3, 4, 5, 6]).unwrap();
        let path = folder.put("deep", bytes.into_inner());
        assert_eq!(Image::read_with(&path, Depth::Range([0.0, 255.0])).unwrap(), wanted);
    }
}

#[test]
fn a_portrait_jpeg_stands_upright_whatever_its_name() {
    let folder = Folder::with(&[("a.jpg", "")]);
    let (plain, tag) = (fs::read(folder.join("a.jpg")).unwrap(), exif(6));
    let tagged = [&plain[..2], &[0xff, 0xe1, 0, tag.len() as u8 + 8], b"Exif\0\0", &tag, &plain[2..]].concat();
    assert_eq!(Image::read(&folder.put("사진.png", tagged)).unwrap(), grey(100, 200));
}

#[test]
fn every_colour_mode_becomes_rgb() {
    let deep = [0u16, 257 * 100, 65535].map(u16::to_ne_bytes).concat();
    let cases = [
        (png(&[10, 20, 30, 0], 1, 1, ExtendedColorType::Rgba8, 1), [10, 20, 30]),
        (png(&[10, 77], 1, 1, ExtendedColorType::La8, 1), [10, 10, 10]),
        (png(&deep, 1, 1, ExtendedColorType::Rgb16, 1), [0, 100, 255]),
        (tiff(5, [255, 0, 0, 0]), [0, 255, 255]),
    ];
    let folder = Folder::with(&[]);
    for (bytes, wanted) in cases {
        assert_eq!(Image::read(&folder.put("image", bytes)).unwrap().rgb, wanted);
    }
}

#[test]
fn a_png_comes_back_as_it_was_written() {
    let (folder, image) = (Folder::with(&[]), Image { width: 4, height: 3, rgb: (0..36).collect() });
    image.write(&folder.join("a.PNG")).unwrap();
    assert_eq!(Image::read(&folder.join("a.PNG")).unwrap(), image);
    assert_eq!(image.write(&folder.join("a.gif")).unwrap_err().code, "image-unwritable");
    assert_eq!(image.write(&folder.join("no/a.png")).unwrap_err().code, "path-unwritable");
    assert_eq!(Image { width: 5, ..image }.write(&folder.join("b.png")).unwrap_err().code, "image-unwritable");
}

#[test]
fn damaged_and_oversized_files_are_named() {
    let folder = Folder::with(&[("a.png", ""), ("a.jpg", "")]);
    let [whole, mut huge] = ["a.png", "a.jpg"].map(|name| fs::read(folder.join(name)).unwrap());
    let frame = huge.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    huge[frame + 5..frame + 9].fill(0xf0);
    let cases: [(&[u8], &str); 4] = [
        (b"", "image-unreadable"),
        (b"<html>", "image-unreadable"),
        (&whole[..whole.len() / 2], "image-unreadable"),
        (&huge, "image-size"),
    ];
    for (bytes, code) in cases {
        let path = folder.put("bad.png", bytes);
        let finding = Image::read(&path).unwrap_err();
        assert_eq!((&*finding.code, finding.file), (code, Some(path)));
    }
}

#[test]
fn a_jpeg_cut_short_is_named_and_used() {
    let folder = Folder::with(&[("a.jpg", ""), ("a.txt", "0 0.5 0.5 1 1")]);
    let plain = fs::read(folder.join("a.jpg")).unwrap();
    // A comment that holds an end marker, as a thumbnail does.
    let whole = [&plain[..2], &[0xff, 0xfe, 0, 4, 0xff, 0xd9], &plain[2..]].concat();
    folder.put("a.jpg", [&whole[..], b"trailer"].concat());
    assert!(folder.findings(Warning).is_empty());
    let path = folder.put("a.jpg", &whole[..whole.len() - 200]);
    assert_eq!(folder.findings(Warning), ["image-truncated a.jpg"]);
    assert_eq!(Image::read(&path).unwrap().rgb[..3], [90; 3]);
    assert!(is_cut_short(&path).unwrap() && !is_cut_short(&folder.put("b.jpg", &whole)).unwrap());
}

#[test]
fn sources_are_listed_once_in_order_without_hidden_files() {
    let names = ["b.JPG", "a/z.png", "._b.jpg", ".cache/c.png", "notes/x.txt", "raw"];
    let folder = Folder::with(&names.map(|name| (name, "x")));
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), folder.join("a/loop")).unwrap();
    let listed = list(&[folder.join("raw"), folder.join("b.JPG"), folder.path().to_owned()]).unwrap();
    assert_eq!(listed, ["a/z.png", "b.JPG", "raw"].map(|name| folder.join(name)));
    assert_eq!(list(&[folder.join("absent")]).unwrap_err().code, "path-missing");
    assert_eq!(list(&[folder.join("raw"), folder.join("notes")]).unwrap_err().code, "no-images");
}

#[test]
fn a_deep_image_is_scaled_from_the_bits_that_it_uses() {
    let folder = Folder::with(&[]);
    for bits in [8, 10, 12, 14, 16] {
        let white = (1u32 << bits) - 1;
        let samples = [0, white / 5, white * 4 / 5, 65535].map(|value| (value as u16).to_ne_bytes()).concat();
        let image =
            Image::read_with(&folder.put("a.png", png(&samples, 4, 1, ExtendedColorType::L16, 1)), Depth::OwnBits)
                .unwrap();
        assert_eq!(image.rgb, [0, 51, 204, 255].map(|value| [value; 3]).concat(), "{bits}");
    }
}

#[test]
fn a_tiff_of_many_bands_or_of_floats_is_read() {
    let folder = Folder::with(&[("a.txt", "0 0.5 0.5 1 1")]);
    assert_eq!(Image::read(&folder.put("a.tif", tiff(1, [9, 8, 7, 6]))).unwrap().rgb, [9, 8, 7]);
    assert_eq!(folder.findings(Warning), ["image-bands a.tif"]);
    for (samples, wanted) in [([0.2, 0.8, f32::NAN], [51, 204, 0]), ([-9999.0, 10.0, 50.0], [0, 51, 255])] {
        let mut encoder = ::tiff::encoder::TiffEncoder::new(fs::File::create(folder.join("a.tif")).unwrap()).unwrap();
        encoder.write_image::<::tiff::encoder::colortype::Gray32Float>(3, 1, &samples).unwrap();
        assert_eq!(
            Image::read_with(&folder.join("a.tif"), Depth::OwnBits).unwrap().rgb,
            wanted.map(|value| [value; 3]).concat()
        );
    }
}

#[test]
fn bands_stored_apart_in_tiles_are_put_together() {
    // Three bands of 20 × 18 pixels, each in four tiles of 16 × 16.
    let value = |band: u8, x: u8, y: u8| [x, y, 200][usize::from(band)];
    let tile =
        |tile: u8| (0..=255).map(move |at| value(tile / 4, tile % 2 * 16 + at % 16, tile / 2 % 2 * 16 + at / 16));
    let (offsets, lengths) = (8 + 12 * 256, 8 + 12 * 256 + 48);
    let shape = [(256u16, 20), (257, 18), (258, 8), (259, 1), (262, 1), (277, 3), (284, 2), (322, 16), (323, 16)];
    let tags =
        shape.map(|(tag, value)| (tag, 3, 1, value)).into_iter().chain([(324, 4, 12, offsets), (325, 4, 12, lengths)]);
    let mut bytes = [*b"II*\0", u32::to_le_bytes(lengths + 48)].concat();
    bytes.extend((0..12).flat_map(tile));
    bytes.extend((0..12).map(|tile| 8 + 256 * tile).chain([256; 12]).flat_map(u32::to_le_bytes));
    bytes.extend([11, 0]);
    for (tag, form, count, value) in tags {
        bytes.extend([&tag.to_le_bytes()[..], &[form, 0, count, 0, 0, 0], &value.to_le_bytes()].concat());
    }
    bytes.extend([0; 4]);
    let wanted = Vec::from_iter((0..18).flat_map(|y| (0..20).flat_map(move |x| [x, y, 200])));
    assert_eq!(Image::read(&Folder::with(&[]).put("a.tif", bytes)).unwrap().rgb, wanted);
}

#[test]
fn shrinking_keeps_every_thin_line_equally() {
    for (width, small) in [(4000u32, 256u32), (500, 256), (300, 256)] {
        let scale = f64::from(small) / f64::from(width);
        for line in 100..116 {
            let row = (0..width).flat_map(|x| [if x == line { 255 } else { 0 }; 3]).collect::<Vec<u8>>();
            let shrunk = Image { width, height: 20, rgb: row.repeat(20) }.shrunk(scale, [small, 1]);
            let left: f64 = shrunk.rgb.iter().step_by(3).map(|&level| f64::from(level)).sum();
            assert!((left - 255.0 * scale).abs() <= 1.0, "{left} of a line at {line} of {width}");
        }
    }
    let odd = Image { width: 3, height: 1, rgb: [[10; 3], [20; 3], [99; 3]].concat() };
    assert_eq!(odd.halved().rgb, [[15; 3], [99; 3]].concat());
}

#[test]
fn a_tiff_in_ycbcr_or_compressed_with_zstd_is_read() {
    // Pure red is (76, 85, 255) in YCbCr. The ZSTD frame holds one raw block of three bytes.
    let zstd = b"\x28\xb5\x2f\xfd\x20\x03\x19\0\0\xfe\0\0";
    for (photometric, compression, data) in [(6, 1, &[76, 85, 255][..]), (2, 50_000, zstd)] {
        let length = data.len() as u32;
        let tags = [
            (256u16, 1),
            (257, 1),
            (258, 8),
            (259, compression),
            (262, photometric),
            (273, 8),
            (277, 3),
            (278, 1),
            (279, length),
        ];
        let mut entries = Vec::from(
            tags.map(|(tag, value)| [&tag.to_le_bytes()[..], &[3, 0, 1, 0, 0, 0], &value.to_le_bytes()].concat()),
        );
        // No subsampling of the colours.
        entries.push(b"\x12\x02\x03\0\x02\0\0\0\x01\0\x01\0".to_vec());
        let bytes =
            [b"II*\0".as_slice(), &(8 + length).to_le_bytes(), data, &[10, 0], &entries.concat(), &[0; 4]].concat();
        assert_eq!(Image::read(&Folder::with(&[]).put("a.tif", bytes)).unwrap().rgb, [254, 0, 0]);
    }
}
