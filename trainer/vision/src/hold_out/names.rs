//! What a file's name says about where the image came from.

use regex::Regex;
use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

/// Folders that say nothing about an image's origin. Moving images in or out of them changes no side.
const COMMON_FOLDERS: [&str; 8] = ["images", "image", "imgs", "img", "jpegimages", "train", "training", "data"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// What exporters add to the name of an augmented copy.
static AUGMENTED: LazyLock<Regex> = LazyLock::new(|| {
    let changes = "aug|augment|augmented|augmentation|[hv]?flip|flipped|fliplr|flipud|mirror|mirrored|rot|rotate|rotated|\
        blur|blurred|noise|noisy|bright|brightness|contrast|shear|crop|cropped|copy|orig|original";
    pattern(&format!(
        r"(_(jpe?g|png|bmp|tiff?|webp))*\.rf\.[0-9a-z]+$|^aug(mented)?[_-]?(\d+[_-])?[_-]?\b|^aug(mented)?(_?\d+)?_|(?<before>\d)([ _-]+({changes})([_-]?(\d+|[hv]|lr|ud))?)+$|[ _-]+(aug|augmented|[hv]?flip|flipped|rot|rotated)([_-]?\d+)?$"
    ))
});

/// What tiling tools add: ours (`__X_Y`), DOTA's (`__1__X___Y`), a box (`_X1_Y1_X2_Y2`), or words (`_tile_3`, `_x0_y0`).
static TILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"__\d+_\d+$|__[\d.]+__\d+___\d+$|[_-](tile|patch|slice|chip)([_-]?\d+){1,4}$|[_-](x|y|r|c|row|col)_?\d+[_-]?(x|y|r|c|row|col)_?\d+$",
    )
});
/// Two or four bare numbers. They can also be a date and a time, so they count only if one tile starts at 0, 0.
static POSITION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(.*?)[_-](\d+)[_-](\d+)([_-]\d+[_-]\d+)?$"));
static NUMBERED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(.*?)(\d{1,19})(\D*)$"));
static VIDEO: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(^|[^a-z])(frames?|frm|clips?|videos?|vid|seq|sequences?|mp4|mov|avi|mkv|webm)([^a-z]|$)")
});

/// The picture that an image was made from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    /// Its folders and name in lower case, with `#` in place of the last number in the name.
    pub series: String,
    /// That number.
    pub number: Option<u64>,
}

impl Origin {
    /// Whether the name says that it is a frame of a video.
    pub fn is_frame(&self) -> bool {
        VIDEO.is_match(&self.series)
    }
}

/// For each path, which is relative to its data set: its origin, and whether it is a tile of that.
pub(super) fn origins(paths: &[&Path]) -> Vec<(Origin, bool)> {
    let names = Vec::from_iter(paths.iter().map(|path| {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        // Roboflow's suffix may follow another tool's.
        let stem = AUGMENTED.replace(&AUGMENTED.replace(&stem, "$before"), "$before").into_owned();
        (folders(path), stem)
    }));
    let mut tiled = HashSet::new();
    for (folders, stem) in &names {
        let is_zero = |digits: &str| digits.bytes().all(|digit| digit == b'0');
        if let Some(parts) = POSITION.captures(stem).filter(|parts| is_zero(&parts[2]) && is_zero(&parts[3])) {
            tiled.insert(format!("{folders}{}", &parts[1]));
        }
    }
    let origin = |(folders, stem): &(String, String)| {
        let whole = match TILE.find(stem) {
            Some(suffix) => Some(stem[..suffix.start()].to_owned()),
            None => (POSITION.captures(stem).map(|parts| parts[1].to_owned()))
                .filter(|whole| !VIDEO.is_match(whole) && tiled.contains(&format!("{folders}{whole}"))),
        };
        let name = whole.as_ref().unwrap_or(stem);
        let origin = match NUMBERED.captures(name) {
            Some(parts) => {
                Origin { series: format!("{folders}{}#{}", &parts[1], &parts[3]), number: parts[2].parse().ok() }
            }
            None => Origin { series: format!("{folders}{name}"), number: None },
        };
        (origin, whole.is_some())
    };
    names.iter().map(origin).collect()
}

fn folders(path: &Path) -> String {
    let names = path.parent().into_iter().flatten().map(|name| name.to_string_lossy().to_lowercase());
    names.filter(|name| !COMMON_FOLDERS.contains(&name.as_str())).map(|name| name + "/").collect()
}
