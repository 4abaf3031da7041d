//! Builds pipelines from gst-launch lines, and refuses property values that are out of range.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow};
use gst::glib::{self, LogLevels, ParamSpec};
use gst::prelude::*;
use itertools::Itertools;

/// `words` is either a whole line or a line as the shell has split it.
pub fn parse(words: &[String]) -> Result<gst::Pipeline> {
    // GObject only logs a value that is out of range, and keeps the default. Its log is the only way to find out.
    let (sender, log) = crossbeam_channel::unbounded();
    let (domain, levels) = (Some("GLib-GObject"), LogLevels::LEVEL_WARNING | LogLevels::LEVEL_CRITICAL);
    let handler =
        glib::log_set_handler(domain, levels, false, false, move |domain, level, text| match refused_value(text) {
            Some(refused) => _ = sender.send(refused),
            None => glib::log_default_handler(domain, level, Some(text)),
        });
    let flags = gst::ParseFlags::FATAL_ERRORS;
    let parsed = match words {
        [line] => gst::parse::launch_full(line, None, flags),
        _ => gst::parse::launchv_full(&words.iter().map(String::as_str).collect::<Vec<_>>(), None, flags),
    };
    glib::log_remove_handler(domain, handler);

    let element = parsed.context("wrong pipeline")?;
    let pipeline = element.downcast().map_err(|_| anyhow!("wrong pipeline: it has only one element"))?;
    let elements = elements(&pipeline);
    check_integers(&words.join(" "), &elements)?;
    if let Ok((name, value)) = log.try_recv() {
        // The log does not name the element, so the range is given only if every candidate has the same.
        let specs = elements.iter().filter_map(|element| element.find_property(&name));
        return Err(out_of_range(&name, &value, specs.map(|spec| range(&spec)).all_equal_value().ok().flatten()));
    }
    Ok(pipeline)
}

/// GStreamer wraps an integer that does not fit its type, so GObject takes `bitrate=-1` for the highest bitrate.
/// Only this plugin's elements are checked, since -1 is the usual way to write "no limit" for some others.
fn check_integers(line: &str, elements: &[gst::Element]) -> Result<()> {
    let mut current = None;
    for word in line.split(|c: char| c.is_whitespace() || c == '!') {
        let Some((name, value)) = word.split_once('=') else {
            if let Some(factory) = gst::ElementFactory::find(word) {
                let is_ours = factory.plugin_name().is_some_and(|plugin| plugin == "htj2k");
                current = elements.iter().find(|element| is_ours && element.factory().as_ref() == Some(&factory));
            }
            continue;
        };
        if let Some(range) = current.and_then(|element| range(&element.find_property(name)?))
            && value.parse::<i128>().is_ok_and(|value| !range.contains(&(value as f64)))
        {
            return Err(out_of_range(name, value, Some(range)));
        }
    }
    Ok(())
}

fn out_of_range(name: &str, value: &str, range: Option<RangeInclusive<f64>>) -> anyhow::Error {
    let range = range.map(|range| format!(": it runs from {} to {}", range.start(), range.end()));
    anyhow!("{name}={value} is out of range{}", range.unwrap_or_default())
}

/// Every element at any depth, in the order in which they were added.
pub fn elements(pipeline: &gst::Pipeline) -> Vec<gst::Element> {
    let mut elements: Vec<_> = pipeline.iterate_recurse().into_iter().flatten().collect();
    elements.reverse();
    elements
}

/// The property's name and the value, from GObject's untranslated message.
fn refused_value(log: &str) -> Option<(String, String)> {
    let (value, rest) = log.strip_prefix("value \"")?.split_once("\" of type ")?;
    let name = rest.split_once("out of range for property '")?.1.split_once('\'')?.0;
    let value = if value.contains('.') { value.trim_end_matches('0').trim_end_matches('.') } else { value };
    Some((name.into(), value.into()))
}

fn range(spec: &ParamSpec) -> Option<RangeInclusive<f64>> {
    macro_rules! range_as {
        ($($kind:ident),+) => {
            None$(.or(spec.downcast_ref::<glib::$kind>().map(|spec| spec.minimum() as f64..=spec.maximum() as f64)))+
        };
    }
    range_as!(ParamSpecInt, ParamSpecUInt, ParamSpecInt64, ParamSpecUInt64, ParamSpecFloat, ParamSpecDouble)
}
