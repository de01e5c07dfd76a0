//! Reading XML elements with their lines.

use super::malformed;
use crate::Code;
use crate::dataset::numbers;
use crate::dataset::report::quoted;
use crate::dataset::source::{Lines, is_space};
use plumbline_findings::Finding;
use roxmltree::{Document, Node};
use std::path::Path;

pub(super) struct Xml<'a> {
    file: &'a Path,
    document: Document<'a>,
    lines: Lines<'a>,
    /// The bytes of white space before the document.
    skipped: usize,
}

impl<'a> Xml<'a> {
    /// The root element must be called `root`.
    pub fn parse(file: &'a Path, text: &'a str, root: &str) -> Result<Self, Finding> {
        let (lines, trimmed) = (Lines::of(text), text.trim_start_matches(is_space));
        let skipped = text.len() - trimmed.len();
        let document = Document::parse(trimmed).map_err(|error| {
            let line = match error {
                roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream => lines.at(text.len()),
                _ => lines.at(skipped) + error.pos().row as usize - 1,
            };
            let help = "export the labels again; the file may be cut short or edited by hand";
            Finding::error(Code::LabelSyntax, format!("cannot read the XML: {error}"), help).at(file, line)
        })?;
        let xml = Self { file, document, lines, skipped };
        if !is(xml.root(), root) {
            let message = format!("the file holds {}, not `{root}`", quoted(xml.root().tag_name().name()));
            return Err(xml.mark(malformed(message, "move it away from the labels"), xml.root()));
        }
        Ok(xml)
    }

    pub fn root(&self) -> Node<'_, 'a> {
        self.document.root_element()
    }

    pub fn line(&self, node: Node) -> usize {
        self.lines.at(self.skipped + node.range().start)
    }

    pub fn mark(&self, finding: Finding, node: Node) -> Finding {
        finding.at(self.file, self.line(node))
    }

    /// The coordinates in the attributes or children with these names.
    pub fn numbers<const N: usize>(&self, node: Node, names: [&str; N]) -> Result<[f64; N], Finding> {
        let mut values = [0.0; N];
        for (value, name) in values.iter_mut().zip(names) {
            let lacking = || malformed(format!("{} has no `{name}`", quoted(node.tag_name().name())), "add it");
            let parsed = text(node, name).ok_or_else(lacking).and_then(|text| numbers::coordinate(text, name));
            *value = parsed.map_err(|finding| self.mark(finding, child(node, name).unwrap_or(node)))?;
        }
        Ok(values)
    }
}

pub(super) fn is(node: Node, name: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(name)
}

pub(super) fn children<'a, 'i>(node: Node<'a, 'i>, name: &str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(move |&child| is(child, name))
}

pub(super) fn child<'a, 'i>(node: Node<'a, 'i>, name: &str) -> Option<Node<'a, 'i>> {
    children(node, name).next()
}

/// What the attribute, or else the child, with this name holds, unless that is nothing.
pub(super) fn text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    let inside = || {
        child(node, name)?
            .children()
            .filter(Node::is_text)
            .filter_map(|part| part.text())
            .find(|text| !text.trim().is_empty())
    };
    node.attribute(name).or_else(inside).map(str::trim).filter(|text| !text.is_empty())
}

pub(super) fn number(node: Node, name: &str) -> Option<f64> {
    numbers::number(text(node, name)?)
}

pub(super) fn flag(node: Node, name: &str) -> bool {
    text(node, name).is_some_and(numbers::flag)
}
