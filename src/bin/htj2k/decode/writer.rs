//! Lays out decoded frames as Y4M or as raw components.

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{Receiver, Sender};
use gst_video::prelude::*;
use gst_video::{
    VideoChromaSite, VideoColorRange, VideoFieldOrder, VideoFormat, VideoFrameRef, VideoInfo, VideoInterlaceMode,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Y4m,
    Raw,
}

pub struct Writer {
    kind: Kind,
    /// That of the first frame, which all must share.
    y4m_header: Option<String>,
    spare: (Sender<Vec<u8>>, Receiver<Vec<u8>>),
}

/// A frame's bytes, which go back to the writer. New memory for a large frame takes longer than its decoding.
struct Reused(Vec<u8>, Sender<Vec<u8>>);

impl AsRef<[u8]> for Reused {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Reused {
    fn drop(&mut self) {
        self.1.send(std::mem::take(&mut self.0)).ok();
    }
}

impl Writer {
    pub fn new(kind: Kind) -> Writer {
        Writer { kind, y4m_header: None, spare: crossbeam_channel::unbounded() }
    }

    /// `coded` are the parser's caps. Where no raw format has the codestream's depth, the decoder's is deeper.
    pub fn frame(
        &mut self,
        buffer: &gst::BufferRef,
        caps: &gst::CapsRef,
        coded: Option<&gst::StructureRef>,
    ) -> Result<gst::Buffer> {
        let info = VideoInfo::from_caps(caps)?;
        let frame = VideoFrameRef::from_buffer_ref_readable(buffer, &info)?;
        let coded = |name, most: u32| {
            coded.and_then(|fields| fields.get::<i32>(name).ok()).map_or(most, |own| most.min(own as u32))
        };
        let components = coded("num-components", info.n_components());
        let mut bytes = self.spare.1.try_recv().unwrap_or_else(|_| Vec::with_capacity(info.size() + 256));
        bytes.clear();
        let depth = if self.kind == Kind::Raw {
            coded("depth", info.comp_depth(0))
        } else {
            let header = y4m_header(&info, components)?;
            match &self.y4m_header {
                None => bytes.extend(format!("{header}\n").bytes()),
                Some(first) => {
                    ensure!(*first == header, "Y4M cannot change from '{first}' to '{header}': use a .raw file")
                }
            }
            self.y4m_header = Some(header);
            bytes.extend(b"FRAME\n");
            info.comp_depth(0)
        };
        (0..components).try_for_each(|component| append_component(&frame, component, depth, &mut bytes))?;
        Ok(gst::Buffer::from_slice(Reused(bytes, self.spare.0.clone())))
    }
}

/// The decoder gives a planar format where there is one, and else one with a whole little-endian word for each sample.
fn append_component(
    frame: &VideoFrameRef<&gst::BufferRef>,
    component: u32,
    depth: u32,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (info, index) = (frame.format_info(), component as usize);
    let (width, step) = (frame.comp_width(component) as usize, frame.comp_pstride(component) as usize);
    let (word, shift) = (info.depth()[index].div_ceil(8) as usize, info.shift()[index] + info.depth()[index] - depth);
    let (plane, stride) = (frame.plane_data(frame.comp_plane(component))?, frame.comp_stride(component) as usize);
    // GStreamer's table has wrong offsets for these two.
    let offset = match frame.format() {
        VideoFormat::P016Le => [0, 0, 2][index],
        VideoFormat::Y412Le => [2, 0, 4, 6][index],
        _ => frame.comp_poffset(component) as usize,
    };
    for y in 0..frame.comp_height(component) as usize {
        let start = y * stride + offset;
        let row = plane.get(start..start + (width - 1) * step + word).context("a row lies outside its frame")?;
        let sample = |bytes: &[u8]| u16::from_le_bytes([bytes[0], if word == 2 { bytes[1] } else { 0 }]) >> shift;
        match (step == word && shift == 0, depth) {
            (true, _) => out.extend_from_slice(row),
            (false, ..=8) => out.extend(row.chunks(step).map(|bytes| sample(bytes) as u8)),
            (false, _) => out.extend(row.chunks(step).flat_map(|bytes| sample(bytes).to_le_bytes())),
        }
    }
    Ok(())
}

fn y4m_header(info: &VideoInfo, components: u32) -> Result<String> {
    let (format, depth) = (info.format_info(), info.comp_depth(0));
    let deep = |name: &str| if depth > 8 { format!("{name}{depth}") } else { name.trim_end_matches('p').into() };
    let sampling = match (components, format.w_sub().get(1).zip(format.h_sub().get(1)).filter(|_| info.is_yuv())) {
        (1, _) => deep("mono"),
        (3, Some((1, 1))) if depth == 8 && info.chroma_site() == VideoChromaSite::MPEG2 => "420mpeg2".into(),
        (3, Some((1, 1))) if depth == 8 && info.chroma_site().contains(VideoChromaSite::COSITED) => "420paldv".into(),
        (3, Some((1, 1))) if depth == 8 => "420jpeg".into(),
        (3, Some((1, 1))) => deep("420p"),
        (3, Some((1, 0))) => deep("422p"),
        (3, Some((0, 0))) => deep("444p"),
        (3, Some((2, 0))) => "411".into(),
        (4, Some((0, 0))) if depth == 8 => "444alpha".into(),
        _ => bail!("Y4M cannot hold {}: use a .raw file, or convert with --format", info.name()),
    };
    let scan = match (info.interlace_mode(), info.field_order()) {
        (VideoInterlaceMode::Progressive, _) => 'p',
        (_, VideoFieldOrder::TopFieldFirst) => 't',
        (_, VideoFieldOrder::BottomFieldFirst) => 'b',
        _ => '?',
    };
    // 0:0 is an unknown rate.
    let ratio = |ratio: gst::Fraction| format!("{}:{}", ratio.numer(), ratio.denom() * ratio.numer().signum());
    let range = if info.colorimetry().range() == VideoColorRange::Range0_255 { "FULL" } else { "LIMITED" };
    let (width, height, rate, aspect) = (info.width(), info.height(), ratio(info.fps()), ratio(info.par()));
    Ok(format!("YUV4MPEG2 W{width} H{height} F{rate} I{scan} A{aspect} C{sampling} XCOLORRANGE={range}"))
}
