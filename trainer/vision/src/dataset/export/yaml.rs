//! Writing `data.yaml`. Values are written as JSON, which is also YAML.

use crate::dataset::Dataset;
use serde_json::json;

pub(super) fn names(classes: &[String]) -> String {
    String::from_iter(
        ["names:\n".to_owned()].into_iter().chain(classes.iter().map(|name| format!("  - {}\n", json!(name)))),
    )
}

/// The classes and keypoints in their order, which most formats do not keep themselves.
pub(super) fn describe(dataset: &Dataset, with_paths: bool) -> String {
    let mut text = String::new();
    for split in dataset.splits.iter().filter(|_| with_paths) {
        text += &format!("{0}: {0}/images\n", split.name);
    }
    text += &names(&dataset.classes);
    if let Some(skeleton) = &dataset.skeleton {
        text += &format!("kpt_shape: [{}, 3]\nkpt_names: {}\n", skeleton.names.len(), json!(skeleton.names));
        text += &format!("sigmas: {}\nskeleton: {}\n", json!(skeleton.sigmas), json!(skeleton.limbs));
        text.extend(skeleton.mirror.iter().map(|mirror| format!("flip_idx: {}\n", json!(mirror))));
    }
    text
}
