//! How one setting's value is read from text and written to TOML.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use toml::Value;

/// A flag and a line of a file both arrive as text, so the two cannot disagree.
pub trait Setting: Sized {
    /// On failure, says what was expected.
    fn parse(text: &str) -> Result<Self, String>;
    fn to_toml(&self) -> Value;
}

/// A numeric setting, whose range can be checked.
pub trait Ranged {
    type Number: PartialOrd + Display;
    fn number(&self) -> Option<&Self::Number>;

    fn check(&self, range: RangeInclusive<Self::Number>) -> Result<(), String> {
        match self.number() {
            Some(number) if !range.contains(number) => Err(span(&range)),
            _ => Ok(()),
        }
    }
}

pub fn span(range: &RangeInclusive<impl Display>) -> String {
    format!("{} to {}", range.start(), range.end())
}

macro_rules! number {
    ($type:ty, $expected:literal, $to_toml:expr) => {
        impl Setting for $type {
            fn parse(text: &str) -> Result<Self, String> {
                text.trim().parse().map_err(|_| $expected.to_owned())
            }
            fn to_toml(&self) -> Value {
                $to_toml(*self)
            }
        }
        impl Ranged for $type {
            type Number = Self;
            fn number(&self) -> Option<&Self> {
                Some(self)
            }
        }
    };
}
number!(f64, "a number with a decimal point, such as 0.5", Value::Float);
number!(usize, "a whole number that is not negative", |count| Value::Integer(count as i64));

impl Setting for bool {
    fn parse(text: &str) -> Result<Self, String> {
        text.trim().to_lowercase().parse().map_err(|_| "true or false".to_owned())
    }
    fn to_toml(&self) -> Value {
        Value::Boolean(*self)
    }
}

impl Setting for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.trim().to_lowercase())
    }
    fn to_toml(&self) -> Value {
        self.as_str().into()
    }
}

impl Setting for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
    fn to_toml(&self) -> Value {
        Value::String(self.to_string_lossy().into_owned())
    }
}

/// `None` is spelled `auto`.
impl<T: Setting> Setting for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("auto") {
            return Ok(None);
        }
        T::parse(text).map(Some).map_err(|expected| format!("{expected}, or auto"))
    }
    fn to_toml(&self) -> Value {
        self.as_ref().map_or_else(|| "auto".into(), T::to_toml)
    }
}

impl<T: Ranged> Ranged for Option<T> {
    type Number = T::Number;
    fn number(&self) -> Option<&T::Number> {
        self.as_ref()?.number()
    }
}

/// Defines a setting that is one of a few words.
macro_rules! choice {
    ($(#[$about:meta])* $name:ident { $($(#[$variant_about:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_about])* $variant),+
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $word),+ })
            }
        }

        impl $crate::config::Setting for $name {
            fn parse(text: &str) -> std::result::Result<Self, String> {
                match text.trim().to_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("one of {}", [$($word),+].join(", "))),
                }
            }
            fn to_toml(&self) -> toml::Value {
                self.to_string().into()
            }
        }
    };
}
pub(crate) use choice;
