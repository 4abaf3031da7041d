//! Formats text for people.

use comfy_table::{CellAlignment, Table};
use gst::glib::translate::IntoGlib;
use gst::prelude::*;

/// Escapes control characters, so that the text is one line and cannot control a terminal.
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

/// An error, warning or info message: its source, its text, and its debug detail without the source location.
pub fn describe(message: &gst::Message) -> Option<String> {
    let fields = message.structure()?;
    let error: gst::glib::Error = fields.get("gerror").ok()?;
    let detail = fields.get::<&str>("debug").ok().and_then(|debug| debug.rsplit_once(":\n"));
    let detail = detail.map(|(_, detail)| format!(" ({})", detail.trim_end())).unwrap_or_default();
    Some(format!("{}: {error}{detail}", message.src().map(name_of).unwrap_or_default()))
}

/// A line of `--messages`, much as gst-launch-1.0 prints it.
pub fn bus_message(message: &gst::Message) -> String {
    let (source, fields) = (message.src().map(name_of).unwrap_or_default(), message.structure());
    let fields = fields.map_or("no message details".into(), ToString::to_string);
    let (number, kind) = (message.seqnum().into_glib(), format!("{:?}", message.type_()).to_lowercase());
    format!("Got message #{number} from element \"{source}\" ({kind}): {fields}")
}

/// A line of `--verbose`, much as gst-launch-1.0 prints it.
pub fn property_change(change: &gst::message::PropertyNotify) -> String {
    let (object, name, value) = change.get();
    let text = |value: &gst::glib::Value| {
        let plain = value.get::<String>().ok().or_else(|| value.get::<gst::Caps>().ok().map(|caps| caps.to_string()));
        plain.or_else(|| value.serialize().ok().map(String::from))
    };
    format!("{}: {name} = {}", object.path_string(), value.and_then(text).unwrap_or_default())
}

/// At least three significant digits, for figures from 1 up.
pub fn figure(value: f64) -> String {
    // These round up to 100.0 and 10.00, which have a digit too many.
    let decimals = [99.95, 9.995].iter().filter(|&&limit| value < limit).count();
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

/// An indented paragraph for 80 columns, with `title` in its margin.
pub fn field(title: &str, text: &str) -> String {
    let [first, others] = [title, ""].map(|title| format!("  {title:<9}"));
    let options = textwrap::Options::new(80).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), options.initial_indent(&first).subsequent_indent(&others)) + "\n"
}

pub fn stage_times(stages: impl Iterator<Item = (&'static str, f64)>) -> String {
    stages.map(|(name, ms)| format!("{name} {ms:.3} ms")).collect::<Vec<_>>().join(", ")
}
