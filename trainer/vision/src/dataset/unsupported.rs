//! Naming the label formats that have no reader, so that their images are never taken for backgrounds.

use crate::{Code, files};
use plumbline_findings::Finding;
use std::path::Path;

const HELP: &str = "export the labels as COCO JSON, Pascal VOC, YOLO or DOTA";
const CSV_HELP: &str = "start the file with a row such as `filename,class,xmin,ymin,xmax,ymax`";

/// An error for the first file under `root` that holds labels in such a format.
pub(super) fn under(root: &Path) -> Option<Finding> {
    files::walk(root).ok()?.iter().find_map(|file| by_extension(file))
}

pub(super) fn by_extension(file: &Path) -> Option<Finding> {
    let formats = [
        ("json", "JSON labels other than those of COCO, Label Studio, LabelMe and CreateML", HELP),
        ("xml", "XML labels other than those of Pascal VOC and CVAT", HELP),
        ("csv", "CSV files without a header that names the columns of the image and the box", CSV_HELP),
        ("tsv", "TSV files without a header that names the columns of the image and the box", CSV_HELP),
        ("tfrecord", "TFRecord files", HELP),
    ];
    if files::lower_name(file) == "_annotations.txt" {
        return Some(unsupported("the labels of many images in one text file", HELP).in_file(file));
    }
    let (_, format, help) = formats.iter().find(|(extension, ..)| files::has_extension(file, &[extension]))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
        return Some(Finding::error(Code::LabelSyntax, "the file is empty", "export the labels again").in_file(file));
    }
    Some(unsupported(format, help).in_file(file))
}

/// `format` is a plural, such as "TFRecord files".
fn unsupported(format: &str, help: &str) -> Finding {
    Finding::error(Code::FormatUnsupported, format!("{format} are not read"), help)
}
