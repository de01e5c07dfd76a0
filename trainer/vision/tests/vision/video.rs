//! Videos that ffmpeg makes, against the frames that it saves as PNG and the times that ffprobe prints.

use plumbline_findings::Finding;
use plumbline_vision::Code;
use plumbline_vision::image::Image;
use plumbline_vision::video::{Frame, Frames, VideoWriter};
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const CLIP: &str = "-f lavfi -i testsrc=size=64x48:rate=10:duration=2 -pix_fmt yuv420p";

fn run(folder: &TempDir, program: &str, line: &str) -> String {
    let mut command = Command::new(program);
    let output = command.args(["-v", "error"]).args(line.split(' ')).current_dir(folder).output();
    let output = output.expect("the tests need ffmpeg");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn read(path: &Path) -> (Vec<Frame>, Vec<Finding>) {
    let (mut frames, mut errors) = (Vec::new(), Vec::new());
    for frame in Frames::open(path).unwrap() {
        match frame {
            Ok(frame) => frames.push(frame),
            Err(error) => errors.push(error),
        }
    }
    (frames, errors)
}

#[track_caller]
fn read_whole(path: &Path) -> Vec<Frame> {
    let (frames, errors) = read(path);
    assert_eq!(errors, []);
    frames
}

#[test]
fn frames_equal_those_saved_as_png_in_every_container() {
    let folder = TempDir::new().unwrap();
    for name in ["a.mp4", "a.mkv", "a.avi", "a.ts"] {
        run(&folder, "ffmpeg", &format!("{CLIP} {name}"));
        run(&folder, "ffmpeg", &format!("-i {name} -start_number 0 {name}-%d.png"));
        let frames = read_whole(&folder.path().join(name));
        assert_eq!(frames.len(), 20, "{name}");
        for (index, frame) in frames.iter().enumerate() {
            assert_eq!((frame.index, frame.time), (index, index as f64 / 10.0), "{name}");
            assert!(frame.image == Image::read(&folder.path().join(format!("{name}-{index}.png"))).unwrap(), "{name}");
        }
    }
}

#[test]
fn rotation_metadata_turns_the_frames() {
    let folder = TempDir::new().unwrap();
    run(&folder, "ffmpeg", "-f lavfi -i testsrc=size=64x48:rate=1:duration=1 -c:v png flat.mov");
    // A phone held upright writes this matrix into the track's header: a quarter turn clockwise.
    let mut bytes = fs::read(folder.path().join("flat.mov")).unwrap();
    let matrix = bytes.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    bytes[matrix..][..20].copy_from_slice([0, 0x10000, 0, -0x10000, 0].map(i32::to_be_bytes).as_flattened());
    fs::write(folder.path().join("upright.mov"), bytes).unwrap();

    let [flat, upright] = ["flat.mov", "upright.mov"].map(|name| read_whole(&folder.path().join(name)).remove(0).image);
    let turned = (0..64).flat_map(|x| (0..48).rev().map(move |y| 64 * y + x));
    let rgb = turned.flat_map(|pixel| flat.rgb.as_chunks::<3>().0[pixel]).collect();
    assert!(upright == Image { width: 48, height: 64, rgb });
}

#[test]
fn a_variable_frame_rate_keeps_its_times_in_writing_and_reading() {
    let folder = TempDir::new().unwrap();
    let (path, times) = (folder.path().join("uneven.mp4"), [0.0, 0.04, 0.045, 1.5, 1.6, 7200.125, 7200.25]);
    let colour = |index: usize| [30 * index as u8, 200, 90];
    let mut writer = VideoWriter::create(&path, [33, 21]).unwrap();
    for (index, time) in times.into_iter().enumerate() {
        let image = Image { width: 33, height: 21, rgb: colour(index).repeat(33 * 21) };
        writer.write(&Frame { index, time, image }).unwrap();
    }
    writer.finish().unwrap();

    let probed =
        run(&folder, "ffprobe", "-show_entries frame=best_effort_timestamp_time -of default=nk=1:nw=1 uneven.mp4");
    assert_eq!(Vec::from_iter(probed.lines().map(|line| line.parse::<f64>().unwrap())), times);
    let frames = read_whole(&path);
    assert_eq!(Vec::from_iter(frames.iter().map(|frame| frame.time)), times);
    for Frame { index, image, .. } in frames {
        assert_eq!([image.width, image.height], [34, 22]);
        let pixel = image.rgb.as_chunks::<3>().0[34 * 8 + 8];
        assert!(pixel.iter().zip(colour(index)).all(|(found, written)| found.abs_diff(written) < 8), "{pixel:?}");
    }
}

#[test]
fn frames_that_share_a_time_are_no_damage() {
    let folder = TempDir::new().unwrap();
    run(&folder, "ffmpeg", &format!("{CLIP} -bf 0 even.mkv"));
    run(&folder, "ffmpeg", "-i even.mkv -c copy -bsf:v setts=ts=floor(N/2)*200 pairs.mkv");
    let times = Vec::from_iter(read_whole(&folder.path().join("pairs.mkv")).iter().map(|frame| frame.time));
    assert_eq!((times.len(), &times[..4]), (20, &[0.0, 0.0, 0.2, 0.2][..]));
}

#[test]
fn a_file_that_is_cut_short_gives_its_frames_and_then_an_error() {
    let folder = TempDir::new().unwrap();
    for (name, flags) in [("a.mp4", "-movflags faststart "), ("a.mkv", ""), ("a.avi", "")] {
        run(&folder, "ffmpeg", &format!("{CLIP} -c:v mpeg4 -g 1 {flags}{name}"));
        let path = folder.path().join(name);
        let (whole, bytes) = (read_whole(&path), fs::read(&path).unwrap());
        fs::write(&path, &bytes[..bytes.len() * 2 / 3]).unwrap();
        let (frames, errors) = read(&path);
        assert!((8..16).contains(&frames.len()) && frames[..8] == whole[..8], "{name}: {}", frames.len());
        assert!(matches!(&errors[..], [only] if only.message.contains("damaged")), "{name}: {errors:?}");
    }
}

#[test]
fn a_file_without_pictures_of_its_own_is_refused() {
    let folder = TempDir::new().unwrap();
    run(&folder, "ffmpeg", &format!("{CLIP} other.mp4"));
    run(&folder, "ffmpeg", "-f lavfi -i sine=duration=0.1 sound.mp4");
    for (name, text) in
        [("empty.mp4", ""), ("text.mp4", "no video"), ("list.mp4", "ffconcat version 1.0\nfile other.mp4\n")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    for name in ["empty.mp4", "text.mp4", "list.mp4", "sound.mp4"] {
        let (frames, errors) = read(&folder.path().join(name));
        assert!(frames.is_empty() && matches!(&errors[..], [only] if Code::VideoUnreadable.is_of(only)), "{name}");
    }
}

#[test]
fn a_video_that_cannot_be_written_is_an_error() {
    let folder = TempDir::new().unwrap();
    let write = || {
        let mut writer = VideoWriter::create(&folder.path().join("absent/a.mp4"), [2, 2])?;
        writer.write(&Frame { index: 0, time: 0.0, image: Image { width: 2, height: 2, rgb: vec![0; 12] } })?;
        writer.finish()
    };
    assert!(write().unwrap_err().message.contains("No such file"));
}
