//! An escalation log: one file of dated entries with labelled bullets.

use super::prose::{Block, blocks};
use super::{Found, Ledger, Line, heading, named};
use crate::records::escalation::Trigger;
use crate::records::markdown::{DECISION, FOLLOW_UPS, HYPOTHESES, RESOLUTION, SOURCES, SYMPTOM, plain};
use crate::records::scalars::{Date, WpId};
use crate::text::{list_with, pattern};
use std::collections::BTreeSet;

/// In the order in which they stand in an entry.
pub const SECTIONS: [&str; 6] = [SYMPTOM, HYPOTHESES, SOURCES, DECISION, RESOLUTION, FOLLOW_UPS];
const DECISION_RANK: usize = 3;
const RESOLUTION_RANK: usize = 4;
const FOLLOW_UP_RANK: usize = 5;
/// A copied heading has no `##`. It is recognised by a section label within this many lines.
const LOOK_AHEAD: usize = 8;

pub struct Entry {
    pub date: Date,
    pub wp: Option<WpId>,
    pub title: String,
    pub trigger: Trigger,
    pub answer: Answer,
    /// One for each of [`SECTIONS`].
    pub sections: [Vec<Block>; 6],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Given,
    Pending,
    /// The entry has no resolution at all.
    Absent,
}

/// The start of a section.
struct Label<'a> {
    rank: usize,
    indent: usize,
    /// It has a bullet, a `#` or bold type.
    is_marked: bool,
    is_bold: bool,
    rest: &'a str,
}

fn label(line: &Line) -> Option<Label<'_>> {
    let found = pattern!(
        r"(?xi) ^(?<indent>\s*) (?<mark>[-*+]\s+ | [•◦·▪●○■‣\x{f0b7}]\s* | \#+\s+)? (?<bold>\*\*|__)?
        (?: (symptoms?) | (hypothes[ie]s(?:\ tried)?) | (sources?\ consulted) | (decisions?\ requested) | (resolution)
          | (follow[-\ ]?ups?(?:\ [0-9][-0-9]*)?) )
        (?<rest>\s*(?:[:,(—–]|[0-9]{4}-|\*\*|__|$).*)"
    )
    .captures(&line.text)
    .filter(|_| !line.is_fenced)?;
    let (rank, name) = (0..SECTIONS.len()).find_map(|rank| Some((rank, found.get(4 + rank)?)))?;
    let is_bold = found.name("bold").is_some();
    let is_marked = is_bold || found.name("mark").is_some();
    // A follow-up keeps its label, since a section holds several.
    let start = if rank == FOLLOW_UP_RANK { name.start() } else { name.end() };
    let label = Label { rank, indent: found["indent"].len(), is_marked, is_bold, rest: &line.text[start..] };
    (is_marked || name.as_str().starts_with(char::is_uppercase)).then_some(label)
}

enum Heading<'a> {
    Entry {
        level: usize,
        date: &'a str,
        rest: String,
    },
    /// The heading of a template, or a heading that could not be read.
    NoEntry,
}

fn dated(line: &Line) -> Option<Heading<'_>> {
    let (level, text) = heading(line).unwrap_or((7, line.text.trim()));
    if pattern!(r"(?i)^\W*((<|&lt;)date(>|&gt;)|YYYY-MM-DD)").is_match(text) && !line.is_fenced {
        return Some(Heading::NoEntry);
    }
    let date = pattern!(r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}").find(text).filter(|_| !line.is_fenced)?;
    let (before, after) = (&text[..date.start()], &text[date.end()..]);
    let is_bare_heading =
        before.chars().all(|c| "*_".contains(c)) && pattern!(r"^[*_]*\s*([—–−:-]|(?i:WP))").is_match(after);
    let before = if before.contains(char::is_alphanumeric) { before } else { before.trim_matches(|c| c != '*') };
    let rest = plain(&format!("{before}{}", after.trim_start_matches([' ', '—', '–', '−', '-', ':'])));
    (level < 7 || is_bare_heading).then(|| Heading::Entry { level, date: date.as_str(), rest })
}

/// An entry or template as far as it has been read.
struct Open<'a> {
    start: usize,
    heading: Heading<'a>,
    /// Each with its line.
    labels: Vec<(usize, Label<'a>)>,
}

impl Open<'_> {
    /// Whether a label is one of the entry's own, and not a word at the start of a nested or wrapped line.
    fn takes(&self, label: &Label<'_>) -> bool {
        let Some((_, first)) = self.labels.first() else { return true };
        // In copied text, the margin can change from page to page.
        let is_next = !label.is_bold && self.labels.last().is_some_and(|(_, last)| label.rank > last.rank);
        (label.indent <= first.indent + 1 || is_next) && (label.is_marked || !first.is_marked)
    }

    /// Whether a section has to belong to a new entry.
    fn is_past(&self, label: &Label<'_>) -> bool {
        self.labels.last().is_some_and(|(_, last)| label.rank < last.rank.min(RESOLUTION_RANK) || label.rank == 0)
    }
}

pub fn read(ledger: &mut Ledger) -> Vec<Found<Entry>> {
    let (mut entries, mut faults) = (Vec::new(), Vec::new());
    for (open, end) in divide(&ledger.lines, &mut faults) {
        let Heading::Entry { level, date, rest } = &open.heading else { continue };
        let names_work = named(&ledger.path).is_some() && work_package(rest).is_some();
        if open.labels.is_empty() && !names_work {
            continue;
        }
        match entry(&ledger.lines, &open, end, *level, date, rest) {
            Ok(record) => entries.push(Found { lines: open.start..end, record }),
            Err(cause) => faults.push((open.start, cause)),
        }
    }
    let hidden = ledger
        .lines
        .iter()
        .enumerate()
        .filter(|(_, line)| line.is_fenced && pattern!(r"^## [0-9]{4}-[0-9]{2}-[0-9]{2}\b").is_match(&line.text));
    faults.extend(
        hidden.map(|(index, _)| (index, "this entry is inside a code fence: close the fence before it".into())),
    );
    entries.iter().for_each(|entry| ledger.claim(entry.lines.clone(), true));
    if named(&ledger.path).is_some() || !entries.is_empty() {
        faults.into_iter().for_each(|(line, cause)| ledger.fault(line, cause));
    }
    entries
}

/// Each entry or template, with the line before which it ends.
fn divide<'a>(lines: &'a [Line], faults: &mut Vec<(usize, String)>) -> Vec<(Open<'a>, usize)> {
    let (mut divided, mut open): (_, Option<Open<'a>>) = (Vec::new(), None);
    for (index, line) in lines.iter().enumerate() {
        let mut close = |open: &mut Option<Open<'a>>| divided.extend(open.take().map(|open| (open, index)));
        let level = match open.as_ref().map(|open| &open.heading) {
            Some(Heading::Entry { level, .. }) => *level,
            _ => 7,
        };
        if let Some(label) = label(line).filter(|label| open.as_ref().is_none_or(|open| open.takes(label))) {
            let is_resolved = |open: &Open<'_>| open.labels.iter().any(|(_, own)| own.rank == RESOLUTION_RANK);
            match &mut open {
                Some(open) if label.rank > 0 || !is_resolved(open) => open.labels.push((index, label)),
                // If it were joined to the entry before it, an open question would look resolved.
                _ if label.rank == 0 => {
                    close(&mut open);
                    open = Some(Open { start: index, heading: Heading::NoEntry, labels: vec![(index, label)] });
                    faults.push((index, "this entry has no heading such as `## 2026-09-03 — WP-154b title`".into()));
                }
                _ => {}
            }
        } else if let Some(heading) =
            dated(line).filter(|heading| starts_entry(lines, index, heading, open.as_ref(), level))
        {
            close(&mut open);
            open = Some(Open { start: index, heading, labels: Vec::new() });
        } else if heading(line).is_some_and(|(own, _)| own <= level) {
            close(&mut open);
        }
    }
    divided.extend(open.map(|open| (open, lines.len())));
    divided
}

/// A line that starts with a date may also be a wrapped one, and a lower heading a part of its entry.
fn starts_entry(lines: &[Line], index: usize, found: &Heading<'_>, open: Option<&Open<'_>>, open_level: usize) -> bool {
    let Heading::Entry { level, rest, .. } = found else { return true };
    let mut following = lines[index + 1..].iter().take(LOOK_AHEAD).take_while(|line| dated(line).is_none());
    let is_fresh = following.find_map(label).is_some_and(|next| open.is_none_or(|open| open.is_past(&next)));
    let stands_apart = index == 0 || lines[index - 1].text.trim().is_empty();
    is_fresh
        || (*level < 7 && *level <= open_level)
        || (open_level == 7 && stands_apart && work_package(rest).is_some())
}

fn work_package(text: &str) -> Option<WpId> {
    pattern!(r"(?i)\bWP[- ]?[0-9]+[a-z]?\b").find(text)?.as_str().parse().ok()
}

fn entry(lines: &[Line], open: &Open<'_>, end: usize, level: usize, date: &str, rest: &str) -> Result<Entry, String> {
    let numbers: Vec<String> = date.split(['-', '/', '.']).map(|number| format!("{number:0>2}")).collect();
    let date = numbers.join("-").parse()?;
    let first_label = open.labels.first().map_or(end, |(line, _)| *line);
    // A long heading wraps, when it is copied.
    let wrapped = lines[open.start + 1..first_label].iter().take_while(|line| !line.text.trim().is_empty());
    let wrapped: Vec<_> = wrapped.filter(|_| level == 7 && first_label < end).map(|line| plain(&line.text)).collect();
    let heading = list_with([rest].into_iter().chain(wrapped.iter().map(String::as_str)), " ");
    let title =
        pattern!(r"^(?i:WP[- ]?[0-9]+[a-z]?)(?::|\s+[—–-])?\s+(\PN)").replace(heading.trim_end_matches('¶'), "$1");

    let texts = |range: std::ops::Range<usize>| lines[range].iter().map(|line| (&*line.text, line.is_fenced));
    let mut sections: [Vec<Block>; 6] = Default::default();
    sections[0] = blocks(texts(open.start + 1 + wrapped.len()..first_label));
    let mut answer = Answer::Absent;
    let ends = open.labels.iter().skip(1).map(|(line, _)| *line).chain([end]);
    for ((start, label), end) in open.labels.iter().zip(ends) {
        let rest = if label.is_bold { pattern!(r"\*\*|__").replace(label.rest, "") } else { label.rest.into() };
        let mut following: Vec<_> = texts(start + 1..end).collect();
        let numbered =
            (label.rank == DECISION_RANK && !label.is_marked).then(|| renumbered(&rest, &following)).flatten();
        if let Some(numbered) = &numbered {
            following = numbered.iter().map(|line| (&**line, false)).collect();
        }
        let mut own = blocks([(&*rest, false)].into_iter().chain(following));
        let aside = own.first_mut().and_then(Block::text).filter(|_| label.rank != FOLLOW_UP_RANK).map(take_aside);
        own.retain_mut(|block| block.text().is_none_or(|text| !text.trim().is_empty()));
        if label.rank == RESOLUTION_RANK {
            answer = answer_in(own.first_mut().and_then(Block::text).map_or("", |text| text), aside.as_deref());
        }
        let aside = aside.filter(|aside| !aside.is_empty()).map(Block::Paragraph);
        sections[label.rank].extend(aside.into_iter().chain(own));
    }
    sections[DECISION_RANK] = with_options(std::mem::take(&mut sections[DECISION_RANK]));
    let prose = plain(&list_with(texts(open.start..end).map(|(text, _)| text), " "));
    let triggers = pattern!(r"(?i)\btrigger[ #(-]*([1-5])\b").captures_iter(&prose);
    let triggers: BTreeSet<Trigger> = triggers.filter_map(|found| found[1].parse().ok()).collect();
    let trigger = triggers.first().filter(|_| triggers.len() == 1).copied().unwrap_or(Trigger::Other);
    let title = if title.trim().is_empty() { format!("Entry of {date}") } else { title.trim().to_owned() };
    Ok(Entry { date, wp: work_package(&heading), title, trigger, answer, sections })
}

/// Chromium copies a list without its numbers: a line that ends in a colon, and then a whole sentence on each line.
fn renumbered(lead: &str, lines: &[(&str, bool)]) -> Option<Vec<String>> {
    let items: Vec<&str> = lines.iter().map(|(text, _)| text.trim()).filter(|text| !text.is_empty()).collect();
    let is_list = lead.trim_end().ends_with(':')
        && items.len() > 1
        && items.iter().all(|item| pattern!(r"^\p{L}.*[.;?]$").is_match(item));
    is_list.then(|| items.iter().zip(1..).map(|(item, number)| format!("{number}. {item}")).collect())
}

/// Takes the "(two iterations):" that follows a label off the text, and returns it without the colon.
fn take_aside(text: &mut String) -> String {
    let mut depth = 0;
    let closes = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    };
    let trimmed = text.trim();
    let length = if trimmed.starts_with('(') { trimmed.find(closes).map_or(0, |last| last + 1) } else { 0 };
    let (aside, rest) = trimmed.split_at(length);
    let aside = aside.to_owned();
    *text = rest.trim_start_matches([' ', ':', ',', '—', '–']).to_owned();
    aside
}

fn answer_in(text: &str, aside: Option<&str>) -> Answer {
    // The word may also follow a name or date that was not put in brackets.
    let is_pending = |text: &str| pattern!(r"(?i)^(?:[^.:]{0,80}:)?\P{L}*pending").is_match(text);
    match () {
        () if is_pending(text) || aside.is_some_and(is_pending) => Answer::Pending,
        () if !text.contains(char::is_alphanumeric) => Answer::Absent,
        () => Answer::Given,
    }
}

/// Turns options that run on as "(1) … (2) …" into a list, unless there is one.
fn with_options(mut section: Vec<Block>) -> Vec<Block> {
    if section.iter().any(|block| matches!(block, Block::Numbered(..))) {
        return section;
    }
    let whole = list_with(section.iter_mut().filter_map(Block::text), " ");
    if !whole.split_once("(1)").is_some_and(|(_, rest)| rest.contains("(2)")) {
        return section;
    }
    let (mut listed, mut number) = (Vec::new(), 1);
    for mut block in section {
        while let Some(text) = block.text()
            && let Some((before, after)) = text.clone().split_once(&format!("({number})"))
        {
            *text = before.trim().to_owned();
            let is_empty = text.is_empty();
            let done = std::mem::replace(&mut block, Block::Numbered(number, after.trim().to_owned()));
            listed.extend((!is_empty).then_some(done));
            number += 1;
        }
        listed.push(block);
    }
    listed
}
