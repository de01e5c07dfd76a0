//! Comparing each kernel with its plain reference, on the same inputs and the same device.

use crate::config::{Config, Kernel, KernelChoice, Precision, RunConfig, TaskName};
use crate::data::{self, Budget, DeviceCache, LabelSchema, Position, Sample, Sources};
use crate::runtime::self_check::Outcome;
use crate::runtime::{Hardware, Kernels, Shard, store};
use crate::tasks::task_of;
use crate::train::step::{DeviceRenderer, Inputs, Loaded, Step, StepParams, Work, counts_of};
use crate::{Result, files};
use plumbline_accel::kernels::{Destination, Grid, Norm, Piece, difference};
use plumbline_vision::dataset::{Item, Object};
use plumbline_vision::geometry::{Outline, Rect, Shape};
use plumbline_vision::image::Image;
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use tch::{Kind, Tensor};

const SIDE: usize = 128;

/// How far a kernel's results lie from its reference's.
#[derive(Debug, Serialize)]
pub struct Agreement {
    pub kernel: String,
    /// The largest relative difference of a result, in the Euclidean norm.
    pub difference: f64,
    pub tolerance: f64,
}

impl Agreement {
    fn new(kernel: impl Into<String>, found: &[Tensor], expected: &[Tensor], tolerance: f64) -> Self {
        Self { kernel: kernel.into(), difference: difference(found, expected), tolerance }
    }

    pub fn holds(&self) -> bool {
        self.difference <= self.tolerance
    }
}

/// Compares every kernel, in each precision that the device has.
pub fn compare(hardware: &Hardware, grid: Grid) -> Result<Vec<Agreement>> {
    let mut all = Vec::new();
    for kernel in KernelChoice::FUSED.iter() {
        all.extend(compare_one(hardware, grid, kernel)?);
    }
    Ok(all)
}

fn compare_one(hardware: &Hardware, grid: Grid, kernel: Kernel) -> Result<Vec<Agreement>> {
    match kernel {
        Kernel::Render => Ok(vec![render(hardware, grid)?]),
        Kernel::Norm => {
            let mut all = vec![norm(hardware, grid, Precision::Fp32)?];
            if hardware.gpu.as_ref().is_none_or(|gpu| gpu.capability.0 >= 8) {
                all.push(norm(hardware, grid, Precision::Bf16)?);
            }
            all.push(network(hardware, grid)?);
            Ok(all)
        }
        Kernel::Loss => TaskName::all().map(|task| loss(hardware, grid, task)).collect(),
        Kernel::Update => Ok(vec![update(hardware, grid)?]),
    }
}

/// The start-up check of one kernel on the CPU.
pub fn check(hardware: &Hardware, kernel: Kernel) -> Result<Outcome> {
    let agreements = compare_one(hardware, Grid::Cpu, kernel)?;
    Ok(match agreements.iter().find(|agreement| !agreement.holds()) {
        Some(Agreement { kernel, difference, .. }) => {
            Outcome::Wrong(format!("the results of `{kernel}` differ from its reference's by {difference:.1e}"))
        }
        None => Outcome::Passed,
    })
}

/// fp32 values within ± 1.
fn noise(seed: u64, shape: &[i64], hardware: &Hardware) -> Tensor {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let values: Vec<f32> = (0..shape.iter().product()).map(|_: i64| random.random_range(-1.0..1.0)).collect();
    Tensor::from_slice(&values).view(shape).to_device(hardware.device)
}

fn config(settings: &[(&str, &str)]) -> Result<RunConfig> {
    let mut config = Config::default();
    config.set("size", &SIDE.to_string())?;
    config.set("batch", "3")?;
    settings.iter().try_for_each(|(key, value)| config.set(key, value))?;
    Ok(config.resolve())
}

/// What `results` gives with `kernels` and with none, each on a fresh fp32 step.
fn with_and_without(
    hardware: &Hardware,
    task: TaskName,
    kernels: Kernels,
    results: impl Fn(&Work, &Loaded) -> Result<Vec<Tensor>>,
) -> Result<[Vec<Tensor>; 2]> {
    let config = config(&[
        ("model.capture", "off"),
        ("task", &task.to_string()),
        ("loss.oks_gain", "2"),
        ("loss.class_weights.1", "3"),
    ])?;
    let schema = LabelSchema::synthetic();
    let task = task_of(&config, &schema);
    let samples = [(0, 40), (1, 0), (2, 5)].map(|(seed, count)| Sample::synthetic(&*task, seed, SIDE, count, 64.0));
    let run = |kernels| {
        let hardware = Hardware { kernels, precision: Precision::Fp32, ..hardware.clone() };
        let mut step = Step::new(&config, Work::new(&config, &schema, &hardware, true), None, None, None)?;
        let batch = step.load(&samples, StepParams { steps_in_update: 2, ..StepParams::single(0.01, 0.6) })?;
        results(&step.work, &batch)
    };
    Ok([run(kernels)?, run(Kernels::default())?])
}

/// Sources on the device, uploaded, and too large to upload, under every augmentation.
fn render(hardware: &Hardware, grid: Grid) -> Result<Agreement> {
    let folder = files::scratch()?;
    let (mut random, mut items) = (ChaCha8Rng::seed_from_u64(0), Vec::new());
    for (width, height) in [(97, 60), (128, 128), (31, 170), (1, 1), (150, 111), (70, 75), (400, 300)] {
        let (path, mut rgb) = (folder.path().join(format!("{width}.png")), vec![0; (3 * width * height) as usize]);
        random.fill_bytes(&mut rgb);
        Image { width, height, rgb }.write(&path)?;
        let corners = [[0.0, 0.0], [width.into(), 0.0], [f64::from(width) / 3.0, height.into()]];
        let mut object = Object::new(0, Shape::Upright(Rect::around(&corners)));
        object.outline = Some(Outline::polygons(vec![corners.to_vec()]).into());
        items.push(Item::new(path, width, height, vec![object]));
    }
    let recipe = [
        ("epochs", "6"),
        ("data.mosaic", "0.6"),
        ("data.mixup", "0.4"),
        ("data.copy_paste", "0.5"),
        ("data.hue", "0.5"),
    ];
    let turned =
        config(&[&recipe[..], &[("data.rotate", "180"), ("data.shear", "10"), ("preset", "overhead")]].concat())?;
    let [spread, plain] = [items.clone(), items].map(|items| Sources::uncached(items, Default::default()));
    let resident = DeviceCache::new(&spread, &mut Budget(90_000), hardware.device);
    let spread = spread.cached(Some(&resident), &mut Budget(60_000))?;

    let task = task_of(&turned, &LabelSchema::synthetic());
    let mut inputs = Inputs::new(task.clone(), 42, SIDE, hardware.device, Some(DeviceRenderer::new(&resident, grid)));
    let (mut found, mut expected) = (Vec::new(), Vec::new());
    for config in [config(&recipe)?, turned] {
        for (sources, batches) in [(&spread, &mut found), (&plain, &mut expected)] {
            let samples: Result<Vec<_>> = std::thread::scope(|scope| {
                let start = Position { epoch: 0, sample: 0 };
                data::training_samples(scope, &config, task.clone(), sources, start, Shard::WHOLE).collect()
            });
            let samples = samples?;
            batches.push(inputs.load(&samples, counts_of(&samples))?.images.copy());
        }
    }
    Ok(Agreement::new("render", &found, &expected, 0.0))
}

/// One norm with SiLU and a residual, written into a wider map, and its gradient from three pieces.
fn norm(hardware: &Hardware, grid: Grid, precision: Precision) -> Result<Agreement> {
    const CHANNELS: i64 = 48;
    let map =
        |seed, channels| noise(seed, &[3, 37, 41, channels], hardware).to_kind(precision.kind()).permute([0, 3, 1, 2]);
    let vector = |seed| noise(seed, &[CHANNELS], hardware) + 2.0;
    let (x, residual, scale, shift) = (map(0, CHANNELS) + 3.0, map(1, CHANNELS), vector(2), vector(3) - 2.0);
    let pieces = [(map(4, 96).narrow(1, 8, CHANNELS), 0), (map(5, 24), 24), (map(6, 24), 0)];

    let kernel = Norm {
        scale: &scale,
        shift: &shift,
        epsilon: 1e-5,
        activation: plumbline_accel::kernels::Activation::Silu,
        grid,
    };
    let (running, out, copy) = ([7, 8].map(vector), map(9, 96).narrow(1, 16, CHANNELS), map(10, 24));
    let moments =
        kernel.train(&x, running.each_ref(), 0.1, Some(&residual), &Destination { map: &out, copy: Some(&copy) });
    let given = pieces.each_ref().map(|(map, from)| Piece { map: map.shallow_clone(), from: *from });
    let grads = kernel.backward(&x, moments.each_ref(), &given);
    let found: Vec<_> = [out, copy].into_iter().chain(running).chain(grads).collect();

    let exact = |tensor: &Tensor| tensor.to_kind(Kind::Double);
    let leaves = [&x, &scale, &shift].map(|leaf| exact(leaf).set_requires_grad(true));
    let ([x, scale, shift], running) = (&leaves, [7, 8].map(|seed| exact(&vector(seed))));
    let normalised =
        x.batch_norm(Some(scale), Some(shift), Some(&running[0]), Some(&running[1]), true, 0.1, 1e-5, false);
    let out = normalised.silu() + exact(&residual);
    let seed = exact(&pieces[0].0) + Tensor::cat(&[exact(&pieces[2].0), exact(&pieces[1].0)], 1);
    let grads = plumbline_accel::gradients(&[out.shallow_clone()], &[seed], &leaves)?.into_iter().flatten();
    let expected: Vec<_> =
        [out.detach(), out.detach().narrow(1, 24, 24)].into_iter().chain(running).chain(grads).collect();
    // bf16 keeps 8 bits.
    let tolerance = if precision == Precision::Bf16 { 4e-3 } else { 1e-5 };
    Ok(Agreement::new(format!("norm, {precision}"), &found, &expected, tolerance))
}

/// The norm kernels in place: the outputs, the running statistics and the whole gradient.
fn network(hardware: &Hardware, grid: Grid) -> Result<Agreement> {
    let kernels = Kernels { norm: Some(grid), ..Kernels::default() };
    let [found, expected] = with_and_without(hardware, TaskName::Segment, kernels, |work, batch| {
        let pass = work.engine.forward(&batch.images);
        let outputs: Vec<_> = pass.outputs.iter().map(Tensor::detach).collect();
        let output_grads: Vec<_> =
            outputs.iter().zip(0..).map(|(output, seed)| noise(seed, &output.size(), hardware)).collect();
        work.backward(pass, &output_grads)?;
        Ok(outputs.into_iter().chain([&work.state.statistics, &work.state.gradient].map(Tensor::copy)).collect())
    })?;
    // Rounding grows over some hundred layers, and may change which cell a pooling picks.
    Ok(Agreement::new("norm, whole network", &found, &expected, 1e-2))
}

fn loss(hardware: &Hardware, grid: Grid, task: TaskName) -> Result<Agreement> {
    let kernels = Kernels { loss: Some(grid), ..Kernels::default() };
    let [found, expected] = with_and_without(hardware, task, kernels, |work, batch| {
        let shapes = work.engine.forward(&batch.images).outputs.into_iter().map(|output| output.size());
        let outputs: Vec<_> = shapes
            .zip(0..)
            .map(|(shape, seed)| match shape[..] {
                // The flow's weights.
                [_] => noise(seed, &shape, hardware) / 8.0,
                [.., 4] => noise(seed, &shape, hardware) + 1.2,
                _ => noise(seed, &shape, hardware),
            })
            .collect();
        let output_grads = work.output_grads(&outputs, &batch.targets, None)?;
        Ok(output_grads.into_iter().chain(work.meter.sums.get(0).unbind(0)).collect())
    })?;
    Ok(Agreement::new(format!("loss, {task}"), &found, &expected, 1e-4))
}

/// A clipped update, a skipped one, and one that reaches a single output.
fn update(hardware: &Hardware, grid: Grid) -> Result<Agreement> {
    let kernels = Kernels { update: Some(grid), ..Kernels::default() };
    let [found, expected] = with_and_without(hardware, TaskName::Obb, kernels, |work, _| {
        let (state, start) = (&work.state, work.state.weights.copy());
        for (seed, size, outputs) in [(0, 1.0, 6), (1, f64::NAN, 6), (2, 1e-3, 1)] {
            // Padding has a weight of zero, and never a gradient.
            store(&state.gradient, &(noise(seed, &start.size(), hardware) * size * start.ne(0.0)));
            store(&state.statistics, &noise(seed, &state.statistics.size(), hardware));
            let _ = state.reached.narrow(0, 0, outputs).fill_(1);
            work.update();
        }
        let moves = [&state.weights, &state.average_weights].map(|weights| weights - &start);
        let others = [&state.momentum, &state.statistics, &state.average_statistics, &state.updates, &state.skipped];
        Ok(moves.into_iter().chain(others.map(Tensor::copy)).collect())
    })?;
    Ok(Agreement::new("update", &found, &expected, 1e-3))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::DeviceName;

    fn check(grid: Grid) {
        let all = compare(&Hardware::find(Some(DeviceName::Cpu), None).unwrap(), grid).unwrap();
        assert!(all.len() == 9 && all.iter().all(Agreement::holds), "{all:#?}");
    }

    #[test]
    fn the_kernels_agree_with_their_references() {
        check(Grid::Cpu);
    }

    #[test]
    fn they_agree_with_a_gpus_blocks_and_threads() {
        check(Grid::Gpu);
    }

    #[test]
    fn a_wrong_or_empty_result_does_not_agree() {
        let holds = |found: f32, expected: f32| {
            let [found, expected] = [found, expected].map(|value| [Tensor::from(1f32), Tensor::from(value)]);
            Agreement::new("", &found, &expected, 0.01).holds()
        };
        assert!(holds(1.005, 1.0) && !holds(1.02, 1.0) && !holds(f32::NAN, 1.0) && !holds(0.0, 0.0));
    }
}
