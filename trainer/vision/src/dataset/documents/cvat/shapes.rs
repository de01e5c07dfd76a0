//! The geometry of CVAT's shapes.

use crate::dataset::documents::catalogue::Catalogue;
use crate::dataset::documents::xml::{self, Xml, children};
use crate::dataset::documents::{ellipse, malformed, outlined, turned};
use crate::dataset::{Object, checks, numbers};
use crate::geometry::{Keypoint, Mask, Outline, Point, Rect, Shape};
use plumbline_findings::Finding;
use roxmltree::Node;

/// A shape in CVAT's own terms, in which it can be interpolated.
#[derive(Clone)]
pub(super) enum Drawing {
    /// The left, top, right and bottom edges before turning, and the angle in degrees.
    Box([f64; 4], f64),
    /// The centre and the two radii, and the angle in degrees.
    Ellipse([f64; 4], f64),
    Polygon(Vec<Point>),
    Mask(Outline),
    /// In the order of the catalogue's points.
    Skeleton(Vec<Keypoint>),
    /// With the visibility of them all.
    Points(Vec<Point>, f64),
}

impl Drawing {
    /// `None` for a form that no task learns.
    pub fn read(xml: &Xml, shape: Node, catalogue: &mut Catalogue) -> Result<Option<Self>, Finding> {
        let here = |finding| xml.mark(finding, shape);
        let [degrees] = if shape.has_attribute("rotation") { xml.numbers(shape, ["rotation"])? } else { [0.0] };
        Ok(Some(match shape.tag_name().name() {
            "box" => Self::Box(xml.numbers(shape, ["xtl", "ytl", "xbr", "ybr"])?, degrees),
            "ellipse" => Self::Ellipse(xml.numbers(shape, ["cx", "cy", "rx", "ry"])?, degrees),
            "polygon" => Self::Polygon(points(shape).map_err(here)?),
            "mask" => Self::Mask(mask(shape, xml.numbers(shape, ["left", "top", "width", "height"])?).map_err(here)?),
            "skeleton" => Self::Skeleton(skeleton(shape, catalogue).map_err(here)?),
            "points" => Self::Points(points(shape).map_err(here)?, visibility(shape)),
            _ => return Ok(None),
        }))
    }

    /// `None` for points, which are only parts of an object. A skeleton gets the box of its points.
    pub fn object(self, class: usize) -> Option<Object> {
        Some(match self {
            Self::Box([x1, y1, x2, y2], degrees) => {
                Object::new(class, turned(Rect::around(&[[x1, y1], [x2, y2]]), degrees))
            }
            Self::Ellipse([cx, cy, rx, ry], degrees) => outlined(class, ellipse([cx, cy], [rx, ry], degrees)),
            Self::Polygon(points) => outlined(class, Outline::polygons(vec![points])),
            Self::Mask(outline) => outlined(class, outline),
            Self::Skeleton(keypoints) => {
                let labelled =
                    Vec::from_iter(keypoints.iter().filter(|point| point.is_labelled()).map(|point| point.at));
                Object { keypoints, ..Object::new(class, Shape::Upright(Rect::around(&labelled))) }
            }
            Self::Points(..) => return None,
        })
    }

    /// The shape at `share` of the way from this one to `next`. `None` if their points cannot be paired.
    pub fn towards(&self, next: &Self, share: f64) -> Option<Self> {
        fn mix<const N: usize>(from: [f64; N], to: [f64; N], share: f64) -> [f64; N] {
            std::array::from_fn(|at| from[at] + share * (to[at] - from[at]))
        }
        // A shape turns the shorter way round.
        let angle = |from: f64, to: f64| from + share * ((to - from + 180.0).rem_euclid(360.0) - 180.0);
        let all = |from: &[Point], to: &[Point]| {
            (from.len() == to.len()).then(|| from.iter().zip(to).map(|(&from, &to)| mix(from, to, share)).collect())
        };
        Some(match (self, next) {
            (&Self::Box(from, a), &Self::Box(to, b)) => Self::Box(mix(from, to, share), angle(a, b)),
            (&Self::Ellipse(from, a), &Self::Ellipse(to, b)) => Self::Ellipse(mix(from, to, share), angle(a, b)),
            (Self::Polygon(from), Self::Polygon(to)) => Self::Polygon(all(from, to)?),
            (Self::Points(from, visibility), Self::Points(to, _)) => Self::Points(all(from, to)?, *visibility),
            (Self::Skeleton(from), Self::Skeleton(to)) if from.len() == to.len() => {
                let point = |(from, to): (&Keypoint, &Keypoint)| match from.is_labelled() && to.is_labelled() {
                    true => Keypoint { at: mix(from.at, to.at, share), ..*from },
                    false => *from,
                };
                Self::Skeleton(from.iter().zip(to).map(point).collect())
            }
            _ => return None,
        })
    }
}

fn skeleton(shape: Node, catalogue: &mut Catalogue) -> Result<Vec<Keypoint>, Finding> {
    let name = |point| xml::text(point, "label").unwrap_or_default().to_owned();
    let slots = catalogue.slots(&Vec::from_iter(children(shape, "points").map(name)))?;
    let mut keypoints = vec![Keypoint::default(); slots.iter().max().map_or(0, |last| last + 1)];
    for (slot, point) in slots.into_iter().zip(children(shape, "points")) {
        if let (false, &[at]) = (xml::flag(point, "outside"), &points(point)?[..]) {
            keypoints[slot] = Keypoint { at, visibility: visibility(point) };
        }
    }
    Ok(keypoints)
}

fn visibility(point: Node) -> f64 {
    if xml::flag(point, "occluded") { 1.0 } else { 2.0 }
}

/// From `x,y;x,y`.
fn points(shape: Node) -> Result<Vec<Point>, Finding> {
    let point = |pair: &str| match pair.split(',').collect::<Vec<_>>()[..] {
        [x, y] => Ok([numbers::coordinate(x, "points")?, numbers::coordinate(y, "points")?]),
        _ => Err(malformed("`points` is not a list of pairs", "write `x,y;x,y;x,y`")),
    };
    let pairs = xml::text(shape, "points").unwrap_or_default().split(';');
    pairs.filter(|pair| !pair.trim().is_empty()).map(point).collect()
}

/// The runs go along the rows of the mask's own box.
fn mask(shape: Node, [left, top, width, height]: [f64; 4]) -> Result<Outline, Finding> {
    let (width, height) = (width as u32, height as u32);
    checks::mask_size(width, height)?;
    let lengths = xml::text(shape, "rle").unwrap_or_default().split(',').map(|length| length.trim().parse().ok());
    let transposed =
        lengths.collect::<Option<Vec<u32>>>().and_then(|lengths| Mask::from_lengths(height, width, &lengths));
    let message = || format!("`rle` is not the runs of {width} × {height} pixels");
    let transposed = transposed.ok_or_else(|| malformed(message(), "export the mask again"))?;
    Ok(Outline::of_mask(&transposed).map(|[y, x]| [left + x, top + y]))
}
