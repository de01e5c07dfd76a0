//! Settings: defaults, then a file, then flags.

mod class_weights;
mod file;
mod preset;
mod settings;
mod value;

pub use settings::{Capture, Config, DataSettings, LossSettings, Method, ModelSettings, MosaicView, OptimSettings};
pub use value::Setting;
pub(crate) use value::choice;

use crate::Result;
use crate::model::Scale;
use crate::predict::Pace;
use crate::ranks::Part;
use plumbline_findings::Finding;
use preset::Preset;

/// The short names of the commonest settings.
const SHORTHANDS: [(&str, &str); 9] = [
    ("data", "data.path"),
    ("size", "data.size"),
    ("task", "model.task"),
    ("scale", "model.scale"),
    ("weights", "model.weights"),
    ("epochs", "trainer.epochs"),
    ("batch", "trainer.batch"),
    ("seed", "trainer.seed"),
    ("device", "trainer.device"),
];

/// Settings that describe the machine rather than the experiment, and so may change when a run resumes.
const MACHINE_KEYS: [&str; 10] = [
    "data.path",
    "data.workers",
    "data.cache_mib",
    "data.device_cache_mib",
    "model.capture",
    "model.kernels",
    "trainer.device",
    "trainer.precision",
    "trainer.rank_timeout",
    "trainer.threads",
];

impl Config {
    /// Sets one setting by its dotted key, such as `optim.lr`. The key `preset` sets several, so give it first.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(self.try_set(key, value)?)
    }

    fn try_set(&mut self, typed_key: &str, text: &str) -> std::result::Result<(), Finding> {
        let key = typed_key.to_lowercase().replace('-', "_");
        let key = SHORTHANDS.iter().find(|(short, _)| *short == key).map_or(key.as_str(), |(_, full)| full);
        let outcome = match key {
            "preset" => Preset::parse(text).map(|preset| self.adopt(preset)),
            // A class keeps its name as it was typed.
            _ if key.starts_with(class_weights::PREFIX) => {
                self.loss.class_weights.set(typed_key.splitn(3, '.').last().unwrap_or_default(), text)
            }
            "model.capture_network" => bool::parse(text).map(|on| {
                self.model.capture = Some(if on { Capture::Network } else { Capture::Off });
            }),
            _ => self.assign(key, text).ok_or_else(|| unknown_key(typed_key, key))?,
        };
        outcome.map_err(|expected| {
            Finding::error("setting-value", format!("`{typed_key}` cannot be `{text}`"), format!("use {expected}"))
        })
    }

    /// Whether this is the last part of a key that has no short name.
    pub(crate) fn lacks_its_section(word: &str) -> bool {
        let ending = format!(".{}", word.replace('-', "_"));
        let is_short = SHORTHANDS.iter().any(|(short, _)| *short == word);
        !is_short && Self::default().entries().iter().any(|entry| entry.key.ends_with(&ending))
    }

    pub(crate) fn side(&self) -> usize {
        self.data.size.0
    }

    /// Of one rank's validation.
    pub(crate) fn pace(&self, part: Part) -> Pace {
        Pace { batch: part.longest(self.trainer.batch), workers: self.data.workers.unwrap_or(0), tiling: None }
    }

    pub(crate) fn close_mosaic(&self) -> usize {
        self.data.close_mosaic.unwrap_or(if self.trainer.epochs > 20 { 10 } else { 0 })
    }

    pub(crate) fn zoom(&self) -> f64 {
        let published = if self.model.scale() == Scale::N { 0.5 } else { 0.9 };
        let is_mild = self.data.mosaic_view == MosaicView::Objects && self.trainer.epochs <= 50;
        self.data.zoom.unwrap_or(if is_mild { 0.3 } else { published })
    }

    pub(crate) fn mixup(&self) -> f64 {
        self.data.mixup.unwrap_or(match self.model.scale() {
            Scale::N => 0.0,
            Scale::S => 0.05,
            Scale::M | Scale::L => 0.1,
            Scale::X => 0.2,
        })
    }

    /// For masks.
    pub(crate) fn copy_paste(&self) -> f64 {
        self.data.copy_paste.unwrap_or([0.1, 0.15, 0.4, 0.5, 0.6][self.model.scale() as usize])
    }

    /// Unless the skeleton has no flip pairs.
    pub(crate) fn flip(&self) -> f64 {
        self.data.flip.unwrap_or(0.5)
    }

    /// Replaces the recipe's `auto`s by what they stand for, so that a stored run outlives a change of defaults.
    pub(crate) fn pin_recipe(&mut self) {
        self.data.close_mosaic = Some(self.close_mosaic());
        self.data.zoom = Some(self.zoom());
        self.data.mixup = Some(self.mixup());
        self.data.copy_paste = Some(self.copy_paste());
        self.data.flip = Some(self.flip());
        self.model.scale = Some(self.model.scale());
        self.optim.lr = Some(self.optim.lr());
    }

    /// What makes the experiment, by quoted key. The weights that it starts from may lie anywhere.
    pub(crate) fn experiment(&self) -> impl Iterator<Item = (String, String)> {
        let entries = self.entries().into_iter().filter(|entry| !MACHINE_KEYS.contains(&entry.key));
        entries
            .filter(|entry| entry.key != "model.weights")
            .map(|entry| (format!("`{}`", entry.key), entry.value.to_string()))
    }

    /// The settings in which `other` is another experiment, each as "key: ours, not theirs".
    pub(crate) fn differences(&self, other: &Self) -> Vec<String> {
        let pairs = self.entries().into_iter().zip(other.entries());
        pairs
            .filter(|(ours, theirs)| ours.value != theirs.value && !MACHINE_KEYS.contains(&ours.key))
            .map(|(ours, theirs)| format!("`{}` was {}, not {}", ours.key, ours.value, theirs.value))
            .collect()
    }
}

impl ModelSettings {
    pub(crate) fn scale(&self) -> Scale {
        self.scale.unwrap_or(Scale::N)
    }
}

impl OptimSettings {
    pub(crate) fn lr(&self) -> f64 {
        self.lr.unwrap_or(if self.method == Method::AdamW { 0.002 } else { 0.01 })
    }
}

fn unknown_key(typed_key: &str, key: &str) -> Finding {
    let field = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
    // The right field in the wrong section is as common as a slip of the finger.
    let likeness = |known: &str| strsim::jaro_winkler(&field(known), &field(key)) + 0.2 * strsim::jaro(known, key);
    let known = Config::default().entries().into_iter().map(|entry| (likeness(entry.key), entry.key));
    let help = match known.max_by(|a, b| a.0.total_cmp(&b.0)) {
        _ if key.contains('.') && ["format", "preset"].contains(&&*field(key)) => {
            format!("`{}` stands above the first section. ", field(key))
        }
        Some((likeness, nearest)) if likeness > 0.85 => format!("did you mean `{nearest}`? "),
        _ => String::new(),
    };
    Finding::error(
        "setting-unknown",
        format!("there is no setting `{typed_key}`"),
        help + "`plumb-train settings` lists all",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(key: &str, value: &str) -> String {
        Config::default().set(key, value).unwrap_err().to_string()
    }

    #[test]
    fn a_wrong_key_gets_a_suggestion() {
        assert!(refusal("trainer.epoch", "3").contains("did you mean `trainer.epochs`?"));
        assert!(refusal("trainer.lr", "0.1").contains("did you mean `optim.lr`?"));
        assert!(!refusal("x.qqqq", "1").contains("did you mean"));
    }

    #[test]
    fn a_wrong_value_says_what_would_do() {
        assert!(refusal("size", "250").contains("such as 224 or 256"));
        assert!(refusal("batch", "0").contains("1 to 4096"));
        assert!(refusal("optim.lr", "nan").contains("0 to"));
        assert!(refusal("optim.lr", "0,01").contains("decimal point"));
        assert!(refusal("model.capture", "all").contains("step, network, off, or auto"));
    }

    #[test]
    fn a_list_of_devices_is_of_one_kind() {
        let written = |text| {
            let mut config = Config::default();
            config.set("device", text).ok().map(|()| config.trainer.device.to_toml().as_str().unwrap().to_owned())
        };
        assert_eq!(written("CUDA:2, 0,cuda:1").as_deref(), Some("cuda:2,cuda:0,cuda:1"));
        for text in ["cuda", "cuda:3", "cpu", "cpu,cpu", "auto"] {
            assert_eq!(written(text).as_deref(), Some(text));
        }
        for text in ["cuda:0,0", "cpu,cuda:0", "cuda:0,cpu", "cpu,1", "0,1", "cuda:0,", ""] {
            assert_eq!(written(text), None, "{text}");
        }
    }

    #[test]
    fn capture_network_is_another_spelling() {
        let mut config = Config::default();
        for (text, capture) in [("true", Capture::Network), ("False", Capture::Off)] {
            config.set("model.capture_network", text).unwrap();
            assert_eq!(config.model.capture, Some(capture));
        }
    }

    #[test]
    fn an_explicit_value_survives_pinning() {
        let pinned = |settings: &[(&str, &str)]| {
            let mut config = Config::default();
            settings.iter().for_each(|(key, value)| config.set(key, value).unwrap());
            config.pin_recipe();
            config.data.close_mosaic
        };
        assert_eq!(pinned(&[("epochs", "20")]), Some(0));
        assert_eq!(pinned(&[("epochs", "21")]), Some(10));
        assert_eq!(pinned(&[("epochs", "21"), ("data.close_mosaic", "0")]), Some(0));
    }
}
