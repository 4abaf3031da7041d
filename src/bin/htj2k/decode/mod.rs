//! `htj2k decode`: from HTJ2K, in a container or bare, to Y4M or raw samples.

mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use gst::prelude::*;
use gsthtj2k::metrics::DecStatsReport;

use self::writer::{Kind, Writer};
use crate::output::Outputs;
use crate::{launch, runner, text};

/// Decodes HTJ2K, in a container or bare, to Y4M or raw samples.
///
/// Damaged frames are written as far as they can be decoded. The status is 0 only if every frame was whole.
#[derive(clap::Args)]
pub struct Arguments {
    /// - is standard input
    input: PathBuf,
    /// A .y4m file, - for Y4M on standard output, or a .raw file: each frame's components one after another, with a
    /// byte for each sample up to 8 bits, and else two, little-endian
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The finest levels to leave out. Each halves the width and the height
    #[arg(long, value_name = "N", default_value_t = 0)]
    reduce: u32,
    /// Convert to this format, by GStreamer's name. Y4M needs that for RGB
    #[arg(long, value_parser = ["I420", "I420_10LE", "I420_12LE", "Y42B", "I422_10LE", "I422_12LE", "Y444",
        "Y444_10LE", "Y444_12LE", "Y444_16LE", "GRAY8", "GRAY16_LE"])]
    format: Option<String>,
    #[command(flatten)]
    options: runner::Options,
    /// More properties of htj2kdec
    #[arg(value_name = "PROPERTY=VALUE")]
    properties: Vec<String>,
}

pub fn decode(arguments: &Arguments) -> Result<()> {
    let Arguments { input, output, .. } = arguments;
    let kind = match output.extension().and_then(|extension| extension.to_str()) {
        Some("raw") => Kind::Raw,
        Some("y4m") => Kind::Y4m,
        _ if output == "-" => Kind::Y4m,
        _ => bail!("the output must be a .y4m file, a .raw file or -"),
    };
    let pipeline = pipeline(arguments)?;
    let named = |name| pipeline.by_name(name).context("the elements' names cannot be set");
    let (decoder, sink) = (named("decoder")?, named("output")?);
    if input != "-" {
        std::fs::File::open(input).with_context(|| format!("cannot read {}", input.display()))?;
        named("input")?.set_property("location", utf8(input)?);
    }
    if output != "-" {
        sink.set_property("location", utf8(output)?);
        let source = if input == "-" { "/dev/fd/0".into() } else { input.clone() };
        Outputs::new(vec![source], arguments.options.overwrite).create(output)?;
    }
    write_frames(&named("writer")?, &decoder, kind, arguments.format.is_some());
    let (flaw, was_linked) = (watch_for_flaws(&pipeline), Arc::new(OnceLock::new()));
    let linked = was_linked.clone();
    decoder.sink_pads()[0].connect_linked(move |_, _| _ = linked.set(()));

    let played = runner::run(&pipeline, &arguments.options);
    let stats = DecStatsReport::from_structure(&decoder.property::<gst::Structure>("stats")).unwrap_or_default();
    if output != "-" && std::fs::metadata(output).is_ok_and(|file| file.is_file() && file.len() == 0) {
        std::fs::remove_file(output).ok();
    }
    if was_linked.get().is_some() { played } else { played.context("found no JPEG 2000 video in the input") }?;
    ensure!(!runner::was_stopped(), "stopped by a signal, so the output is not complete");
    ensure!(stats.frames_damaged == 0, "the input has damaged frames: {}", stats.frames_damaged);
    ensure!(stats.common.frame_count > 0, "the input has no frames");
    flaw.get().map_or(Ok(()), |flaw| bail!("the input is damaged: {flaw}"))
}

fn utf8(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the name {} is not UTF-8", path.display()))
}

fn pipeline(Arguments { input, output, reduce, format, properties, .. }: &Arguments) -> Result<gst::Pipeline> {
    let source = if input == "-" { "fdsrc" } else { "filesrc" };
    let convert = format.as_ref().map(|format| format!("videoconvert n-threads=0 ! video/x-raw,format={format} !"));
    let sink = if output == "-" { "fdsink" } else { "filesink" };
    launch::parse(&[format!(
        "{source} name=input blocksize=1048576 ! parsebin ! htj2kdec name=decoder reduce={reduce} {} ! video/x-raw ! {} \
         identity name=writer ! {sink} name=output sync=false",
        properties.join(" "),
        convert.unwrap_or_default(),
    )])
}

/// Replaces each frame that leaves `element` by its bytes in the file.
fn write_frames(element: &gst::Element, decoder: &gst::Element, kind: Kind, is_converted: bool) {
    let (writer, coded) =
        (Mutex::new(Writer::new(kind)), decoder.static_pad("sink").expect("a decoder has a sink pad"));
    let pad = element.static_pad("src").expect("identity has a source pad");
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, probe| {
        let (Some(buffer), Some(caps)) = (probe.buffer(), pad.current_caps()) else { return gst::PadProbeReturn::Ok };
        let coded = coded.current_caps().filter(|_| !is_converted);
        match writer.lock().unwrap().frame(buffer, &caps, coded.as_ref().and_then(|caps| caps.structure(0))) {
            Ok(bytes) => probe.data = Some(gst::PadProbeData::Buffer(bytes)),
            Err(error) => {
                let element = pad.parent_element().expect("the pad is the element's");
                gst::element_error!(element, gst::StreamError::Format, ("{error}"));
                probe.flow_res = Err(gst::FlowError::Eos);
                return gst::PadProbeReturn::Handled;
            }
        }
        gst::PadProbeReturn::Ok
    });
}

/// Keeps the first warning that data was skipped or cut short.
fn watch_for_flaws(pipeline: &gst::Pipeline) -> Arc<OnceLock<String>> {
    let (flaw, bus) = (Arc::<OnceLock<String>>::default(), pipeline.bus().expect("a pipeline has a bus"));
    let noted = flaw.clone();
    bus.enable_sync_message_emission();
    bus.connect_sync_message(Some("warning"), move |_, message| {
        let gst::MessageView::Warning(warning) = message.view() else { return };
        if let Some(gst::StreamError::Decode | gst::StreamError::Demux) = warning.error().kind() {
            noted.get_or_init(|| text::describe(message).unwrap_or_default());
        }
    });
    flaw
}
