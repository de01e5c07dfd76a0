//! Converts imported Markdown for our records. It keeps its words, links and emphasis, but holds no
//! HTML, and can neither start a section nor hide one.

use crate::records::markdown::{LEAD, Outline};
use crate::text::{list_with, one_line, pattern};
use pulldown_cmark::{Event, Parser};

/// One line, with any HTML escaped.
pub fn line(markdown: &str) -> String {
    let text = format!("{LEAD}{}", one_line(&pattern!(r"(?i)<br ?/?>").replace_all(markdown, " ")));
    let (mut safe, mut done) = (String::new(), LEAD.len());
    for (_, span) in Parser::new(&text).into_offset_iter().filter(|(event, _)| matches!(event, Event::InlineHtml(_))) {
        safe += &text[done..span.start];
        safe += &text[span.clone()].replace('<', "&lt;");
        done = span.end;
    }
    safe + &text[done..]
}

/// The same for a table's cell.
pub fn cell(markdown: &str) -> String {
    pattern!(r"\\?\|").replace_all(&line(markdown), r"\|").into_owned()
}

/// The same for the start of a paragraph or list item.
pub fn paragraph(markdown: &str) -> String {
    let text = line(markdown);
    let starts_block =
        pattern!(r"^([#>=]|<[!?/]|<[A-Za-z0-9]+(\s|$)|[-+*_]([-*_ ]*$|\s)|```|~~~|\([0-9]+\)|\[[^\]]*\]:)");
    if starts_block.is_match(&text) || Outline::parse(&text, 1).sections.len() > 1 {
        return format!("\\{text}");
    }
    pattern!(r"^([0-9]+)([.)](\s|$))").replace(&text, r"$1\$2").into_owned()
}

/// A paragraph or list item with its wrapped lines joined, or lines to keep as they are.
pub enum Block {
    Paragraph(String),
    Bullet { is_nested: bool, text: String },
    Numbered(u32, String),
    Verbatim(Vec<String>),
}

impl Block {
    pub fn text(&mut self) -> Option<&mut String> {
        match self {
            Self::Paragraph(text) | Self::Bullet { text, .. } | Self::Numbered(_, text) => Some(text),
            Self::Verbatim(_) => None,
        }
    }
}

/// Reads lines, each with whether it is inside a code fence.
pub fn blocks<'a>(lines: impl IntoIterator<Item = (&'a str, bool)>) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    let (mut is_open, mut last_number, mut list_indent) = (false, 0, None);
    for (text, is_fenced) in lines {
        let (indent, trimmed) = (text.len() - text.trim_start().len(), text.trim());
        let bullet = pattern!(r"^(?:[-*+](?:\s+|$)|[•◦·▪●○■‣\x{f0b7}]\s*)(.*)").captures(trimmed);
        // A wrapped line may happen to start with "3.", but rarely with exactly the next number of the list.
        let numbered = pattern!(r"^([0-9]{1,3})[.)](?:\s+|$)(.*)").captures(trimmed).and_then(|found| {
            let number = found[1].parse().ok().filter(|number| [1, last_number + 1].contains(number))?;
            Some((number, found[2].to_owned()))
        });
        let block = if is_fenced || (trimmed.starts_with('|') && trimmed.ends_with('|')) {
            match blocks.last_mut() {
                Some(Block::Verbatim(kept)) => kept.push(text.to_owned()),
                _ => blocks.push(Block::Verbatim(vec![text.to_owned()])),
            }
            continue;
        } else if trimmed.is_empty() || pattern!(r"^([-*_] ?){3,}$").is_match(trimmed) {
            // A bullet or number alone on a line takes the next line as its text.
            is_open &= blocks.last_mut().and_then(Block::text).is_some_and(|text| text.is_empty());
            continue;
        } else if let Some(bullet) = bullet {
            Block::Bullet { is_nested: indent > *list_indent.get_or_insert(indent), text: bullet[1].to_owned() }
        } else if let Some((number, text)) = numbered {
            (last_number, list_indent) = (number, Some(indent));
            Block::Numbered(number, text)
        } else if let Some(open) = blocks.last_mut().filter(|_| is_open).and_then(Block::text) {
            *open = format!("{open} {trimmed}");
            continue;
        } else {
            Block::Paragraph(trimmed.to_owned())
        };
        blocks.push(block);
        is_open = true;
    }
    blocks
}

pub fn render(blocks: &[Block]) -> String {
    let (mut markdown, mut in_list) = (String::new(), false);
    for block in blocks {
        let text = match block {
            Block::Paragraph(text) => paragraph(text),
            Block::Bullet { is_nested, text } => {
                format!("{}- {}", if *is_nested && in_list { "   " } else { "" }, paragraph(text))
            }
            Block::Numbered(number, text) => format!("{number}. {}", paragraph(text)),
            Block::Verbatim(lines) if lines.iter().all(|text| text.trim_start().starts_with('|')) => {
                list_with(lines.iter().map(|text| line(text)), "\n")
            }
            Block::Verbatim(lines) => {
                fenced(&list_with(lines.iter().filter(|text| !pattern!(r"^\s*(```|~~~)").is_match(text)), "\n"))
            }
        };
        let is_item = matches!(block, Block::Bullet { .. } | Block::Numbered(..));
        markdown.extend([if is_item && in_list { "\n" } else { "\n\n" }, &text]);
        in_list = is_item;
    }
    markdown.trim().to_owned()
}

/// A code block with a fence that nothing in the text can close.
pub fn fenced(text: &str) -> String {
    let longest = pattern!("`+").find_iter(text).map(|run| run.len()).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}
