//! What the rules need from Markdown: named sections, headings and citations.

use crate::text::{one_line, pattern};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use std::fmt;

pub const SCOPE: &str = "Scope";
pub const DONE: &str = "Definition of done";
pub const SYMPTOM: &str = "Symptom";
pub const HYPOTHESES: &str = "Hypotheses tried";
pub const SOURCES: &str = "Sources consulted";
pub const DECISION: &str = "Decision requested";
pub const RESOLUTION: &str = "Resolution";
pub const FOLLOW_UPS: &str = "Follow-ups";
pub const SPEED: &str = "Speed records";
pub const SECTIONS: [&str; 9] = [SCOPE, DONE, SPEED, SYMPTOM, HYPOTHESES, SOURCES, DECISION, RESOLUTION, FOLLOW_UPS];

/// The structure of a Markdown text.
#[derive(Debug, Default)]
pub struct Outline {
    /// The text before any named section, under the name "", and then each named one.
    pub sections: Vec<Section>,
    pub headings: Vec<String>,
    pub citations: Vec<Citation>,
}

#[derive(Debug)]
pub struct Section {
    pub name: &'static str,
    pub line: usize,
    /// Where the section ends in the text that was parsed.
    pub end: usize,
    pub text: String,
}

/// A relative link, or a numbered section of a file.
#[derive(Clone, Debug)]
pub struct Citation {
    pub file: String,
    pub part: Part,
    pub is_link: bool,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Whole,
    Anchor(String),
    Section(String),
}

impl fmt::Display for Citation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.part {
            Part::Whole => write!(f, "{}", self.file),
            Part::Anchor(anchor) => write!(f, "{}#{anchor}", self.file),
            Part::Section(number) => write!(f, "{} sec. {number}", self.file),
        }
    }
}

impl Citation {
    /// The citation that a link makes, unless it leaves the repository.
    pub fn of_link(target: &str, line: usize) -> Option<Self> {
        if target.is_empty() || target.starts_with("//") || pattern!(r"^[A-Za-z][A-Za-z0-9+.-]*:").is_match(target) {
            return None;
        }
        let target = percent_decoded(target);
        let (file, part) = match target.split_once('#') {
            Some((file, anchor)) => (file, Part::Anchor(anchor.to_owned())),
            None => (&*target, Part::Whole),
        };
        Some(Self { file: file.split('?').next().unwrap_or(file).to_owned(), part, is_link: true, line })
    }
}

pub fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Finds the line of an offset without counting from the start each time.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(at, _)| at).collect())
    }

    /// Counted from 0.
    pub fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset)
    }
}

impl Outline {
    /// Reads a text that starts at `first_line` of its file.
    pub fn parse(text: &str, first_line: usize) -> Self {
        let lines = Lines::of(text);
        let mut outline = Self::default();
        // The words without markup, and the line on which each piece of them stood.
        let (mut prose, mut origins) = (String::new(), Vec::new());
        // Each section's name, the start of its label, and the start of its text.
        let mut labels = vec![("", 0, 0)];
        let (mut label_start, mut in_code, mut link) = (0, false, None);
        for (event, span) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            let line = first_line + lines.at(span.start);
            origins.push((prose.len(), line));
            match event {
                Event::Start(Tag::CodeBlock(_)) => in_code = true,
                Event::End(TagEnd::CodeBlock) => in_code = false,
                Event::Start(Tag::Heading { .. }) => label_start = prose.len(),
                Event::End(TagEnd::Heading(_)) => {
                    labels.extend(section_name(&prose[label_start..]).map(|name| (name, span.start, span.end)));
                    outline.headings.push(prose[label_start..].to_owned());
                    prose.push('\n');
                }
                Event::Start(Tag::Strong) => {
                    let start = text[..span.start].rfind('\n').map_or(0, |end| end + 1);
                    if text[start..span.start].chars().all(|c| " -*+•".contains(c)) {
                        let end = span.end + usize::from(text[span.end..].starts_with(':'));
                        labels.extend(section_name(&text[span]).map(|name| (name, start, end)));
                    }
                }
                Event::Start(Tag::Link { dest_url, link_type, .. } | Tag::Image { dest_url, link_type, .. }) => {
                    link = Citation::of_link(&dest_url, line).filter(|_| link_type != pulldown_cmark::LinkType::Email);
                }
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    // "[the guide](GUIDE.md) sec. 6" cites a section of the link's target.
                    if let Some(link) = link.take() {
                        prose.extend([" ", &link.file]);
                        outline.citations.push(link);
                    }
                }
                Event::Text(words) if !in_code => prose.push_str(&words),
                Event::Code(code) => prose.push_str(if code.contains(' ') { "…" } else { &code }),
                Event::SoftBreak | Event::HardBreak => prose.push(' '),
                Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::TableCell) => prose.push('\n'),
                _ => {}
            }
        }
        for (offset, file, number) in section_references(&prose) {
            let line = origins[origins.partition_point(|&(start, _)| start <= offset) - 1].1;
            outline.citations.push(Citation { file, part: Part::Section(number), is_link: false, line });
        }
        for (index, &(name, label, start)) in labels.iter().enumerate() {
            let end = labels.get(index + 1).map_or(text.len(), |next| next.1).max(start);
            let text = text[start..end].to_owned();
            outline.sections.push(Section { name, line: first_line + lines.at(label), end, text });
        }
        outline
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// What the sections of this name say, whatever their wrapping, bullets and comments.
    pub fn words(&self, name: &str) -> Vec<String> {
        self.sections.iter().filter(|section| section.name == name).flat_map(|section| words(&section.text)).collect()
    }
}

pub fn words(text: &str) -> Vec<String> {
    let visible = pattern!(r"(?s)<!--.*?(-->|\z)|(?m)^[ \t]*[-*+•][ \t]").replace_all(text, " ");
    visible.split_whitespace().map(str::to_owned).collect()
}

/// The paragraphs and list items of a text, each on one line, without comments, bullets, numbers and check boxes.
pub fn items(text: &str) -> Vec<String> {
    let visible = pattern!(r"(?s)<!--.*?(-->|\z)").replace_all(text, " ");
    let starts = pattern!(r"(?m)^[ \t]*$|^[ \t]*(?:[-*+•]|[0-9]+[.)])[ \t]+(?:\[[ xX]\][ \t])?");
    starts.split(&visible).map(one_line).filter(|item| !item.is_empty()).collect()
}

/// The letters of a label, in lower case: what is left of it without emoji, numbers and punctuation.
pub fn letters(label: &str) -> String {
    label.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase()
}

fn section_name(label: &str) -> Option<&'static str> {
    let label = letters(label.split('(').next().unwrap_or(label));
    SECTIONS.into_iter().find(|name| letters(name).trim_end_matches('s') == label.trim_end_matches('s'))
}

/// The offset, file and number of each "GUIDE.md sec. 6.5" and "section 6.5 of GUIDE.md".
fn section_references(prose: &str) -> Vec<(usize, String, String)> {
    if !prose.to_lowercase().contains(".md") {
        return Vec::new();
    }
    let file_first =
        pattern!(r"(?i)(?<file>[^\s(\[\x22'“]+\.md),? \(?(?:sec\.?|sect\.|sections?|§) ?(?<n>[0-9]+(?:\.[0-9]+)*)");
    let number_first = pattern!(
        r"(?i)(?:sec\.?|section|§) ?(?<n>[0-9]+(?:\.[0-9]+)*) (?:of|in) (?:the )?(?<file>[^\s(\[\x22'“]+\.md)"
    );
    let found = file_first.captures_iter(prose).chain(number_first.captures_iter(prose));
    found
        .filter(|found| !found["file"].contains("://"))
        .filter_map(|found| Some((found.name("n")?.start(), found["file"].to_owned(), found["n"].to_owned())))
        .collect()
}

/// A user's words as one line of Markdown that shows just those words.
pub fn literal(text: &str) -> String {
    pattern!(r"[\\`*\[\]<|&~]|\b_|_\b|^[#>+=-]").replace_all(&one_line(text), r"\$0").into_owned()
}

/// A user's words as one line of Markdown that keeps links and emphasis, but starts no block, cell or HTML.
pub fn inline(text: &str) -> String {
    let text = one_line(text);
    pattern!(r"\\[<|]|[<|]|^[#>+=*~-]|^```")
        .replace_all(&text, |found: &regex::Captures<'_>| {
            if found[0].starts_with('\\') { format!(r"\\{}", &found[0]) } else { format!(r"\{}", &found[0]) }
        })
        .into_owned()
}

/// After a word, whatever a text starts with is read as part of a paragraph.
pub const LEAD: &str = "x ";

/// The words of one line of Markdown, without the markup.
pub fn plain(markdown: &str) -> String {
    let (text, mut words) = (format!("{LEAD}{}", one_line(markdown)), String::new());
    for event in Parser::new(&text) {
        match event {
            Event::InlineHtml(html) if pattern!(r"(?i)^<(br|/?a)\b").is_match(&html) => words.push(' '),
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => words.push_str(&text),
            _ => {}
        }
    }
    one_line(words.strip_prefix(LEAD.trim()).unwrap_or(&words))
}

/// A table whose cells show just their text.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("\n| {} |", cells.map(|cell| cell_text(&cell)).join(" | "));
    format!("| {} |\n|{}{}", header.join(" | "), "---|".repeat(N), rows.into_iter().map(line).collect::<String>())
}

/// No block starts in a cell, so a sign needs no escape there.
fn cell_text(text: &str) -> String {
    pattern!(r"^\\([+-])").replace(&literal(text), "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sections_read_alike_in_every_style() {
        for text in ["## Symptom\nIt fell.\n", "### 🔥 SYMPTOM:\n\n* It\n  fell.\n", "- **symptom**: It fell.\n"] {
            assert_eq!(Outline::parse(text, 1).words(SYMPTOM), ["It", "fell."], "{text}");
        }
        assert!(Outline::parse("```\n## Symptom\n```\n", 1).section(SYMPTOM).is_none());
    }

    #[test]
    fn citations_are_found_at_their_lines_and_not_in_code() {
        let text =
            "See `GUIDE.md`\nsec. 6.5, section 2 of docs/a.md and [b](b%20c.md#top).\n\n`X.md sec. 1` <https://x.org>";
        let found: Vec<_> = Outline::parse(text, 10).citations.iter().map(|c| format!("{}: {c}", c.line)).collect();
        assert_eq!(found, ["11: b c.md#top", "11: GUIDE.md sec. 6.5", "11: docs/a.md sec. 2"]);
    }

    #[test]
    fn literal_text_renders_as_itself() {
        for text in ["<script>a|b</script>", "# [x](../y) *z* `w` _v_ &amp; \\<b>", "snake_case - a"] {
            assert_eq!(Outline::parse(&format!("# {}", literal(text)), 1).headings, [text]);
        }
    }
}
