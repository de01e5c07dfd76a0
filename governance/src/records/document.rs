//! Markdown with TOML front matter, and the TOML reading and writing that all records share.

use super::markdown::Outline;
use crate::code::Code;
use crate::text::{json, line_at};
use plumbline_findings::Finding;
use serde::{Serialize, de::DeserializeOwned};
use std::cell::OnceCell;
use std::ops::Range;
use toml_edit::{DocumentMut, visit_mut::VisitMut};

/// A work package or an escalation, as read from its file.
#[derive(Debug)]
pub struct Document<Id, Front> {
    pub id: Id,
    pub path: String,
    pub text: String,
    pub front: Front,
    front_span: Range<usize>,
    body_start: usize,
    /// Parsed on demand: most commands read the front matter of thousands of records and the body of few.
    outline: OnceCell<Outline>,
}

impl<Id, Front: DeserializeOwned> Document<Id, Front> {
    pub fn parse(id: Id, path: &str, text: String) -> Result<Self, Finding> {
        let (front_span, body_start) = split(&text).ok_or_else(|| {
            malformed("the file does not start with TOML front matter between two `+++` lines").at(path, 1)
        })?;
        let front = parse_toml(path, &text, front_span.clone())?;
        Ok(Self { id, path: path.to_owned(), text, front, front_span, body_start, outline: OnceCell::new() })
    }
}

impl<Id, Front> Document<Id, Front> {
    pub fn body(&self) -> &str {
        &self.text[self.body_start..]
    }

    pub fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::parse(self.body(), line_at(&self.text, self.body_start)))
    }

    /// Places a finding at the line that sets `key`, or opens the table of that name.
    pub fn locate(&self, finding: Finding, key: &str) -> Finding {
        let mut lines = self.text[..self.body_start].lines();
        let line = lines.position(|line| line.trim_start_matches([' ', '\t', '[']).starts_with(key));
        finding.at(&self.path, line.unwrap_or(0) + 1)
    }

    /// `file`, which has this record's body, with the text of one section replaced by `edit` of it.
    pub fn with_section(&self, file: &str, name: &str, edit: impl FnOnce(&str) -> String) -> String {
        let Some(section) = self.outline().section(name) else {
            return format!("{}\n\n## {name}\n\n{}\n", file.trim_end(), edit("").trim());
        };
        let end = file.len() - self.body().len() + section.end;
        let (head, tail) = (&file[..end - section.text.len()], &file[end..]);
        format!(
            "{}\n\n{}\n{}{tail}",
            head.trim_end(),
            edit(&section.text).trim(),
            if tail.is_empty() { "" } else { "\n" }
        )
    }

    /// The file with the keys in `unset` gone and those of `fields` that are not null set. Comments and order stay.
    pub fn with_front(&self, fields: &serde_json::Value, unset: &[&str]) -> anyhow::Result<String> {
        let fields = &without_nulls(fields);
        let mut front: DocumentMut = self.text[self.front_span.clone()].parse()?;
        for key in unset {
            front.remove(key);
        }
        let mut tables = DocumentMut::new();
        for (key, item) in to_toml(fields)?.iter() {
            match (front.get_mut(key).and_then(|old| old.as_value_mut()), item.as_value()) {
                (Some(old), Some(new)) => {
                    let comments = old.decor().clone();
                    *old = new.clone();
                    *old.decor_mut() = comments;
                }
                (None, Some(_)) => front[key] = item.clone(),
                (_, None) => {
                    front.remove(key);
                    tables[key] = item.clone();
                }
            }
        }
        let tables = if tables.is_empty() { String::new() } else { format!("\n{}", tables.to_string().trim_start()) };
        Ok(format!("{}{front}{tables}{}", &self.text[..self.front_span.start], &self.text[self.front_span.end..]))
    }
}

/// TOML has no null.
fn without_nulls(value: &serde_json::Value) -> serde_json::Value {
    let Some(object) = value.as_object() else { return value.clone() };
    object
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.clone(), without_nulls(value)))
        .collect()
}

/// A new file.
pub fn compose(front: &impl Serialize, body: &str) -> anyhow::Result<String> {
    Ok(format!("+++\n{}+++\n\n{body}", to_toml(front)?))
}

/// The span of the front matter and the start of the body.
fn split(text: &str) -> Option<(Range<usize>, usize)> {
    let mut offset = 0;
    let mut opening = None;
    for line in text.split_inclusive('\n') {
        match (opening, line.trim()) {
            (None, "") => {}
            (None, fence @ ("+++" | "---")) => opening = Some((fence, offset + line.len())),
            (None, _) => return None,
            (Some((fence, start)), closing) if closing == fence => return Some((start..offset, offset + line.len())),
            _ => {}
        }
        offset += line.len();
    }
    None
}

pub fn malformed(message: impl Into<String>) -> Finding {
    Finding::error(Code::Malformed, message, "correct the line; the manual's page on records gives each format")
}

/// Reads the TOML in one span of a file.
pub fn parse_toml<T: DeserializeOwned>(path: &str, text: &str, span: Range<usize>) -> Result<T, Finding> {
    toml::from_str(&text[span.clone()]).map_err(|error| {
        let offset = span.start + error.span().map_or(0, |span| span.start);
        let line = line_at(text, offset);
        let is_pasted = text.lines().nth(line - 1).is_some_and(|line| line.contains('\u{a0}'));
        let cause = if is_pasted { " (the line has no-break spaces, as text from a web page does)" } else { "" };
        malformed(format!("{}{cause}", error.message())).at(path, line)
    })
}

/// TOML in which every string takes one line, so that no text can pass for the end of the front matter.
pub fn to_toml(value: &impl Serialize) -> anyhow::Result<DocumentMut> {
    struct OneLine;
    impl VisitMut for OneLine {
        fn visit_string_mut(&mut self, node: &mut toml_edit::Formatted<String>) {
            // JSON's escapes are all TOML's too, but JSON leaves DEL bare.
            if node.value().contains('\n')
                && let Ok(toml_edit::Value::String(escaped)) = json(node.value()).replace('\x7f', "\\u007f").parse()
            {
                *node = escaped;
            }
        }
    }
    let mut document: DocumentMut = toml::to_string(value)?.parse()?;
    OneLine.visit_document_mut(&mut document);
    Ok(document)
}

/// The two sides of a file that holds git's conflict markers, ours first.
pub fn conflict_sides(text: &str) -> Option<[String; 2]> {
    let mut sides = [String::new(), String::new()];
    let (mut to, mut found) = ([true, true], false);
    for line in text.split_inclusive('\n') {
        let inside = to != [true, true];
        match line.get(..7) {
            Some("<<<<<<<") => to = [true, false],
            Some("|||||||") if inside => to = [false, false],
            Some("=======") if inside => to = [false, true],
            Some(">>>>>>>") if inside => (to, found) = ([true, true], true),
            _ => sides.iter_mut().zip(to).filter(|(_, wanted)| *wanted).for_each(|(side, _)| side.push_str(line)),
        }
    }
    found.then_some(sides)
}
