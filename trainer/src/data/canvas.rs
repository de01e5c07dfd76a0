//! Laying images out: alone or as a mosaic, warped, and cut to the sample.

use super::Label;
use super::affine::{Affine, Letterbox, frame};
use super::sampling::{Sampler, within};
use crate::config::{DataSettings, MosaicView};
use crate::data::Labeller;
use plumbline_vision::dataset::Item;
use plumbline_vision::geometry::Rect;
use rand::RngExt;
use rand::seq::IndexedRandom;

/// The share of the sample's side by which the point where the four cells meet may be off centre.
const OFF_CENTRE: f64 = 0.2;

/// One source image in a sample.
pub struct Tile {
    /// An index into the items, until [`Sources::choose_versions`](super::Sources::choose_versions) makes it a version's.
    pub item: usize,
    pub to_sample: Affine,
    /// The part of the source that is shown.
    pub visible: Rect,
    /// The part of the sample that it may cover.
    pub window: Rect,
}

/// A sample that is being composed: tiles that do not overlap, and their labels.
#[derive(Default)]
pub struct Canvas {
    pub tiles: Vec<Tile>,
    pub labels: Vec<Label>,
}

impl Canvas {
    pub fn moved(mut self, map: &Affine) -> Self {
        for tile in &mut self.tiles {
            (tile.to_sample, tile.window) = (tile.to_sample.then(map), map.envelope(&tile.window));
        }
        self.labels.iter_mut().for_each(|label| *label = label.moved(map));
        self
    }

    fn cut_to(mut self, window: &Rect) -> Self {
        self.tiles.iter_mut().for_each(|tile| tile.window = *window);
        Self { labels: self.labels.into_iter().filter_map(|label| label.clipped(window)).collect(), ..self }
    }

    fn add(&mut self, other: Self) {
        self.tiles.extend(other.tiles);
        self.labels.extend(other.labels);
    }
}

/// What canvases are made of, and how.
pub struct Composer<'a> {
    pub items: &'a [Item],
    pub sampler: &'a Sampler,
    pub task: &'a dyn Labeller,
    pub settings: &'a DataSettings,
}

impl Composer<'_> {
    pub fn lone(&self, item: usize, random: &mut impl RngExt) -> Canvas {
        let (image, bounds) = self.source(item);
        self.viewed(image, &bounds, &bounds, random)
    }

    /// `first` and three other images.
    pub fn mosaic(&self, first: usize, random: &mut impl RngExt) -> Canvas {
        let [sample, whole] = [1.0, 2.0].map(|sides| frame(sides * self.side(), sides * self.side()));
        let view = match self.settings.mosaic_view {
            // An object that fits in no cell is shown alone. Otherwise the network would never see it whole.
            MosaicView::Objects if self.outgrows_every_cell(first) => return self.lone(first, random),
            MosaicView::Objects => return self.around_objects(first, random),
            MosaicView::Window => sample,
            MosaicView::Whole => whole,
        };
        self.viewed(self.corner_to_corner(first, &whole, random), &whole, &view, random)
    }

    /// An image as it is, and its extent.
    fn source(&self, item: usize) -> (Canvas, Rect) {
        let Item { width, height, objects, .. } = &self.items[item];
        let bounds = frame((*width).into(), (*height).into());
        let tile = Tile { item, to_sample: Affine::scale_then_shift(1.0, [0.0; 2]), visible: bounds, window: bounds };
        let labels = objects.iter().filter(|object| !object.crowd).map(|object| self.task.label(object)).collect();
        (Canvas { tiles: vec![tile], labels }, bounds)
    }

    fn source_scale(&self, bounds: &Rect) -> f64 {
        if self.settings.resize_sources { self.side() / bounds.width().max(bounds.height()) } else { 1.0 }
    }

    fn outgrows_every_cell(&self, item: usize) -> bool {
        let (image, bounds) = self.source(item);
        let longest = (0.5 + OFF_CENTRE) * self.side() / self.source_scale(&bounds);
        image.labels.iter().any(|label| label.upright.width().max(label.upright.height()) > longest)
    }

    /// Four cells that meet at a random point. Each shows a part of an image that holds one of its objects.
    fn around_objects(&self, first: usize, random: &mut impl RngExt) -> Canvas {
        let side = self.side();
        let [xs, ys] = [(); 2].map(|()| [0.0, (side * (0.5 + within(random, OFF_CENTRE))).round(), side]);
        let (mut mosaic, start) = (Canvas::default(), random.random_range(0..4));
        for (index, (column, row)) in [(0, 0), (1, 0), (0, 1), (1, 1)].into_iter().enumerate() {
            let cell = Rect { x1: xs[column], y1: ys[row], x2: xs[column + 1], y2: ys[row + 1] };
            let (image, bounds) = self.source(if index == start { first } else { self.sampler.any(random) });
            let warp = self.distortion(random).then(&Affine::scale_then_shift(self.source_scale(&bounds), [0.0; 2]));
            let (image, bounds) = (image.moved(&warp), warp.envelope(&bounds));
            let object = image.labels.choose(random).map_or(bounds, |label| label.upright.clamped_to(&bounds));
            let shift = [0, 1].map(|axis| {
                let [(a, b), (c, d)] = [object, bounds].map(|part| nesting_shifts(&part, &cell, axis));
                // The two ranges overlap, since the object lies in the image.
                let (least, most) = (a.max(c), b.min(d));
                least + random.random::<f64>() * (most - least)
            });
            mosaic.add(image.moved(&Affine::scale_then_shift(1.0, shift)).cut_to(&cell));
        }
        mosaic
    }

    /// Four images whose corners meet at a random point of `whole`, which is twice the sample's side.
    fn corner_to_corner(&self, first: usize, whole: &Rect, random: &mut impl RngExt) -> Canvas {
        let (mut mosaic, side) = (Canvas::default(), self.side());
        let [x, y] = [(); 2].map(|()| (side + within(random, side / 2.0)).floor());
        for (index, (leftwards, upwards)) in [(1.0, 1.0), (0.0, 1.0), (1.0, 0.0), (0.0, 0.0)].into_iter().enumerate() {
            let (image, bounds) = self.source(if index == 0 { first } else { self.sampler.any(random) });
            let (width, height, scale) = (bounds.width(), bounds.height(), self.source_scale(&bounds));
            let place = Affine::scale_then_shift(scale, [x - leftwards * scale * width, y - upwards * scale * height]);
            let mut image = image.moved(&place).cut_to(whole);
            image.tiles[0].visible = bounds.clamped_to(&place.inverse().envelope(whole));
            mosaic.add(image);
        }
        mosaic
    }

    /// Distorts a canvas about its centre, puts that near the centre of `view`, and letterboxes the view to the sample.
    fn viewed(&self, canvas: Canvas, bounds: &Rect, view: &Rect, random: &mut impl RngExt) -> Canvas {
        let distortion = self.distortion(random);
        let centre =
            [view.width(), view.height()].map(|length| length * (0.5 + within(random, self.settings.translate)));
        let warp = Affine::scale_then_shift(1.0, [-bounds.width() / 2.0, -bounds.height() / 2.0])
            .then(&distortion)
            .then(&Affine::scale_then_shift(1.0, centre));
        let letterbox = Letterbox::new(view.width(), view.height(), self.settings.size);
        canvas.moved(&warp).cut_to(view).moved(&letterbox.map)
    }

    /// Shears, turns and scales about the origin.
    fn distortion(&self, random: &mut impl RngExt) -> Affine {
        let (sin, cos) = within(random, self.settings.rotate).to_radians().sin_cos();
        let [shear_x, shear_y] = [(); 2].map(|()| within(random, self.settings.shear).to_radians().tan());
        Affine::linear([[1.0, shear_x], [shear_y, 1.0]])
            .then(&Affine::linear([[cos, -sin], [sin, cos]]))
            .then(&Affine::scale_then_shift(1.0 + within(random, self.settings.zoom), [0.0; 2]))
    }

    fn side(&self) -> f64 {
        self.settings.size as f64
    }
}

/// The range of shifts along an axis that put `part` inside `cell`. If `part` is longer, they put `cell` inside it.
fn nesting_shifts(part: &Rect, cell: &Rect, axis: usize) -> (f64, f64) {
    let (starts, ends) = ([cell.x1 - part.x1, cell.y1 - part.y1][axis], [cell.x2 - part.x2, cell.y2 - part.y2][axis]);
    (starts.min(ends), starts.max(ends))
}
