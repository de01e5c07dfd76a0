//! The codes of this crate's findings.

use plumbline_findings::Finding;

/// What a finding is about. Its name in kebab case is the finding's `code`, which `docs/trainer/data.md` lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// Some classes have no object in any split.
    ClassEmpty,
    /// A class id is not a whole number, is out of range, or has no name.
    ClassId,
    /// COCO files give one id to different classes.
    ClassIds,
    /// Every object of a class is a crowd or difficult, so the class cannot be learnt or scored.
    ClassIgnored,
    /// Classes with the same name were merged.
    ClassMerged,
    /// The class names are malformed, too many, or disagree with each other.
    ClassNames,
    /// The list of names skips an id.
    ClassSkipped,
    /// Says where the class names come from.
    ClassSource,
    /// Two class names differ only in letter case, hyphens or a full stop.
    ClassSpelling,
    /// A row names a class that is not in the list of names.
    ClassUnknown,
    /// A class has objects, but none to learn from.
    ClassUntrained,
    /// The YAML file cannot be parsed, or describes no data set.
    Config,
    /// Several YAML files describe a data set.
    ConfigAmbiguous,
    /// Says which YAML file was read.
    ConfigChosen,
    /// Masks are marked as crowds by a tool that marks single objects so, and are learnt.
    CrowdFlag,
    /// A text file cannot be decoded.
    FileEncoding,
    /// A file is too large.
    FileSize,
    /// The output folder is not empty.
    FolderInUse,
    /// Says which label format was recognised.
    Format,
    /// The format that is written cannot hold a part of the labels.
    FormatLoss,
    /// The labels are in a format that has no reader.
    FormatUnsupported,
    /// Several images fit the path in a label file equally well.
    ImageAmbiguous,
    /// An image has more than three bands.
    ImageBands,
    /// An image has more than 8 bits a sample.
    ImageDepth,
    /// Files in an image format that is not read were passed over.
    ImageFormat,
    /// Two image files have the same bytes.
    ImageIdentical,
    /// An image that a list or a label file names cannot be found.
    ImageMissing,
    /// An image was found in another place than the labels say.
    ImageMoved,
    /// The copy of an image has another name.
    ImageRenamed,
    /// An image is listed twice in one split.
    ImageRepeated,
    /// An image or a mask is too large.
    ImageSize,
    /// A JPEG file is cut short.
    ImageTruncated,
    /// An image has an EXIF orientation.
    ImageTurned,
    /// An image cannot be decoded.
    ImageUnreadable,
    /// A picture cannot be encoded as asked.
    ImageUnwritable,
    /// Says which label files or annotations were passed over.
    LabelChoice,
    /// The names of the columns are missing or in an unknown order.
    LabelColumns,
    /// A label file is empty.
    LabelEmpty,
    /// An entry of a label file is malformed.
    LabelEntry,
    /// Says which folder of labels was passed over.
    LabelFolder,
    /// A label file starts with a title.
    LabelHeading,
    /// An image has no labels.
    LabelMissing,
    /// A field is not a finite number, or its comma is ambiguous.
    LabelNumber,
    /// Labels have no image.
    LabelOrphan,
    /// The labels are a model's predictions that nobody has accepted.
    LabelPredicted,
    /// An image is labelled twice in one split.
    LabelRepeated,
    /// A row has the wrong fields.
    LabelRow,
    /// One label file serves two images.
    LabelShared,
    /// An image has another size than its labels say.
    LabelSize,
    /// A label file cannot be parsed.
    LabelSyntax,
    /// Coordinates are in other units than the format has.
    LabelUnits,
    /// No list of a split names a labelled image.
    LabelUnlisted,
    /// The program `ffmpeg` cannot be started.
    NoFfmpeg,
    /// The path leads to no image.
    NoImages,
    /// The path leads to a file that describes no data set.
    NotADataset,
    /// One box is labelled with two classes.
    ObjectConflict,
    /// An object has no area.
    ObjectEmpty,
    /// An object lies outside its image.
    ObjectOutside,
    /// An object crosses the edge of its image.
    ObjectOverhang,
    /// An object is labelled twice.
    ObjectRepeated,
    /// A side of an object is shorter than a pixel.
    ObjectTiny,
    /// A shape has no class, or is of a form that no task learns.
    ObjectUnread,
    /// An object to be segmented has only a box.
    OutlineMissing,
    /// A `../` path exists both as written and beside the YAML file.
    PathAmbiguous,
    /// A file or folder does not exist.
    PathMissing,
    /// A path was found in another place than the YAML file says.
    PathStale,
    /// A file or folder cannot be read.
    PathUnreadable,
    /// A file or folder cannot be written.
    PathUnwritable,
    /// The data set is in a subfolder of the given folder.
    RootNested,
    /// Generated scenes cannot have this size.
    SceneSize,
    /// The number, names, mirrors, sigmas or limbs of the keypoints do not fit together.
    Skeleton,
    /// No mirror points are known, so images are not flipped.
    SkeletonUnpaired,
    /// The data set has no splits.
    SplitFlat,
    /// Says which folder, list or subset became which split.
    SplitFound,
    /// A path in the YAML file leads to no images.
    SplitMissing,
    /// The same image files are in two splits.
    SplitOverlap,
    /// Images are in a subset or folder whose name says nothing about its split.
    SplitUnknown,
    /// A split has no object to learn or to score.
    SplitUnlabelled,
    /// A split that the YAML file leaves out was read too.
    SplitUnlisted,
    /// Says which task the labels suggest.
    TaskChosen,
    /// The labels lack what the task needs.
    TaskLabels,
    /// A tile is too small, or its overlap too large.
    TileSize,
    /// A video cannot be decoded, or only in part.
    VideoUnreadable,
}

impl Code {
    /// Whether the finding has this code.
    pub fn is_of(self, finding: &Finding) -> bool {
        finding.code == <&str>::from(self)
    }
}
