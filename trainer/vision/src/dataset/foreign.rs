//! Naming the label formats that have no reader, so that they never pass for backgrounds.

use crate::Code;
use crate::files;
use plumbline_findings::Finding;
use std::path::Path;

/// An error for the first file under `root` that holds labels in such a format.
pub(super) fn under(root: &Path) -> Option<Finding> {
    files::walk(root).ok()?.iter().find_map(|file| by_extension(file))
}

pub(super) fn by_extension(file: &Path) -> Option<Finding> {
    let formats = [
        ("json", "JSON labels other than COCO's and Label Studio's"),
        ("xml", "XML labels other than Pascal VOC's and CVAT's"),
        ("csv", "CSV labels"),
        ("tfrecord", "TFRecord files"),
    ];
    if files::lower_name(file) == "_annotations.txt" {
        return Some(unsupported("the labels of many images in one text file").in_file(file));
    }
    let (_, format) = formats.iter().find(|(extension, _)| files::has_extension(file, &[extension]))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
        return Some(Finding::error(Code::LabelSyntax, "the file is empty", "export the labels again").in_file(file));
    }
    Some(unsupported(format).in_file(file))
}

/// `format` is a plural, such as "CSV labels".
fn unsupported(format: &str) -> Finding {
    let help = "export the labels as COCO JSON, Pascal VOC, YOLO or DOTA";
    Finding::error(Code::FormatUnsupported, format!("{format} are not read"), help)
}
