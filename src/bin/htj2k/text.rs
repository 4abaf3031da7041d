//! Text for people, and where the command's output goes.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table};
use console::Term;
use gst::prelude::*;

/// One line, in which nothing can steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// With the names of the bins around it, since a name is unique only within its bin.
pub fn name_of(object: &gst::Object) -> String {
    match object.parent().filter(|parent| parent.parent().is_some()) {
        Some(bin) => format!("{}/{}", name_of(&bin), object.name()),
        None => object.name().into(),
    }
}

/// An error, warning or info message: who says what, and its detail without the place in the source.
pub fn complaint(message: &gst::Message) -> Option<String> {
    let fields = message.structure()?;
    let error: gst::glib::Error = fields.get("gerror").ok()?;
    let detail = fields.get::<&str>("debug").ok().and_then(|debug| debug.rsplit_once(":\n"));
    let detail = detail.map(|(_, detail)| format!(" ({})", detail.trim_end())).unwrap_or_default();
    Some(format!("{}: {error}{detail}", message.src().map(name_of).unwrap_or_default()))
}

/// At least three significant digits, for figures from 1 up.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

/// Columns without borders. Those in `figures` are set flush right.
pub fn table(header: &[&str], figures: std::ops::Range<usize>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, if figures.contains(&(column.index + 1)) { 1 } else { 2 }));
        if figures.contains(&column.index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

fn is_standard_output(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// `-` is standard output.
pub fn create(path: &Path) -> Result<Box<dyn Write + Send>> {
    if is_standard_output(path) {
        return Ok(Box::new(std::io::stdout()));
    }
    Ok(Box::new(File::create(path).with_context(|| cannot_write(path))?))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write to {}", if is_standard_output(path) { Path::new("standard output") } else { path }.display())
}

pub const CANNOT_PRINT: &str = "cannot print";

/// Standard output, unless one of these files takes it.
pub fn terminal_beside(files: &[Option<&Path>]) -> Term {
    if files.iter().flatten().any(|path| is_standard_output(path)) { Term::stderr() } else { Term::stdout() }
}

/// An indented paragraph for 80 columns, with `title` in its margin.
pub fn fact(title: &str, text: &str) -> String {
    let [first, others] = [title, ""].map(|title| format!("  {title:<9}"));
    let options = textwrap::Options::new(80).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), options.initial_indent(&first).subsequent_indent(&others)) + "\n"
}

pub fn stage_times(stages: impl Iterator<Item = (&'static str, f64)>) -> String {
    stages.map(|(name, ms)| format!("{name} {ms:.3} ms")).collect::<Vec<_>>().join(", ")
}
