//! Drawing a training sample: which images go where, in what colours, and where their labels land.

use super::affine::Affine;
use super::canvas::{Canvas, Composer, Tile};
use super::colour::Recolouring;
use super::sampling::{Sampler, happens, within};
use super::{Bitmap, Label};
use crate::config::{DataSettings, RunConfig};
use crate::data::Labeller;
use plumbline_vision::dataset::Item;
use rand::RngExt;
use rand_distr::Beta;
use std::sync::Arc;

/// Everything about a sample except its pixels.
pub struct Plan {
    /// One, or two with mixup.
    pub layers: Vec<Layer>,
    /// With copy-paste: a layer that shows instead of the others, in these pixels.
    pub pasted: Option<(Layer, Bitmap)>,
    pub recolouring: Option<Recolouring>,
    pub labels: Vec<Label>,
}

/// Tiles that do not overlap, on grey.
pub struct Layer {
    pub tiles: Vec<Tile>,
    /// The layer's share of the blend.
    pub weight: f32,
}

/// The augmentation recipe.
#[derive(Clone)]
pub struct Augmenter {
    settings: DataSettings,
    task: Arc<dyn Labeller>,
    pub sampler: Sampler,
    /// The first epoch without mosaic.
    plain_from: usize,
}

impl Augmenter {
    pub fn new(config: &RunConfig, task: Arc<dyn Labeller>, items: &[Item]) -> Self {
        Self {
            settings: config.data.clone(),
            task,
            sampler: Sampler::new(items, config.data.balance),
            plain_from: config.trainer.epochs.saturating_sub(config.data.close_mosaic),
        }
    }

    pub fn plan(&self, items: &[Item], item: usize, epoch: usize, random: &mut impl RngExt) -> Plan {
        let mut canvases = vec![(self.canvas(items, item, epoch, random), 1.0)];
        if happens(random, self.settings.mixup) {
            let share = random.sample(Beta::new(32f32, 32.0).expect("the shape parameters are positive"));
            canvases[0].1 = share;
            canvases.push((self.canvas(items, self.sampler.any(random), epoch, random), 1.0 - share));
        }
        let recolouring = Recolouring {
            hue: within(random, self.settings.hue) as f32,
            saturation: 1.0 + within(random, self.settings.saturation) as f32,
            brightness: 1.0 + within(random, self.settings.brightness) as f32,
        };
        let (symmetry, mirrored) = self.symmetry(random);

        let mut plan = Plan { layers: Vec::new(), pasted: None, recolouring: Some(recolouring), labels: Vec::new() };
        for (canvas, weight) in canvases {
            let Canvas { tiles, labels } = canvas.moved(&symmetry);
            plan.layers.push(Layer { tiles, weight });
            plan.labels.extend(labels);
        }
        if happens(random, self.settings.copy_paste) {
            let Canvas { tiles, labels } = self.canvas(items, self.sampler.any(random), epoch, random).moved(&symmetry);
            let stencil = Bitmap::of(labels.iter().flat_map(|label| &label.outline), self.settings.size);
            plan.pasted = (!labels.is_empty()).then_some((Layer { tiles, weight: 1.0 }, stencil));
            plan.labels.extend(labels);
        }
        plan.labels.iter_mut().for_each(|label| self.task.finish(label, mirrored));
        plan
    }

    /// Flips and quarter turns of the sample, and whether they amount to a mirror image.
    fn symmetry(&self, random: &mut impl RngExt) -> (Affine, bool) {
        let flips = [self.settings.flip, self.settings.flip_vertical].map(|chance| happens(random, chance));
        let [x, y] = flips.map(|flipped| if flipped { -1.0 } else { 1.0 });
        let turns = if self.settings.quarter_turns { random.random_range(0..4) } else { 0 };
        let centre = |sign: f64| Affine::scale_then_shift(1.0, [sign * self.settings.size as f64 / 2.0; 2]);
        let flipped = centre(-1.0).then(&Affine::linear([[x, 0.0], [0.0, y]]));
        let turned = (0..turns).fold(flipped, |map, _| map.then(&Affine::linear([[0.0, -1.0], [1.0, 0.0]])));
        (turned.then(&centre(1.0)), flips[0] != flips[1])
    }

    fn canvas(&self, items: &[Item], item: usize, epoch: usize, random: &mut impl RngExt) -> Canvas {
        let Self { sampler, task, settings, .. } = self;
        let composer = Composer { items, sampler, task: &**task, settings };
        let is_mosaic = epoch < self.plain_from && random.random_bool(settings.mosaic);
        if is_mosaic { composer.mosaic(item, random) } else { composer.lone(item, random) }
    }
}
