//! Settings on the command line, as `fit` and `bench` take them.

use crate::{Code, Config, Error, Result};
use plumbline_findings::Finding;
use std::ffi::OsString;
use std::path::PathBuf;

pub const AFTER_HELP: &str =
    "Any other setting is --section.key VALUE, such as --optim.lr 0.02. `plumb-train settings` lists them.";

#[derive(clap::Args)]
pub struct Flags {
    /// The data set's folder or file. Repeat it to train on several, with their classes merged by name
    #[arg(long, value_name = "DIR_OR_FILE")]
    data: Vec<PathBuf>,
    /// detect, obb, segment or pose [default: what the labels are]
    #[arg(long)]
    task: Option<String>,
    /// n, s, m, l or x [default: n]
    #[arg(long)]
    scale: Option<String>,
    /// Passes over the training images [default: 100]
    #[arg(long, allow_negative_numbers = true)]
    epochs: Option<String>,
    /// Images in a step, over all GPUs [default: 16]
    #[arg(long, allow_negative_numbers = true)]
    batch: Option<String>,
    /// The input's side in pixels, a multiple of 32 [default: that of --weights, else 640]
    #[arg(long, allow_negative_numbers = true)]
    size: Option<String>,
    /// Decides the initial weights and the augmentation [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    seed: Option<String>,
    /// auto, cpu, cuda:N, or for a fit on several GPUs cuda:0,1,… [default: auto]
    #[arg(long)]
    device: Option<String>,
    /// A checkpoint or a run's folder to start from, of any task and classes
    #[arg(long, value_name = "CKPT")]
    weights: Option<PathBuf>,
    /// Start from the recommended backbone, trained on ImageNet. It is downloaded once
    #[arg(long)]
    pretrained: bool,
    /// published or overhead: settings in place of the defaults. It may be repeated
    #[arg(long, value_name = "NAME")]
    preset: Vec<String>,
    /// A TOML file of settings; it wins over a preset, and the other flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Flags {
    /// The defaults, then the presets, then a file, then the other flags; and a note to pass on.
    pub fn config(&self, dotted: Dotted) -> Result<(Config, Option<Finding>)> {
        let (mut config, note) = Config::layered(&self.preset, self.config.as_deref())?;
        self.apply(&mut config, dotted)?;
        Ok((config, note))
    }

    /// Sets what was given, and reports every wrong flag.
    pub fn apply(&self, config: &mut Config, dotted: Dotted) -> Result<()> {
        let Self { task, scale, epochs, batch, size, seed, device, .. } = self;
        let named = [
            ("task", task),
            ("scale", scale),
            ("epochs", epochs),
            ("batch", batch),
            ("size", size),
            ("seed", seed),
            ("device", device),
        ];
        let named =
            named.into_iter().filter(|(_, value)| value.is_some()).map(|(key, value)| (key.to_owned(), value.clone()));
        if self.pretrained {
            config.set("model.backbone", "recommended")?;
        }
        let mut findings = Vec::new();
        for (key, value) in named.chain(dotted) {
            match value {
                Some(value) => {
                    findings.extend(config.set(&key, &value).err().iter().flat_map(Error::findings).cloned())
                }
                None => findings.push(Finding::error(
                    Code::SettingValue,
                    format!("--{key} has no value"),
                    format!("write --{key} VALUE"),
                )),
            }
        }
        if let [first, others @ ..] = &self.data[..] {
            config.set_data(first);
            others.iter().for_each(|path| config.add_data(path));
        }
        if let Some(weights) = &self.weights {
            config.set_weights(weights);
        }
        Error::check(findings).map(drop)
    }
}

/// `--section.key VALUE` pairs; the value is `None` where it was forgotten.
pub type Dotted = Vec<(String, Option<String>)>;

/// Takes the dotted flags out of a command line, since clap knows only fixed ones.
pub fn take_dotted_flags(arguments: impl Iterator<Item = OsString>) -> (Vec<OsString>, Dotted) {
    let (mut rest, mut dotted) = (Vec::new(), Vec::new());
    let mut arguments = arguments.peekable();
    while let Some(argument) = arguments.next() {
        let flag = argument
            .to_str()
            .and_then(|text| text.strip_prefix("--"))
            .filter(|_| rest.get(1).is_some_and(|word| word == "fit" || word == "train" || word == "bench"));
        match flag.map(|flag| flag.split_once('=').map_or((flag, None), |(key, value)| (key, Some(value.to_owned())))) {
            // A key without its section, such as --lr, is taken too, so that its error can suggest the full key.
            Some((key, value)) if key.contains('.') || Config::lacks_its_section(key) => {
                let next = || arguments.next_if(|next| !next.as_encoded_bytes().starts_with(b"--"));
                dotted.push((
                    key.to_owned(),
                    value.or_else(|| { next }().map(|value| value.to_string_lossy().into_owned())),
                ));
            }
            _ => rest.push(argument),
        }
    }
    (rest, dotted)
}

/// A later flag overrides an earlier one. For a flag that names an input, that would drop a file without a word.
pub fn refuse_repeated_inputs(arguments: &[OsString]) -> Result<()> {
    let merges_data = arguments
        .get(1)
        .is_some_and(|word| ["fit", "train", "bench", "val", "compare"].iter().any(|name| word == name));
    for flag in ["--data", "--weights", "--config"].into_iter().skip(usize::from(merges_data)) {
        let is_flag = |word: &&OsString| word.to_string_lossy().split('=').next() == Some(flag);
        if arguments.iter().filter(is_flag).count() > 1 {
            let message = format!("{flag} is given more than once, and this command takes only one");
            return Err(Finding::error(Code::SettingValue, message, "give it once").into());
        }
    }
    Ok(())
}
