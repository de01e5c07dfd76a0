//! Whether replayed steps give the bytes of eager ones.

use crate::Result;
use crate::config::{Capture, Config, TaskName};
use crate::data::{LabelSchema, Sample};
use crate::runtime::Hardware;
use crate::runtime::self_check::Outcome;
use crate::train::step::{Step, StepParams, Work};
use plumbline_accel::Recorder;
use tch::{Device, Kind, Tensor};

const SIDE: usize = 64;
/// Images, and objects in each: an ordinary batch, an empty one, a short one, and the first shape again.
const BATCHES: [(usize, usize); 4] = [(2, 2), (2, 0), (1, 3), (2, 1)];

/// Trains each task for a few steps, eagerly and in the mode `capture`.
pub fn check(hardware: &Hardware, capture: Capture) -> Result<Outcome> {
    let mut outcome = Outcome::Passed;
    for task in TaskName::all() {
        let eager = train_briefly(hardware, task, Capture::Off)?;
        let replayed = train_briefly(hardware, task, capture)?;
        if let (Some(fault), Outcome::Passed) = (eager.fault_of(&replayed), &outcome) {
            outcome = Outcome::Wrong(format!("for {task}, {fault}"));
        }
    }
    Ok(outcome)
}

/// Whether a few eager steps all update the weights.
pub fn trains(hardware: &Hardware) -> Result<bool> {
    Ok(train_briefly(hardware, TaskName::Obb, Capture::Off)?.updates == BATCHES.len() as i64)
}

/// What a few steps have left, on the host.
struct Trained {
    updates: i64,
    buffers: Vec<Tensor>,
}

impl Trained {
    fn fault_of(&self, replayed: &Self) -> Option<&'static str> {
        // Two runs that did nothing would agree too.
        if self.updates != BATCHES.len() as i64 {
            return Some("even the eager steps did not update the weights");
        }
        (self.buffers != replayed.buffers).then_some("the replayed steps differ from the eager ones")
    }
}

fn train_briefly(hardware: &Hardware, task: TaskName, capture: Capture) -> Result<Trained> {
    let mut config = Config::default();
    (config.data.size.0, config.trainer.batch) = (Some(SIDE), 2);
    (config.model.task.0, config.model.capture.0) = (Some(task), Some(capture));
    let config = config.resolve();
    let work = Work::new(&config, &LabelSchema::synthetic(), hardware, true);
    let task = work.task().clone();
    let recorder = if hardware.gpu.is_some() { Recorder::cuda()? } else { Recorder::tape() };
    let mut step = Step::new(&config, work, None, Some(recorder), None)?;
    for (index, (images, objects)) in BATCHES.into_iter().enumerate() {
        let sample = |image| Sample::synthetic(&*task, (2 * index + image) as u64, SIDE, objects, 32.0);
        // The schedules change at every step, so a graph that had frozen one would show.
        let fall = 1.0 / (index + 2) as f64;
        step.run(&(0..images).map(sample).collect::<Vec<_>>(), StepParams::single(0.01 * fall, fall))?;
    }
    let bytes = |buffer: &Tensor| buffer.to_device(Device::Cpu).reshape([-1]).view_dtype(Kind::Uint8);
    Ok(Trained { updates: step.work.state.updates.int64_value(&[]), buffers: step.work.buffers().map(bytes).collect() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::DeviceName;

    #[test]
    fn tapes_pass_and_a_changed_or_idle_run_does_not() {
        let hardware = Hardware::find(Some(DeviceName::Cpu), None).unwrap();
        let [eager, replayed] =
            [Capture::Off, Capture::Step].map(|capture| train_briefly(&hardware, TaskName::Obb, capture).unwrap());
        assert_eq!(eager.fault_of(&replayed), None);
        let _ = replayed.buffers[0].get(0).bitwise_xor_(1);
        assert!(eager.fault_of(&replayed).unwrap().contains("differ"));
        let idle = Trained { updates: 0, ..eager };
        assert!(idle.fault_of(&idle).unwrap().contains("did not update"));
    }
}
