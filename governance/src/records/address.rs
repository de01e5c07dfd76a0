//! Web and git addresses, reduced to what identifies them.

use super::markdown::percent_decoded;
use crate::text::pattern;
use std::fmt;

/// A host and path in lower case, with no scheme, user, port, `www.` or `.git`.
#[derive(Debug, PartialEq)]
pub struct Address {
    host: String,
    path: Vec<String>,
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        Self::find_all(text).into_iter().next()
    }

    /// Everything in a text that reads as an address.
    pub fn find_all(text: &str) -> Vec<Self> {
        let text = percent_decoded(text).to_lowercase().replace("\\/", "/");
        let address = pattern!(r"((?:[a-z0-9-]+\.)+[a-z]{2,})\.?(?::[0-9]+(?-u:\b))?([/:][a-z0-9_.~/+-]*)?");
        let parts = |found: regex::Captures<'_>| Self::new(&found[1], found.get(2).map_or("", |path| path.as_str()));
        address
            .captures_iter(&text)
            .flat_map(|found| {
                // An archive or a proxy carries another address in its path.
                let carried = found.get(2).and_then(|path| address.captures(path.as_str()));
                [Some(parts(found)), carried.map(parts)]
            })
            .flatten()
            .collect()
    }

    fn new(host: &str, path: &str) -> Self {
        let mut parts: Vec<String> = Vec::new();
        for part in path.split(['/', ':']) {
            if part == ".." {
                parts.pop();
            }
            let part = part.trim_end_matches('.').trim_end_matches(".git");
            parts.extend((!part.is_empty()).then(|| part.to_owned()));
        }
        // GitHub serves one repository under several hosts.
        let host = match host.trim_start_matches("www.") {
            "api.github.com" if parts.first().is_some_and(|first| first == "repos") => {
                parts.remove(0);
                "github.com"
            }
            "raw.githubusercontent.com" | "github.dev" => "github.com",
            other => other,
        };
        Self { host: host.to_owned(), path: parts }
    }

    /// Whether `other` is this address or lies under it, on this host or a subdomain.
    pub fn contains(&self, other: &Self) -> bool {
        let subdomain = other.host.strip_suffix(&self.host);
        subdomain.is_some_and(|rest| rest.is_empty() || rest.ends_with('.')) && other.path.starts_with(&self.path)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.path.iter().try_for_each(|part| write!(f, "/{part}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn every_spelling_of_an_address_is_recognised_and_no_neighbour() {
        let denied = Address::parse("https://github.com/Acme/").unwrap();
        let hit = |text| Address::find_all(text).iter().any(|found| denied.contains(found));
        for text in [
            "see HTTP://WWW.GitHub.com/ACME.",
            "git@github.com:acme/net.git",
            "ssh://git@github.com:22/acme/net",
            r#"{"u": "https:\/\/github.com\/%61cme"}"#,
            "https://raw.githubusercontent.com/acme/net/main/a.py",
            "https://api.github.com/repos/acme/net",
            "https://github.com/other/..//acme",
            "https://web.archive.org/web/2020/https://github.com/acme/net",
        ] {
            assert!(hit(text), "{text}");
        }
        for text in ["Acme on GitHub", "github.com/acme-fans", "notgithub.com/acme", "github.com/x/acme"] {
            assert!(!hit(text), "{text}");
        }
    }
}
