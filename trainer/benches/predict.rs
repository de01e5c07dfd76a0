//! Times `Model::predict` on one image in memory, against ONNX Runtime alone on the exported model.
//!
//!     cargo bench -p plumbline-trainer --bench predict -- CHECKPOINT IMAGE
//!
//! Both run on the CPU at 640 px and batch 1, with libtorch's number of threads, which `OMP_NUM_THREADS` sets.
//! `PYTHON` names a Python that has numpy and onnxruntime, and is `python3` by default.

use plumbline_trainer::{DetectOptions, DeviceName, ExportOptions, Model, tch};
use std::env;
use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Instant;

const SIZE: usize = 640;
/// The two take turns, so that a change in the machine's load affects both.
const TURNS: usize = 4;
const WARM_UP_CALLS: usize = 5;
const TIMED_CALLS: usize = 20;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1).filter(|argument| argument != "--bench"));
    let [checkpoint, image] = &arguments[..] else { return Err("give a checkpoint and an image".into()) };
    let (mut detect, mut export) = (DetectOptions::default(), ExportOptions::default());
    (detect.device, detect.size, export.size) = (Some(DeviceName::Cpu), Some(SIZE.into()), Some(SIZE.into()));
    let mut model = Model::load_with(checkpoint, detect)?;
    let (image, folder, threads) = (model.read_image(image)?, tempfile::tempdir()?, tch::get_num_threads());
    let onnx = folder.path().join("model.onnx");
    model.export(&onnx, &export)?;

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        for call in 0..WARM_UP_CALLS + TIMED_CALLS {
            let start = Instant::now();
            std::hint::black_box(model.predict(&image, 0.25)?);
            if call >= WARM_UP_CALLS {
                ours.push(start.elapsed().as_secs_f64());
            }
        }
        let mut python = Command::new(env::var_os("PYTHON").unwrap_or("python3".into()));
        python.args(["-c", include_str!("time_onnx.py")]).arg(&onnx).stderr(Stdio::inherit());
        let output =
            python.args([threads as usize, WARM_UP_CALLS, TIMED_CALLS].map(|count| count.to_string())).output()?;
        if !output.status.success() {
            return Err("ONNX Runtime could not be timed".into());
        }
        theirs.extend(serde_json::from_slice::<Vec<f64>>(&output.stdout)?);
    }
    println!("{}, an image of {} × {}, threads: {threads}", model.task(), image.width, image.height);
    let ratio = report("Model::predict", ours) / report("ONNX Runtime", theirs);
    println!("ratio of the medians: {ratio:.2}");
    Ok(())
}

/// Returns the median.
fn report(name: &str, mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    let median = seconds[seconds.len() / 2];
    println!("{name:<15} median {:.1} ms, fastest {:.1} ms", 1e3 * median, 1e3 * seconds[0]);
    median
}
