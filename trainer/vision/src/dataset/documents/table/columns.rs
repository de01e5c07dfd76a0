//! What the columns of a CSV file hold, by their names.

use crate::dataset::box_order::BoxOrder;
use csv::StringRecord;

// Each is a list of the names that a column may have, the likeliest first, in lower case and without separators.
const IMAGE: &str = "filename imagepath filepath imagename imagefilename imagefile image path file imgpath imgname img \
    fname imageid imgid frame";
const CLASS: &str = "classname labelname categoryname class label category species classes labels tag name type \
    classid categoryid labelid";
const LEFT: &str = "xmin minx x1 left xtl xleft";
const TOP: &str = "ymin miny y1 top ytl ytop";
const RIGHT: &str = "xmax maxx x2 right xbr xright";
const BOTTOM: &str = "ymax maxy y2 bottom ybr ybottom";
const CENTRE_X: &str = "xcenter xcentre centerx centrex cx xc";
const CENTRE_Y: &str = "ycenter ycentre centery centrey cy yc";
const WIDTH: &str = "w width";
const HEIGHT: &str = "h height";
const QUADS: [[&str; 8]; 2] =
    [["x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"], ["x0", "y0", "x1", "y1", "x2", "y2", "x3", "y3"]];
/// The sets of four columns that make a box. The first that a header has is read.
const BOXES: [(BoxOrder, [&str; 4]); 4] = [
    (BoxOrder::Corners, ["x0", "y0", "x1", "y1"]),
    (BoxOrder::Corners, [LEFT, TOP, RIGHT, BOTTOM]),
    (BoxOrder::Centre, [CENTRE_X, CENTRE_Y, WIDTH, HEIGHT]),
    (BoxOrder::TopLeft, [LEFT, TOP, WIDTH, HEIGHT]),
];

/// Each is the index of a column.
pub(super) struct Columns {
    pub image: usize,
    pub geometry: Geometry,
    pub class: Option<usize>,
    /// The image's width and height.
    pub image_size: [Option<usize>; 2],
    pub angle: Option<usize>,
    pub subset: Option<usize>,
    pub crowd: Option<usize>,
    pub difficult: Option<usize>,
}

pub(super) enum Geometry {
    /// `is_assumed` means that the columns are only called `x` and `y`.
    Box {
        order: BoxOrder,
        columns: [usize; 4],
        is_assumed: bool,
    },
    Quad([usize; 8]),
}

impl Columns {
    /// `None` unless the names include an image and a box.
    pub fn named(header: &StringRecord) -> Option<Self> {
        let plain = |name: &str| name.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
        let names = Vec::from_iter(header.iter().map(plain));
        let find = |choices: &str| choices.split(' ').find_map(|choice| names.iter().position(|name| name == choice));
        // `bbox_width` is the box's, even beside a `width` that is the image's.
        let find_of_box = |choices: &str| {
            let prefixed =
                |prefix| Vec::from_iter(choices.split(' ').map(|choice| format!("{prefix}{choice}"))).join(" ");
            ["bbox", "box", "bb", ""].into_iter().find_map(|prefix| find(&prefixed(prefix)))
        };
        let quad = QUADS.into_iter().find_map(|choices| all(choices.map(find_of_box)).map(Geometry::Quad));
        let named_box = |(order, choices): (BoxOrder, [&str; 4]), is_assumed| {
            all(choices.map(find_of_box)).map(|columns| Geometry::Box { order, columns, is_assumed })
        };
        let geometry = quad
            .or_else(|| BOXES.into_iter().find_map(|choice| named_box(choice, false)))
            .or_else(|| named_box((BoxOrder::TopLeft, ["x", "y", WIDTH, HEIGHT]), true))?;
        let image = find(IMAGE).or_else(|| find("name"))?;
        let unused = |column: &usize| *column != image && !geometry.columns().contains(column);
        let image_size = ["imagewidth imgwidth imgw width", "imageheight imgheight imgh height"];
        Some(Self {
            image,
            class: CLASS.split(' ').filter_map(find).find(unused),
            image_size: image_size.map(|choices| find(choices).filter(unused)),
            angle: find("angle rotation theta").filter(|_| matches!(geometry, Geometry::Box { .. })),
            subset: find("split subset set"),
            crowd: find("iscrowd isgroupof"),
            difficult: find("difficult"),
            geometry,
        })
    }
}

impl Geometry {
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Box { columns, .. } => columns,
            Self::Quad(columns) => columns,
        }
    }
}

fn all<const N: usize>(columns: [Option<usize>; N]) -> Option<[usize; N]> {
    columns.iter().all(Option::is_some).then(|| columns.map(Option::unwrap_or_default))
}
