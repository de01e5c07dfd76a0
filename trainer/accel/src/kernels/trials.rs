//! Fixed work for every kernel, so that a device's results can be compared with those of the kernels' CPU build.

use super::{
    BranchLoss, Destination, FLOW_WEIGHTS, Grid, KeypointLoss, MaskLoss, Matrix, Norm, Paste, Piece, Recipe, Source,
    Tile, TiledOrthogonaliser, Update, UpdateBuffers, UpdateRule, branch_loss, keypoint_loss, mask_loss, render,
    semantic_loss,
};
use crate::Staging;
use tch::{Device, Kind, Tensor};

/// The work of some kernels, cut into blocks and threads as on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    /// Every kind of source, with copy-paste and a change of colour.
    Render,
    /// A small norm in this number format, forward and backward.
    Norm(Kind),
    /// The same on a map as large as a real step's, which takes hundreds of blocks.
    LargeNorm(Kind),
    /// Assignment and the box terms, for upright boxes and both forms of the angle.
    BoxLoss,
    /// The mask and semantic terms.
    MaskLoss,
    /// The keypoint terms and their flow.
    KeypointLoss,
    /// Two updates with Newton-Schulz, around one that must be skipped.
    Update,
}

impl Trial {
    /// Runs it and returns its results on the host. The inputs are the same on every device.
    pub fn run(self, device: Device) -> Vec<Tensor> {
        let mut inputs = Inputs { state: 1, device };
        let results = match self {
            Self::Render => render_trial(&mut inputs),
            Self::Norm(kind) => norm_trial(&mut inputs, kind, [2, 13, 17]),
            Self::LargeNorm(kind) => norm_trial(&mut inputs, kind, [2, 256, 256]),
            Self::BoxLoss => [0, 1, 3].into_iter().flat_map(|channels| box_trial(&mut inputs, channels)).collect(),
            Self::MaskLoss => mask_trial(&mut inputs),
            Self::KeypointLoss => keypoint_trial(&mut inputs),
            Self::Update => update_trial(&mut inputs),
        };
        results.iter().map(|result| result.to_device(Device::Cpu)).collect()
    }

    /// The largest [`difference`] that rounding explains. A GPU fuses multiplications with additions, and has its own
    /// exponential and square root.
    pub fn tolerance(self) -> f64 {
        match self {
            // Either the GPU or a loader thread may draw a sample, so the two must give the same bytes.
            Self::Render => 0.0,
            // bf16 keeps 8 bits.
            Self::Norm(Kind::BFloat16) | Self::LargeNorm(Kind::BFloat16) => 4e-3,
            Self::Norm(_) | Self::LargeNorm(_) | Self::BoxLoss | Self::MaskLoss => 1e-4,
            // The flow's activations have kinks, and Newton-Schulz magnifies rounding errors up to 500 times.
            Self::KeypointLoss | Self::Update => 2e-3,
        }
    }
}

/// Over pairs of results, the largest relative difference in the Euclidean norm. It is computed on the host.
///
/// It is NaN if a result is not a number, or if an expected one is all zeros, which would prove nothing.
pub fn difference(found: &[Tensor], expected: &[Tensor]) -> f64 {
    assert_eq!(found.len(), expected.len());
    let mut differences = Vec::new();
    for (found, expected) in found.iter().zip(expected) {
        let [found, expected] = [found, expected].map(|result| result.to_device(Device::Cpu).to_kind(Kind::Double));
        differences.push(((found - &expected).norm() / expected.norm()).double_value(&[]).abs());
    }
    differences.into_iter().max_by(f64::total_cmp).unwrap_or(f64::NAN)
}

/// Makes inputs on the host, and moves them to the device.
struct Inputs {
    state: u64,
    device: Device,
}

impl Inputs {
    /// Uniform in 0..1, from Knuth's linear congruential generator.
    fn next(&mut self) -> f32 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 40) as f32 / (1 << 24) as f32
    }

    fn uniform_on_host(&mut self, shape: &[i64], low: f32, high: f32) -> Tensor {
        let values: Vec<_> = (0..shape.iter().product::<i64>()).map(|_| low + (high - low) * self.next()).collect();
        Tensor::from_slice(&values).view(shape)
    }

    fn uniform(&mut self, shape: &[i64], low: f32, high: f32) -> Tensor {
        self.uniform_on_host(shape, low, high).to_device(self.device)
    }

    fn bytes(&mut self, shape: &[i64]) -> Tensor {
        self.uniform_on_host(shape, 0.0, 255.9).to_kind(Kind::Uint8).to_device(self.device)
    }

    fn given<T: tch::kind::Element>(&self, values: &[T], shape: &[i64]) -> Tensor {
        Tensor::from_slice(values).view(shape).to_device(self.device)
    }

    /// (images, objects, 11) for inputs of 64 px. Each image's last object is padding.
    fn labels(&mut self, images: i64, objects: i64) -> Tensor {
        let mut rows = Vec::new();
        for object in (0..objects).cycle().take((images * objects) as usize) {
            let [x, y, w, h, angle] = [(16.0, 32.0), (16.0, 32.0), (20.0, 20.0), (5.0, 15.0), (-0.7, 1.4)]
                .map(|(low, span)| low + span * self.next());
            let (present, class) = (f32::from(object + 1 < objects), (object % 3) as f32);
            rows.extend([present, class, x - w / 2.0, y - h / 2.0, x + w / 2.0, y + h / 2.0, x, y, w, h, angle]);
        }
        self.given(&rows, &[images, objects, 11])
    }
}

/// The anchors of an input of 64 px.
const ANCHORS: i64 = 84;

fn render_trial(inputs: &mut Inputs) -> Vec<Tensor> {
    const SIDE: i64 = 24;
    let (resident, passing) = (inputs.bytes(&[3 * 31 * 19]), inputs.bytes(&[3 * 9 * 40 + SIDE * SIDE / 8]));
    let tile = |source, size: [u32; 2], to_source, window, weight| Tile {
        source,
        size,
        to_source,
        visible: [1.0, 0.0, size[0].into(), size[1].into()],
        window,
        weight,
    };
    let whole = [0.0, 0.0, SIDE as f64, SIDE as f64];
    let turned = tile(Source::Resident(0), [31, 19], [[0.9, -0.4, 6.1], [0.4, 0.9, -3.7]], whole, 0.6);
    let mirrored = tile(Source::Passing(0), [9, 40], [[-0.5, 0.0, 11.3], [0.0, 1.7, 0.2]], [2.0, 3.0, 21.0, 24.0], 0.4);
    let paste = Some(Paste { first_tile: 1, stencil: 3 * 9 * 40 });
    let recipes = [
        Recipe { tiles: vec![turned.clone(), mirrored.clone()], paste: None, colour: [0.13, 1.4, 0.8] },
        Recipe { tiles: vec![mirrored, turned], paste, colour: [-0.4, 0.6, 1.3] },
    ];
    let out = Tensor::empty([2, SIDE, SIDE, 3], (Kind::Uint8, inputs.device));
    render(&recipes, [&resident, &passing], &out, &mut Staging::default(), Grid::Gpu)
        .unwrap_or_else(|error| panic!("{error}"));
    vec![out]
}

/// With a residual, written into a wider map, and with its gradient in three pieces.
fn norm_trial(inputs: &mut Inputs, kind: Kind, [batch, height, width]: [i64; 3]) -> Vec<Tensor> {
    const CHANNELS: i64 = 40;
    let [scale, shift, mean, variance] = [(); 4].map(|()| inputs.uniform(&[CHANNELS], 0.5, 1.5));
    let mut map = |channels, low, high| {
        let cells = inputs.uniform_on_host(&[batch, height, width, channels], low, high);
        cells.to_kind(kind).to_device(inputs.device).permute([0, 3, 1, 2])
    };
    let (x, wide, narrow) = (map(CHANNELS, 2.0, 4.0), map(CHANNELS + 8, -1.0, 1.0), map(16, -1.0, 1.0));
    let (out, copy, inferred) = (wide.empty_like().narrow(1, 8, CHANNELS), narrow.empty_like(), x.empty_like());

    let norm =
        Norm { scale: &scale, shift: &shift, epsilon: 1e-5, activation: super::Activation::Silu, grid: Grid::Gpu };
    let (running, residual) = ([&mean, &variance], wide.narrow(1, 0, CHANNELS));
    let moments = norm.train(&x, running, 0.1, Some(&residual), &Destination { map: &out, copy: Some(&copy) });
    Norm { activation: super::Activation::Relu, ..norm }.apply(
        &x,
        running,
        None,
        &Destination { map: &inferred, copy: None },
    );
    let pieces = [(wide.narrow(1, 8, CHANNELS), 0), (narrow.shallow_clone(), 24), (narrow, 0)];
    let grads = norm.backward(&x, moments.each_ref(), &pieces.map(|(map, from)| Piece { map, from }));
    [out, copy, inferred, mean, variance].into_iter().chain(moments).chain(grads).collect()
}

fn box_trial(inputs: &mut Inputs, angle_channels: i64) -> Vec<Tensor> {
    const IMAGES: i64 = 4;
    let angles = (angle_channels > 0).then(|| inputs.uniform(&[IMAGES, ANCHORS, angle_channels], -1.0, 1.0));
    let loss = BranchLoss {
        logits: &inputs.uniform(&[IMAGES, ANCHORS, 3], -3.0, 1.0),
        distances: &inputs.uniform(&[IMAGES, ANCHORS, 4], 0.3, 2.2),
        angles: angles.as_ref(),
        labels: &inputs.labels(IMAGES, 4),
        side: 64,
        top_k: 7,
        power: 6,
        thin_side: 8,
        most_kept: 5,
        turned_overlap: true,
        nearest_sides: true,
        gains: &inputs.uniform(&[if angles.is_some() { 4 } else { 3 }], 1.0, 2.0),
        class_weights: Some(&inputs.uniform(&[3], 1.0, 2.0)),
        scale: &inputs.uniform(&[], 0.5, 1.0),
        total: &|sum| sum,
    };
    let result = branch_loss(&loss, Grid::Gpu);
    [result.terms, result.anchor_of, result.slot_of].into_iter().chain(result.grads).collect()
}

/// From (2 images, objects, slots) of anchors to (2, anchors) of slots.
fn slots_of(anchor_of: &[i64]) -> Vec<i64> {
    let (mut slot_of, slots_in_image) = (vec![-1; 2 * ANCHORS as usize], anchor_of.len() / 2);
    for (slot, &anchor) in anchor_of.iter().enumerate().filter(|(_, anchor)| **anchor >= 0) {
        slot_of[slot / slots_in_image * ANCHORS as usize + anchor as usize] = (slot % slots_in_image) as i64;
    }
    slot_of
}

/// Two images with two objects each, and three slots for each object.
const ANCHOR_OF: [i64; 12] = [27, 70, -1, 36, 81, 5, -1, -1, -1, 44, 45, 69];

fn mask_trial(inputs: &mut Inputs) -> Vec<Tensor> {
    let one_to_one = [27, 81, -1, 45];
    let loss = MaskLoss {
        coefficients: [&inputs.uniform(&[2, ANCHORS, 32], -1.0, 1.0), &inputs.uniform(&[2, ANCHORS, 32], -1.0, 1.0)],
        anchor_of: [&inputs.given(&ANCHOR_OF, &[2, 2, 3]), &inputs.given(&one_to_one, &[2, 2, 1])],
        slot_of: [
            &inputs.given(&slots_of(&ANCHOR_OF), &[2, ANCHORS]),
            &inputs.given(&slots_of(&one_to_one), &[2, ANCHORS]),
        ],
        branch_weights: &inputs.uniform(&[2], 1.0, 2.0),
        prototypes: &inputs.uniform(&[2, 256, 32], -1.0, 1.0),
        labels: &inputs.labels(2, 2),
        masks: &inputs.bytes(&[2, 2, 32]),
    };
    let (logits, unions) = (inputs.uniform(&[2, 320, 3], -4.0, 2.0), inputs.bytes(&[2, 3, 40]));
    let semantic = semantic_loss(&logits, &unions, &inputs.uniform(&[], 1.0, 2.0), Grid::Gpu);
    mask_loss(&loss, Grid::Gpu).into_iter().chain(semantic).collect()
}

/// Each object has three points.
fn keypoint_trial(inputs: &mut Inputs) -> Vec<Tensor> {
    const ROWS: usize = 20;
    // Each object's middle point has no label.
    let (mut list, mut row_of) = (Vec::new(), [-1i64; 12]);
    for (object, point) in (0..4u8).flat_map(|object| [(object, 0u8), (object, 2)]) {
        row_of[usize::from(3 * object + point)] = list.len() as i64;
        let [x, y] = [(); 2].map(|()| f64::from(16.0 + 32.0 * inputs.next()));
        list.push([object.into(), point.into(), x, y, 0.3, 0.5]);
    }
    list.resize(ROWS, [0.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
    let loss = KeypointLoss {
        predictions: &inputs.uniform(&[2, ANCHORS, 3 * 5], -1.0, 1.0),
        flow: &inputs.uniform(&[FLOW_WEIGHTS], -0.3, 0.3),
        labels: &inputs.labels(2, 2),
        list: &inputs.given(list.as_flattened(), &[ROWS as i64, 6]),
        row_of: &inputs.given(&row_of, &[2, 2, 3]),
        anchor_of: &inputs.given(&ANCHOR_OF, &[2, 2, 3]),
        slot_of: &inputs.given(&slots_of(&ANCHOR_OF), &[2, ANCHORS]),
        gains: &inputs.uniform(&[3], 1.0, 2.0),
        total: &|sum| sum,
    };
    keypoint_loss(&loss, Grid::Gpu).into()
}

fn update_trial(inputs: &mut Inputs) -> Vec<Tensor> {
    // A wide and a tall matrix, each with an edge inside a tile. The other weights are not matrices.
    const SIDES: [[usize; 2]; 2] = [[72, 80], [24, 9]];
    const MATRIX_WEIGHTS: i64 = 72 * 80 + 24 * 9;
    const WEIGHTS: i64 = MATRIX_WEIGHTS + 100;
    let muon = TiledOrthogonaliser::new(SIDES.map(|sides| Matrix { sides, scale: 0.9 }), inputs.device);
    let rule = UpdateRule {
        clip_norm: 10.0,
        momentum: 0.9,
        sgd_weight: 0.5,
        weight_decay: 0.1,
        ema_decay: 0.9,
        ema_ramp: 2.0,
    };
    let group_of: Vec<_> = (0..WEIGHTS).map(|weight| u8::from(weight % 7 == 0)).collect();
    let update =
        Update::new(rule, &[vec![true, true], vec![false, true]], &[1.0, 0.5], &group_of, inputs.device, Grid::Gpu);

    let [weights, momentum, average] = [(); 3].map(|()| inputs.uniform(&[WEIGHTS], -0.1, 0.1));
    let [kept, averaged] = [(); 2].map(|()| inputs.uniform(&[50], 0.0, 1.0));
    let counts = [(); 3].map(|()| inputs.given(&[0i64], &[]));
    for (size, reached) in [(1.0, [true, true]), (f32::NAN, [true, true]), (0.01, [true, false])] {
        let buffers = UpdateBuffers {
            parameters: [&weights, &inputs.uniform(&[WEIGHTS], -size, size), &momentum, &average],
            statistics: [&inputs.uniform(&[50], 0.0, 1.0), &kept, &averaged],
            counts: counts.each_ref(),
            reached: &inputs.given(&reached, &[2]),
            learning_rate: &inputs.given(&[0.5f32], &[]),
        };
        // One round of Newton-Schulz is enough, and it is most of the work.
        let orthogonal = |matrices: Tensor| if size == 1.0 { muon.apply(&matrices) } else { matrices.zeros_like() };
        update.run(&buffers, |direction| orthogonal(direction.narrow(0, 0, MATRIX_WEIGHTS)));
    }
    let [updates, skipped, _] = counts;
    vec![weights, momentum, average, kept, averaged, updates, skipped]
}
