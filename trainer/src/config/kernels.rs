//! Our own kernels, as the user names them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use strum::{Display, EnumString, VariantArray};

/// A part of the step that has kernels of our own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Kernel {
    Render,
    Norm,
    Loss,
    Update,
}

/// A set of kernels: `fused` for all, `plain` for none, or names joined by `+`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct KernelChoice([bool; Kernel::VARIANTS.len()]);

impl KernelChoice {
    pub const FUSED: Self = Self([true; Kernel::VARIANTS.len()]);
    pub const PLAIN: Self = Self([false; Kernel::VARIANTS.len()]);

    pub fn has(self, kernel: Kernel) -> bool {
        self.0[kernel as usize]
    }

    pub fn iter(self) -> impl Iterator<Item = Kernel> {
        Kernel::VARIANTS.iter().copied().filter(move |&kernel| self.has(kernel))
    }
}

impl FromIterator<Kernel> for KernelChoice {
    fn from_iter<T: IntoIterator<Item = Kernel>>(kernels: T) -> Self {
        let mut choice = Self::PLAIN;
        for kernel in kernels {
            choice.0[kernel as usize] = true;
        }
        choice
    }
}

impl TryFrom<String> for KernelChoice {
    /// What was expected.
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim().to_lowercase().as_str() {
            "fused" => Ok(Self::FUSED),
            "plain" => Ok(Self::PLAIN),
            names => {
                let kernels: Result<Self, _> =
                    names.split(['+', ',']).map(|name| name.trim().parse::<Kernel>()).collect();
                kernels.map_err(|_| "fused, plain, auto, or some of render+norm+loss+update")
            }
        }
    }
}

impl fmt::Display for KernelChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::FUSED => f.write_str("fused"),
            Self::PLAIN => f.write_str("plain"),
            some => f.write_str(&Vec::from_iter(some.iter().map(|kernel| kernel.to_string())).join("+")),
        }
    }
}

impl From<KernelChoice> for String {
    fn from(choice: KernelChoice) -> Self {
        choice.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::KernelChoice;

    #[test]
    fn a_set_of_kernels_has_one_spelling() {
        let written = |text: &str| KernelChoice::try_from(text.to_owned()).ok().map(String::from);
        assert_eq!(written("Loss, render").as_deref(), Some("render+loss"));
        assert_eq!(written("update+loss+norm+render").as_deref(), Some("fused"));
        assert_eq!(written("PLAIN").as_deref(), Some("plain"));
        assert_eq!([written(""), written("norm+"), written("conv")], [None, None, None]);
    }
}
