//! Telling the format of a JSON, XML or CSV file.

use super::table;
use crate::dataset::source;
use crate::files;
use std::path::Path;

pub(super) const EXTENSIONS: [&str; 4] = ["json", "xml", "csv", "tsv"];
/// Enough of a file to tell its format.
const HEAD_BYTES: u64 = 64 << 10;

/// If a folder has several formats, the first of these is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    Coco,
    Cvat,
    Voc,
    LabelStudio,
    LabelMe,
    CreateMl,
    Csv,
}

impl Format {
    /// Looks for words and does not parse, so that a label file with a mistake in it is still chosen and reported.
    pub fn of(file: &Path) -> Option<Self> {
        let head = source::head(file, HEAD_BYTES)?.to_ascii_lowercase();
        if files::has_extension(file, &["csv", "tsv"]) {
            return table::has_header(&head).then_some(Self::Csv);
        } else if files::has_extension(file, &["xml"]) {
            let (_, rest) = head.split_once("<annotation")?;
            return Some(if rest.starts_with('s') { Self::Cvat } else { Self::Voc });
        }
        let has = |key: &str| head.contains(&format!("\"{key}\""));
        let has_any = |keys: &[&str]| keys.iter().any(|key| has(key));
        let is_list = head.trim_start().starts_with('[');
        let is_task_list = has_any(&["original_width", "annotation_id"]) || has("data") && has("result");
        // A long list of categories can come before everything else.
        let is_long = head.len() as u64 > HEAD_BYTES / 4;
        let is_coco = has_any(&["images", "annotations", "categories"])
            && (has_any(&["file_name", "image_id", "coco_url"]) || is_long && has("categories"));
        let is_create_ml = has_any(&["image", "imagefilename"]) && has_any(&["annotations", "annotation"]);
        if has_any(&["from_name", "rectanglelabels", "polygonlabels", "was_cancelled", "total_annotations"])
            || is_list && is_task_list
        {
            Some(Self::LabelStudio)
        } else if is_create_ml && (is_list || has("coordinates") && !is_coco) {
            Some(Self::CreateMl)
        } else if is_list {
            None
        } else if is_coco {
            Some(Self::Coco)
        } else {
            // A picture in `imageData` can come before everything else.
            (has("imagedata") || has("shapes") && has_any(&["imagepath", "points"])).then_some(Self::LabelMe)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Coco => "COCO JSON",
            Self::Cvat => "CVAT XML",
            Self::Voc => "Pascal VOC XML",
            Self::LabelStudio => "Label Studio JSON",
            Self::LabelMe => "LabelMe JSON",
            Self::CreateMl => "CreateML JSON",
            Self::Csv => "CSV rows",
        }
    }

    /// Whether a file of this format labels one image only. Some tools write CreateML so.
    pub fn is_per_image(self, file: &Path) -> bool {
        let names_its_own_image = || {
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            source::head(file, HEAD_BYTES).is_some_and(|head| head.contains(&format!("\"{stem}.")))
        };
        matches!(self, Self::Voc | Self::LabelMe) || self == Self::CreateMl && names_its_own_image()
    }

    /// Whether a YAML file beside the labels gives the order of the classes and describes the keypoints.
    pub fn uses_yaml_names(self) -> bool {
        !matches!(self, Self::Coco | Self::Voc)
    }
}
