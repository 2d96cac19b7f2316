//! An audit's report as text, JSON, Markdown or JUnit.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};

use gluestore::governance::{AuditReport, AuditRun, Finding, Gate, Severity};

use crate::common::Outcome;
use crate::common::text::{counted, printable};
use crate::output;

/// GitHub refuses a comment of more than 65,536 characters.
const MARKDOWN_BYTES: usize = 60_000;
const MARKDOWN_CELL_CHARS: usize = 300;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// A line for each finding
    Text,
    /// One object with `findings`
    Json,
    /// For a comment on a pull request
    Markdown,
    /// For a CI system's test report
    Junit,
}

#[derive(serde::Serialize)]
pub struct Report<'a> {
    passed: bool,
    errors: u64,
    warnings: u64,
    infos: u64,
    #[serde(flatten)]
    run: &'a AuditRun,
    notes: &'a [String],
    waived: Vec<Finding>,
    /// The gravest first.
    #[serde(skip)]
    findings: Vec<Finding>,
    #[serde(skip)]
    gate: &'a Gate,
}

fn particulars(finding: &Finding) -> String {
    let text = if finding.detail.is_empty() { finding.message } else { &finding.detail };
    format!("{text}{}", if finding.safe_widening == Some(true) { " (a safe widening)" } else { "" })
}

fn cells(finding: &Finding) -> [String; 4] {
    let (severity, code) = (format!("{:?}", finding.severity), finding.code.to_string());
    match &finding.waiver {
        Some(reason) => [
            "Waived".to_owned(),
            code,
            finding.subject.clone(),
            format!("{reason} ({})", particulars(finding)),
        ],
        None => [severity, code, finding.subject.clone(), particulars(finding)],
    }
}

pub fn print_table<'f>(findings: impl IntoIterator<Item = &'f Finding>) -> Outcome {
    let rows = findings.into_iter().map(|finding| Ok(cells(finding).into()));
    output::columns(&["SEVERITY", "CODE", "SUBJECT", "DETAIL"], rows).map(drop)
}

/// A code span, in which nothing is markup, a link or a mention.
fn markdown(text: &str) -> String {
    let mut text = printable(text);
    if let Some((cut, _)) = text.char_indices().nth(MARKDOWN_CELL_CHARS) {
        text.replace_range(cut.., "...");
    }
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let pad = if text.contains('`') || text.is_empty() { " " } else { "" };
    // A table is split into cells before spans are read, and a backslash of the text's own must not undo the escape.
    format!("{fence}{pad}{}{pad}{fence}", text.replace("\\|", "\\ |").replace('|', "\\|"))
}

fn xml(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

impl<'a> Report<'a> {
    pub fn of(audit: &'a AuditReport, gate: &'a Gate) -> Outcome<Self> {
        let (waived, mut findings): (_, Vec<_>) =
            audit.findings()?.into_iter().partition(|found| found.waiver.is_some());
        findings.sort_by_key(|finding| (!gate.stops(finding), Reverse(finding.severity)));
        let (run, notes) = (audit.run(), audit.notes());
        let [errors, warnings, infos] =
            [Severity::Error, Severity::Warning, Severity::Info].map(|of| run.count(of));
        Ok(Self { passed: !audit.fails(gate), errors, warnings, infos, run, notes, waived, findings, gate })
    }

    fn all(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(&self.waived)
    }

    fn verdict(&self) -> &str {
        if self.passed { "passed" } else { "failed" }
    }

    fn totals(&self) -> String {
        let waived =
            if self.waived.is_empty() { String::new() } else { format!(", {} waived", self.waived.len()) };
        let (errors, warnings) = (counted(self.errors, "error"), counted(self.warnings, "warning"));
        format!(
            "{errors}, {warnings}, {} info{waived} in {}",
            self.infos,
            counted(self.run.datasets, "table")
        )
    }

    fn write_markdown(&self, out: &mut impl Write) -> io::Result<()> {
        let (source, fingerprint) = (markdown(&self.run.source), self.run.fingerprint);
        let mut page = format!(
            "## Catalog audit {}\n\n{} of {source} (`{fingerprint}`).\n",
            self.verdict(),
            self.totals()
        );
        self.notes.iter().take(10).for_each(|note| page += &format!("\nNote: {}\n", markdown(note)));
        let mut rows = self.all().peekable();
        if rows.peek().is_some() {
            page += "\n| Severity | Code | Subject | Detail |\n|---|---|---|---|\n";
        }
        while let Some(finding) = rows.next_if(|_| page.len() < MARKDOWN_BYTES) {
            let [severity, code, subject, detail] = cells(finding);
            let severity = if self.gate.stops(finding) { format!("**{severity}**") } else { severity };
            let detail = if detail == finding.message { detail } else { markdown(&detail) };
            page += &format!("| {severity} | {code} | {} | {detail} |\n", markdown(&subject));
        }
        if let more @ 1.. = rows.count() {
            page += &format!("\n{more} more are left out; `--format json` has them all.\n");
        }
        out.write_all(page.as_bytes())
    }

    /// A finding is a test that fails, passes or is skipped. One more always passes, as an empty report counts as lost.
    fn write_junit(&self, out: &mut impl Write) -> io::Result<()> {
        let failures = self.findings.iter().filter(|finding| self.gate.stops(finding)).count();
        let counts = format!(
            r#"tests="{}" failures="{failures}" errors="0" skipped="{}""#,
            self.all().count() + 1,
            self.waived.len()
        );
        writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(out, "<testsuites {counts}>\n<testsuite name=\"gluestore audit\" {counts}>")?;
        let summary = xml(&format!("{} of {} ({})", self.totals(), self.run.source, self.run.fingerprint));
        writeln!(
            out,
            r#"<testcase classname="audit" name="ran"><system-out>{summary}</system-out></testcase>"#
        )?;
        for finding in self.all() {
            let (section, code, message) = (finding.section, finding.code, xml(finding.message));
            let (severity, detail) = (finding.severity, xml(&particulars(finding)));
            let body = match &finding.waiver {
                Some(reason) => format!(r#"<skipped message="{}"/>"#, xml(reason)),
                None if self.gate.stops(finding) => {
                    format!(r#"<failure type="{code}" message="{message}">{detail}</failure>"#)
                }
                None => format!("<system-out>{severity:?}: {detail}</system-out>"),
            };
            writeln!(
                out,
                r#"<testcase classname="{section:?}.{code}" name="{}">{body}</testcase>"#,
                xml(&finding.subject)
            )?;
        }
        writeln!(out, "</testsuite>\n</testsuites>")
    }

    pub fn print(&self, format: Format) -> Outcome {
        let mut out = BufWriter::new(io::stdout());
        match format {
            Format::Json => output::json_with_list(self, "findings", self.findings.iter().map(Ok))?,
            Format::Markdown => self.write_markdown(&mut out)?,
            Format::Junit => self.write_junit(&mut out)?,
            Format::Text => {
                print_table(self.all())?;
                let (source, fingerprint) = (&self.run.source, self.run.fingerprint);
                output::line(&printable(&format!(
                    "Audit {}: {} of {source} ({fingerprint}).",
                    self.verdict(),
                    self.totals()
                )))?;
            }
        }
        Ok(out.flush()?)
    }
}
