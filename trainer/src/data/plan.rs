//! Drawing a training sample: which images go where, in what colours, and where their labels land.

use super::affine::{Affine, Letterbox, frame};
use super::colour::Recolouring;
use super::sampling::Sampler;
use super::{Bitmap, Label};
use crate::config::{Config, DataSettings, MosaicView};
use crate::task::Rules;
use plumbline_vision::dataset::Item;
use plumbline_vision::geometry::Rect;
use rand::RngExt;
use rand_distr::Beta;

/// Everything that decides a sample, short of its pixels.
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
    /// The part of the sample that the tiles may cover.
    pub window: Rect,
    /// The layer's share of the blend.
    pub weight: f32,
}

/// One source image in a sample.
pub struct Tile {
    pub item: usize,
    pub to_sample: Affine,
    /// The part of the source that is shown.
    pub visible: Rect,
}

/// Tiles and labels on a plane, on their way to a sample.
struct Canvas {
    tiles: Vec<Tile>,
    labels: Vec<Label>,
    bounds: Rect,
}

impl Canvas {
    fn moved(mut self, map: &Affine) -> Self {
        self.tiles.iter_mut().for_each(|tile| tile.to_sample = tile.to_sample.then(map));
        self.labels.iter_mut().for_each(|label| *label = label.moved(map));
        Self { bounds: map.envelope(&self.bounds), ..self }
    }

    fn cut_to(self, bounds: Rect) -> Self {
        Self { labels: self.labels.into_iter().filter_map(|label| label.clipped(&bounds)).collect(), bounds, ..self }
    }
}

/// The augmentation recipe.
#[derive(Clone)]
pub struct Augmenter {
    settings: DataSettings,
    task: Rules,
    pub sampler: Sampler,
    zoom: f64,
    mixup: f64,
    copy_paste: f64,
    flip: f64,
    /// The first epoch without mosaic.
    plain_from: usize,
}

fn within(random: &mut impl RngExt, reach: f64) -> f64 {
    (2.0 * random.random::<f64>() - 1.0) * reach
}

/// A chance of zero takes nothing from the generator, so a step that is off changes no other.
fn happens(random: &mut impl RngExt, chance: f64) -> bool {
    chance > 0.0 && random.random_bool(chance)
}

impl Augmenter {
    pub fn new(config: &Config, task: &Rules, items: &[Item]) -> Self {
        Self {
            settings: config.data.clone(),
            task: task.clone(),
            sampler: Sampler::new(items, config.data.balance),
            zoom: config.zoom(),
            mixup: config.mixup(),
            copy_paste: config.copy_paste(),
            flip: config.flip(),
            plain_from: config.trainer.epochs.saturating_sub(config.close_mosaic()),
        }
    }

    pub fn plan(&self, items: &[Item], item: usize, epoch: usize, random: &mut impl RngExt) -> Plan {
        let mut canvases = vec![(self.canvas(items, item, epoch, random), 1.0)];
        if happens(random, self.mixup) {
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
            let Canvas { tiles, labels, bounds } = canvas.moved(&symmetry);
            plan.layers.push(Layer { tiles, window: bounds, weight });
            plan.labels.extend(labels);
        }
        if happens(random, self.copy_paste) {
            let Canvas { tiles, labels, bounds } =
                self.canvas(items, self.sampler.any(random), epoch, random).moved(&symmetry);
            let stencil = Bitmap::of(labels.iter().flat_map(|label| &label.outline), self.settings.size.0);
            plan.pasted = (!labels.is_empty()).then_some((Layer { tiles, window: bounds, weight: 1.0 }, stencil));
            plan.labels.extend(labels);
        }
        plan.labels.iter_mut().for_each(|label| self.task.finish(label, mirrored));
        plan
    }

    /// Flips and quarter turns of the sample, and whether they amount to a mirror image.
    fn symmetry(&self, random: &mut impl RngExt) -> (Affine, bool) {
        let flips = [self.flip, self.settings.flip_vertical].map(|chance| happens(random, chance));
        let [x, y] = flips.map(|flipped| if flipped { -1.0 } else { 1.0 });
        let turns = if self.settings.quarter_turns { random.random_range(0..4) } else { 0 };
        let centre = |sign: f64| Affine::scale_then_shift(1.0, [sign * self.side() / 2.0; 2]);
        let flipped = centre(-1.0).then(&Affine::linear([[x, 0.0], [0.0, y]]));
        let turned = (0..turns).fold(flipped, |map, _| map.then(&Affine::linear([[0.0, -1.0], [1.0, 0.0]])));
        (turned.then(&centre(1.0)), flips[0] != flips[1])
    }

    /// A mosaic or a lone image, warped, and letterboxed to the sample.
    fn canvas(&self, items: &[Item], item: usize, epoch: usize, random: &mut impl RngExt) -> Canvas {
        let is_mosaic = epoch < self.plain_from && random.random_bool(self.settings.mosaic);
        let canvas = if is_mosaic { self.mosaic(items, item, random) } else { self.lone(items, item) };
        let is_window = is_mosaic && self.settings.mosaic_view == MosaicView::Window;
        let view = if is_window { frame(self.side(), self.side()) } else { canvas.bounds };
        let warp = self.warp(&canvas.bounds, &view, random);
        let letterbox = Letterbox::new(view.width(), view.height(), self.settings.size.0);
        canvas.moved(&warp).cut_to(view).moved(&letterbox.map)
    }

    fn lone(&self, items: &[Item], item: usize) -> Canvas {
        let source = &items[item];
        let bounds = frame(source.width.into(), source.height.into());
        let tile = Tile { item, to_sample: Affine::scale_then_shift(1.0, [0.0; 2]), visible: bounds };
        Canvas {
            tiles: vec![tile],
            labels: source
                .objects
                .iter()
                .filter(|object| !object.crowd)
                .map(|object| self.task.label(object))
                .collect(),
            bounds,
        }
    }

    /// Four images that meet at a random point of a canvas twice the sample's side.
    fn mosaic(&self, items: &[Item], first: usize, random: &mut impl RngExt) -> Canvas {
        let side = self.side();
        let mut mosaic = Canvas { tiles: Vec::new(), labels: Vec::new(), bounds: frame(2.0 * side, 2.0 * side) };
        let [x, y] = [(); 2].map(|()| (side + within(random, side / 2.0)).floor());
        for (index, (leftwards, upwards)) in [(1.0, 1.0), (0.0, 1.0), (1.0, 0.0), (0.0, 0.0)].into_iter().enumerate() {
            let image = self.lone(items, if index == 0 { first } else { self.sampler.any(random) });
            let (width, height) = (image.bounds.width(), image.bounds.height());
            let scale = if self.settings.resize_sources { side / width.max(height) } else { 1.0 };
            let place = Affine::scale_then_shift(scale, [x - leftwards * scale * width, y - upwards * scale * height]);
            let Canvas { mut tiles, labels, .. } = image.moved(&place).cut_to(mosaic.bounds);
            tiles[0].visible = tiles[0].visible.clamped_to(&place.inverse().envelope(&mosaic.bounds));
            mosaic.tiles.extend(tiles);
            mosaic.labels.extend(labels);
        }
        mosaic
    }

    /// Shears, turns and scales `from` about its centre, and puts that near the centre of `to`.
    fn warp(&self, from: &Rect, to: &Rect, random: &mut impl RngExt) -> Affine {
        let (sin, cos) = within(random, self.settings.rotate).to_radians().sin_cos();
        let [shear_x, shear_y] = [(); 2].map(|()| within(random, self.settings.shear).to_radians().tan());
        let zoom = 1.0 + within(random, self.zoom);
        let centre = [to.width(), to.height()].map(|length| length * (0.5 + within(random, self.settings.translate)));
        Affine::scale_then_shift(1.0, [-from.width() / 2.0, -from.height() / 2.0])
            .then(&Affine::linear([[1.0, shear_x], [shear_y, 1.0]]))
            .then(&Affine::linear([[cos, -sin], [sin, cos]]))
            .then(&Affine::scale_then_shift(zoom, centre))
    }

    fn side(&self) -> f64 {
        self.settings.size.0 as f64
    }
}
