//! A commit message: its subject and trailers.

use super::policy::Trailer;
use super::scalars::WpId;
use crate::text::pattern;

pub struct Message {
    pub subject: String,
    /// The trailers at the end of the message.
    pub trailers: Trailers,
    /// The other groups of trailers, in their order: those above a footer, and those of squashed commits.
    pub earlier: Vec<Trailers>,
    body: String,
}

/// The trailers of one commit.
#[derive(Default)]
pub struct Trailers(Vec<(String, String)>);

/// The `Key: value` lines of a paragraph, and whether it holds nothing else.
fn paragraph_trailers(paragraph: &str) -> (Vec<(String, String)>, bool) {
    let (mut found, mut only_trailers) = (Vec::<(String, String)>::new(), true);
    for line in paragraph.lines() {
        let pair = line.split_once(':').filter(|(key, _)| key.chars().all(|c| c.is_alphanumeric() || c == '-'));
        match (pair, found.last_mut()) {
            (Some((key, value)), _) => found.push((key.to_owned(), value.trim().to_owned())),
            (None, Some((_, value))) if line.starts_with([' ', '\t']) => value.extend([" ", line.trim()]),
            _ => only_trailers = false,
        }
    }
    (found, only_trailers)
}

/// `git merge --squash` indents the messages that it quotes.
fn unindented(paragraph: &str) -> String {
    let indent = &paragraph[..paragraph.len() - paragraph.trim_start_matches([' ', '\t']).len()];
    crate::text::list_with(paragraph.lines().map(|line| line.strip_prefix(indent).unwrap_or(line)), "\n")
}

impl Message {
    pub fn parse(text: &str) -> Self {
        let (subject, body) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
        let mut paragraphs: Vec<&str> = pattern!(r"\n(?:[ \t]*\n)+").split(body.trim()).collect();
        // `git commit -m A -m B` makes a paragraph of each trailer, so the last group may be several paragraphs.
        let mut trailers = Trailers::default();
        while let Some(paragraph) = paragraphs.last() {
            let (found, only_trailers) = paragraph_trailers(paragraph);
            if found.is_empty() || !(only_trailers || trailers.0.is_empty()) {
                break;
            }
            trailers.0.extend(found);
            paragraphs.pop();
            if !only_trailers {
                break;
            }
        }
        let mut earlier = vec![Trailers::default()];
        for paragraph in paragraphs {
            let (found, only_trailers) = paragraph_trailers(&unindented(paragraph));
            let ours = found.iter().filter(|(key, _)| key.parse::<Trailer>().is_ok()).count();
            // One line such as "Gate: it was red" among other lines is prose.
            match earlier.last_mut() {
                Some(group) if only_trailers || ours > 1 => group.0.extend(found),
                _ => earlier.push(Trailers::default()),
            }
        }
        earlier.retain(|group| !group.0.is_empty());
        Self { subject: subject.trim().to_owned(), trailers, earlier, body: body.to_owned() }
    }

    pub fn groups(&self) -> impl DoubleEndedIterator<Item = &Trailers> {
        self.earlier.iter().chain([&self.trailers])
    }

    /// Whether the subject is conventional, or the message squashes commits and quotes a conventional subject.
    pub fn is_conventional(&self) -> bool {
        let conventional = pattern!(r#"^(?:[A-Za-z]+(?:\([^()]+\))?!?: +[^ ]|(?:Revert|Reapply) ")"#);
        let is_squash = pattern!(r"^Squashed commit of the following:$|\([#!][0-9]+\)$").is_match(&self.subject);
        let mut quoted = self.body.lines().filter_map(|line| line.strip_prefix("* ").or(line.strip_prefix("    ")));
        let is_subject = |line: &str| line.split(':').next().is_some_and(|key| key.parse::<Trailer>().is_err());
        conventional.is_match(&self.subject)
            || (is_squash && quoted.any(|line| conventional.is_match(line) && is_subject(line)))
    }

    /// The work package of each commit that the message stands for, unless one of them has none.
    pub fn work_packages(&self) -> Vec<WpId> {
        let named = self.groups().filter(|group| group.has("WP"));
        named.map(|group| group.items("WP").next()?.parse().ok()).collect::<Option<_>>().unwrap_or_default()
    }

    /// Whether it is worded as git and the forges word a revert. Only the change itself can show that it is one.
    pub fn claims_revert(&self) -> bool {
        pattern!(r#"^(?:Revert|Reapply) ""#).is_match(&self.subject) || self.body.contains("This reverts commit ")
    }
}

impl Trailers {
    fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| &**value)
    }

    /// Whether a trailer of this key names something, or says `none`.
    pub fn has(&self, key: &str) -> bool {
        self.values(key).any(|value| !value.is_empty() && !value.starts_with(';'))
    }

    pub fn all_values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, value)| &**value)
    }

    /// What the trailers of one key list, without `none` and the prose after a `;`.
    pub fn items<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        let listed = self.values(key).flat_map(|value| value.split(';').next().unwrap_or("").split(','));
        listed
            .map(|item| item.trim().trim_matches('`'))
            .filter(|item| !item.is_empty() && !item.eq_ignore_ascii_case("none"))
    }
}
