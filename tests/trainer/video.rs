//! `predict` on videos.

use crate::sandbox::{Ran, Sandbox};
use plumbline_trainer::Frames;
use serde_json::{Value, json};
use std::fs;
use std::process::Command;

const PREDICT: &str = "predict --weights run/last.safetensors --conf 0";

fn ffmpeg(sandbox: &Sandbox, line: &str) {
    let mut command = Command::new("ffmpeg");
    let output = command.args(["-v", "error"]).args(line.split(' ')).current_dir(sandbox.path("")).output();
    assert!(output.expect("the tests need ffmpeg").status.success(), "{line}");
}

fn entries(sandbox: &Sandbox, out: &str) -> Vec<Value> {
    sandbox.json(&format!("{out}/predictions.json"))["images"].as_array().unwrap().clone()
}

/// `clip.mkv` shows the ten training scenes, at 0, 1, 4, 9, … seconds.
#[test]
fn a_video_is_predicted_as_its_frames_are() {
    let sandbox = Sandbox::new();
    sandbox.fit("run", "--epochs 1");
    ffmpeg(&sandbox, "-r 1 -i scenes/train/images/train_%06d.png -vf setpts=N*N -c:v mpeg4 -g 1 clip.mkv");
    fs::create_dir(sandbox.path("frames")).unwrap();
    ffmpeg(&sandbox, "-i clip.mkv -vf setpts=N/TB -r 1 -start_number 0 frames/clip_%06d.png");

    for (out, flags) in [("whole", "--batch 4 --pictures"), ("tiled", "--tile 64")] {
        assert!(
            sandbox.succeed(&format!("{PREDICT} clip.mkv frames --out {out} {flags}")).stdout.contains("10 frames")
        );
        let entries = entries(&sandbox, out);
        let (images, frames) = entries.split_at(10);
        assert!(frames.len() == 10 && frames.iter().any(|frame| frame["detections"][0].is_object()));
        for (index, (image, frame)) in images.iter().zip(frames).enumerate() {
            assert_eq!([&frame["frame"], &frame["time"]], [&json!(index), &json!((index * index) as f64)]);
            assert!(frame["detections"] == image["detections"]);
        }
    }
    let drawn = Vec::from_iter(Frames::open(&sandbox.path("whole/pictures/clip.mp4")).unwrap().map(Result::unwrap));
    assert_eq!((drawn.len(), drawn[9].time), (10, 81.0));

    for source in ["clip.mkv", "frames"] {
        sandbox.succeed(&format!("{PREDICT} {source} --out yolo-{source} --format yolo"));
        sandbox.succeed(&format!("{PREDICT} {source} --out coco-{source} --format coco"));
    }
    assert_eq!(sandbox.files("yolo-clip.mkv"), sandbox.files("yolo-frames"));
    assert_eq!(sandbox.files("coco-clip.mkv"), sandbox.files("coco-frames"));
    sandbox.refuse(&format!("{PREDICT} clip.mkv frames --out both --format yolo"), "name-clash", &["clip.mkv"]);

    a_name_is_only_a_name(&sandbox);
    mistakes_lose_nothing(&sandbox);
}

fn a_name_is_only_a_name(sandbox: &Sandbox) {
    let names = ["-y.mkv", "concat:clip.mkv|clip.mkv", "pipe:0.mkv", "船%03d.MKV"];
    for name in names {
        fs::copy(sandbox.path("clip.mkv"), sandbox.path(name)).unwrap();
    }
    sandbox.succeed(&format!("{PREDICT} --pictures --out=-o:ut -- {}", names.join(" ")));
    assert_eq!((entries(sandbox, "-o:ut").len(), sandbox.files("-o:ut/pictures").len()), (40, 4));
}

fn mistakes_lose_nothing(sandbox: &Sandbox) {
    let bytes = fs::read(sandbox.path("clip.mkv")).unwrap();
    sandbox.write("videos/cut.mkv", &bytes[..bytes.len() / 2]);
    sandbox.refuse(&format!("{PREDICT} videos/cut.mkv --out whole --pictures"), "video-unreadable", &["cut.mkv"]);
    assert_eq!(entries(sandbox, "whole").len(), 20);
    let read = entries(sandbox, "whole/incomplete").len();
    assert!((3..7).contains(&read));
    assert_eq!(Frames::open(&sandbox.path("whole/incomplete/pictures/cut.mp4")).unwrap().count(), read);

    sandbox.refuse(&format!("{PREDICT} videos --out none"), "no-images", &["videos/cut.mkv"]);
    sandbox.refuse(&format!("{PREDICT} whole/pictures/clip.mp4 --out whole --pictures"), "out-in-data", &[]);
    sandbox.refuse(&format!("{PREDICT} clip.mkv --out none --dataset coco"), "setting-value", &["video"]);
    let ran = Ran::from(sandbox.command(&format!("{PREDICT} clip.mkv --out none")).env("PATH", "").output().unwrap());
    assert!(ran.status == Some(1) && ran.stderr.contains("error[no-ffmpeg]") && !sandbox.path("none").exists());
}
