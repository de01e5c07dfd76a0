//! Telling COCO's crowds from the single objects that some tools mark with `iscrowd`.
//!
//! COCO stores crowds as run lengths and single objects as polygons. So CVAT sets the flag on every brush mask, and
//! supervision on every mask that is not one solid piece, only because they store those masks as run lengths.

use crate::Code;
use crate::dataset::documents::Record;
use crate::dataset::report::Report;
use crate::geometry::Outline;
use plumbline_findings::Finding;
use serde_json::Value;

/// COCO's labellers drew a crowd only after ten or more single objects of its class.
const LEAST_OBJECTS_BESIDE_A_CROWD: usize = 5;

/// What an annotation shows about the meaning of its flag.
#[derive(Clone, Copy)]
pub(super) struct Signs {
    is_run_lengths: bool,
    /// Whether the outline is one piece without holes, and more than a line of pixels.
    is_solid: bool,
    /// Whether it has the attribute that CVAT gives every shape.
    is_from_cvat: bool,
    /// Whether it also says in another way that it is a crowd.
    is_explicit: bool,
}

impl Signs {
    /// `has_difficult` is true of every annotation that Plumbline writes, whose flags mean what they say.
    pub fn of(outline: Option<&Outline>, is_run_lengths: bool, attributes: &Value, has_difficult: bool) -> Self {
        let is_thick = |outline: &Outline| outline.envelope().is_some_and(|rect| rect.width().min(rect.height()) > 1.0);
        let is_solid =
            |outline: &Outline| outline.parts().iter().flatten().count() == 1 && (!is_run_lengths || is_thick(outline));
        Self {
            is_run_lengths,
            is_solid: outline.is_none_or(is_solid),
            is_from_cvat: attributes.get("occluded").is_some(),
            is_explicit: has_difficult || ["is_crowd", "iscrowd", "crowd"].iter().any(|key| attributes[key] == true),
        }
    }
}

/// The flagged masks of one file.
#[derive(Default)]
pub(super) struct Crowds {
    /// The index of the record, and of the object in it.
    flagged: Vec<(usize, usize, Signs)>,
    /// Whether an object without the flag has a mask that supervision would have flagged.
    has_unflagged_pieces: bool,
    /// Whether the categories have the `supercategory` that supervision gives them.
    pub is_from_supervision: bool,
}

impl Crowds {
    /// Notes the last object of `records[index]`.
    pub fn add(&mut self, records: &[Record], index: usize, signs: Signs) {
        let last = records[index].objects.len() - 1;
        if !records[index].objects[last].crowd {
            self.has_unflagged_pieces |= signs.is_run_lengths || !signs.is_solid;
        } else if signs.is_run_lengths && !signs.is_explicit {
            self.flagged.push((index, last, signs));
        }
    }

    /// Takes the flag off the masks that are single objects.
    pub fn correct(self, records: &mut [Record], report: &mut Report) {
        let stands_nearly_alone = |&(record, object, _): &(usize, usize, Signs)| {
            let objects = &records[record].objects;
            let mut singles = objects.iter().filter(|other| !other.crowd && other.class == objects[object].class);
            singles.nth(LEAST_OBJECTS_BESIDE_A_CROWD - 1).is_none()
        };
        let only_pieces_are_flagged = || self.flagged.iter().all(|(.., signs)| !signs.is_solid);
        let marks_pieces = !self.has_unflagged_pieces
            && (self.is_from_supervision || only_pieces_are_flagged() && self.flagged.iter().any(stands_nearly_alone));
        for (record, object, _) in self.flagged.into_iter().filter(|(.., signs)| signs.is_from_cvat || marks_pieces) {
            let (file, object) = (records[record].file, &mut records[record].objects[object]);
            object.crowd = false;
            let message = "masks with `iscrowd` that are read as single objects, as CVAT and supervision mean them";
            let help =
                r#"to keep a real crowd out of training and scoring, give it `"attributes": {"is_crowd": true}`"#;
            report.tally(object.place.mark(Finding::warning(Code::CrowdFlag, message, help), file));
        }
    }
}
