//! A commit message: its subject and trailers.

use crate::text::pattern;

pub struct Message {
    pub subject: String,
    trailers: Vec<(String, String)>,
}

impl Message {
    /// Trailers are read from the last paragraph, and from earlier ones for as long as they hold nothing else:
    /// `git commit -m A -m B` makes a paragraph of each.
    pub fn parse(text: &str) -> Self {
        let (subject, body) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
        let paragraphs: Vec<&str> = pattern!(r"\n[ \t]*\n").split(body.trim()).collect();
        let mut trailers = Vec::new();
        for (index, paragraph) in paragraphs.iter().rev().enumerate() {
            let (mut found, mut only_trailers) = (Vec::<(String, String)>::new(), true);
            for line in paragraph.lines() {
                let pair = line.split_once(':').filter(|(key, _)| key.chars().all(|c| c.is_alphanumeric() || c == '-'));
                match (pair, found.last_mut()) {
                    (Some((key, value)), _) => found.push((key.to_owned(), value.trim().to_owned())),
                    (None, Some((_, value))) if line.starts_with([' ', '\t']) => value.extend([" ", line.trim()]),
                    _ => only_trailers = false,
                }
            }
            if only_trailers || index == 0 {
                trailers.extend(found);
            }
            if !only_trailers {
                break;
            }
        }
        Self { subject: subject.trim().to_owned(), trailers }
    }

    pub fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.trailers.iter().filter(move |(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| &**value)
    }

    pub fn all_values(&self) -> impl Iterator<Item = &str> {
        self.trailers.iter().map(|(_, value)| &**value)
    }

    /// What the trailers of one key list, less `none` and the prose after a `;`.
    pub fn items<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        let listed = self.values(key).flat_map(|value| value.split(';').next().unwrap_or("").split(','));
        listed
            .map(|item| item.trim().trim_matches('`'))
            .filter(|item| !item.is_empty() && !item.eq_ignore_ascii_case("none"))
    }
}
