//! An entry before it is written.

use crate::project::Project;
use crate::records::document::compose;
use crate::records::escalation::{Front, Request, Trigger};
use crate::records::markdown::{DECISION, FOLLOW_UPS, HYPOTHESES, RESOLUTION, SOURCES, SYMPTOM, literal};
use crate::records::scalars::EntryId;
use crate::records::work_package::WorkPackage;
use crate::repo::writer::FileWrite;
use crate::text::list_with;
use anyhow::Result;

/// All lines but the title are Markdown.
#[derive(Default)]
pub struct Draft {
    pub title: String,
    pub request: Request,
    pub symptom: Vec<String>,
    pub hypotheses: Vec<String>,
    pub sources: Vec<String>,
    pub options: Vec<String>,
}

impl Draft {
    /// A draft whose first option grants the request and whose second refuses it.
    pub fn asking(title: String, request: Request) -> Self {
        let options = vec![format!("Grant: {}.", literal(&list_with(request.grants(), "; "))), "Refuse.".into()];
        Self { title, request, options, ..Self::default() }
    }

    /// The draft as the entry `id`.
    pub fn file(self, project: &Project, id: EntryId, trigger: Trigger, wp: Option<&WorkPackage>) -> Result<FileWrite> {
        let bullets = |lines: &[String], prompt: &str| match lines {
            [] => format!("<!-- {prompt} -->"),
            _ => list_with(lines.iter().map(|line| format!("- {line}")), "\n"),
        };
        let options =
            list_with(self.options.iter().zip(1..).map(|(option, number)| format!("{number}. {option}")), "\n");
        let sections = [
            (SYMPTOM, bullets(&self.symptom, "What was seen.")),
            (HYPOTHESES, bullets(&self.hypotheses, "What was tried, and what it showed.")),
            (SOURCES, bullets(&self.sources, "What was read.")),
            (DECISION, options),
            (RESOLUTION, "Pending.".into()),
            (FOLLOW_UPS, "<!-- Dated amendments go here. -->".into()),
        ];
        let body = format!(
            "# {}\n{}",
            literal(&self.title),
            sections.map(|(name, text)| format!("\n## {name}\n\n{text}\n")).concat()
        );
        let (wp, wp_uid) = (wp.map(|wp| wp.id), wp.and_then(|wp| wp.front.uid));
        let front = Front { wp, wp_uid, request: self.request, ..Front::new(self.title, trigger) };
        Ok((project.records.escalation_path(id), Some(compose(&front, &body)?)))
    }
}
