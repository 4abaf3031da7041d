//! A package's three documents: the composition playlist (ST 2067-3), the packing list (ST 2067-2) and the asset map
//! (ST 429-9).

use chrono::{DateTime, SecondsFormat, Utc};
use uuid::Uuid;

use super::constraints::Edition;
use super::xml::{Element, REGISTERS, parent, text};
use crate::container::mxf::samples_before;
use crate::container::mxf::write::FileWriter;
use crate::container::{ContentLight, Ratio, Timecode};

const CREATOR: &str = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"));
const CORE_CONSTRAINTS: &str = "http://www.smpte-ra.org/ns/2067-2/2020";
const APP_2E: &str = "http://www.smpte-ra.org/schemas/2067-21/2016";

/// A finished file of the package.
pub struct Asset {
    pub id: Uuid,
    pub name: String,
    pub size: u64,
    /// SHA-1, in base64.
    pub hash: String,
}

/// What the documents say besides their assets.
pub struct Composition {
    pub title: String,
    pub content_kind: String,
    pub issued: DateTime<Utc>,
    pub edition: Edition,
    pub timecode: Timecode,
    pub content_light: Option<ContentLight>,
}

fn id(id: Uuid) -> Element {
    text("Id", id.urn())
}

fn edit_rate(rate: Ratio) -> Element {
    text("EditRate", format!("{} {}", rate.numer, rate.denom))
}

fn hash_algorithm() -> Element {
    text("HashAlgorithm", "").with([("Algorithm", "http://www.w3.org/2000/09/xmldsig#sha1")])
}

impl Composition {
    fn issue(&self) -> [Element; 3] {
        let date = self.issued.to_rfc3339_opts(SecondsFormat::Secs, false);
        [text("IssueDate", date), text("Issuer", CREATOR), text("Creator", CREATOR)]
    }

    /// `tracks` start with the picture, whose length the others are played for.
    pub fn playlist(&self, playlist_id: Uuid, tracks: &[(&FileWriter, Asset)]) -> Element {
        let picture = tracks[0].0;
        let (mut descriptors, mut sequences) = (Vec::new(), Vec::new());
        for (index, (file, asset)) in tracks.iter().enumerate() {
            let descriptor_id = Uuid::new_v4();
            descriptors.push(parent("EssenceDescriptor", [id(descriptor_id), Element::of_set(&file.descriptor())]));
            let (name, played) = match index {
                0 => ("cc:MainImageSequence", picture.units()),
                _ => (
                    "cc:MainAudioSequence",
                    samples_before(picture.units(), picture.edit_rate(), file.edit_rate().numer),
                ),
            };
            let resources = parent("ResourceList", [resource(file, asset, descriptor_id, played)]);
            sequences.push(parent(name, [id(Uuid::new_v4()), text("TrackId", Uuid::new_v4().urn()), resources]));
        }
        let segment = parent("Segment", [id(Uuid::new_v4()), parent("SequenceList", sequences)]);

        let mut children = vec![id(playlist_id), text("Annotation", &self.title)];
        children.extend(self.issue());
        children.extend([
            text("ContentTitle", &self.title),
            text("ContentKind", &self.content_kind),
            parent("EssenceDescriptorList", descriptors).with(REGISTERS),
        ]);
        children.extend(self.composition_timecode(picture.edit_rate()));
        children.extend([edit_rate(picture.edit_rate()), self.extensions(), parent("SegmentList", [segment])]);
        parent("CompositionPlaylist", children).with([
            ("xmlns", "http://www.smpte-ra.org/schemas/2067-3/2016"),
            ("xmlns:cc", CORE_CONSTRAINTS),
            ("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance"),
        ])
    }

    /// `None` where the schema cannot express it: its frames are those of the picture, and count to 59 at most.
    fn composition_timecode(&self, picture_rate: Ratio) -> Option<Element> {
        let (timecode, rate) = (self.timecode, self.timecode.rounded_rate());
        (timecode.rate == picture_rate && rate <= 60).then(|| {
            let address = address(timecode);
            let fields = [
                text("TimecodeDropFrame", timecode.drop_frame),
                text("TimecodeRate", rate),
                text("TimecodeStartAddress", address),
            ];
            parent("CompositionTimecode", fields)
        })
    }

    fn extensions(&self) -> Element {
        let light = self.content_light.into_iter().flat_map(|light| {
            [text("MaxCLL", light.max), text("MaxFALL", light.max_frame_average)]
                .map(|one| one.with([("xmlns", APP_2E)]))
        });
        let application = text("cc:ApplicationIdentification", self.edition.identification());
        parent("ExtensionProperties", [application].into_iter().chain(light))
    }

    pub fn packing_list(&self, list_id: Uuid, assets: &[Asset]) -> Element {
        let entry = |asset: &Asset| {
            let media_type = if asset.name.ends_with(".xml") { "text/xml" } else { "application/mxf" };
            let fields = [
                id(asset.id),
                text("Hash", &asset.hash),
                text("Size", asset.size),
                text("Type", media_type),
                text("OriginalFileName", &asset.name),
                hash_algorithm(),
            ];
            parent("Asset", fields)
        };
        let mut children = vec![id(list_id), text("AnnotationText", &self.title)];
        children.extend(self.issue());
        children.push(parent("AssetList", assets.iter().map(entry)));
        parent("PackingList", children).with([("xmlns", "http://www.smpte-ra.org/schemas/2067-2/2016/PKL")])
    }

    pub fn asset_map(&self, packing_list: &Asset, others: &[Asset]) -> Element {
        let entry = |asset: &Asset| {
            let chunk =
                [text("Path", &asset.name), text("VolumeIndex", 1), text("Offset", 0), text("Length", asset.size)];
            let flag = (asset.id == packing_list.id).then(|| text("PackingList", true));
            parent(
                "Asset",
                [id(asset.id)].into_iter().chain(flag).chain([parent("ChunkList", [parent("Chunk", chunk)])]),
            )
        };
        let [date, issuer, creator] = self.issue();
        let assets = parent("AssetList", [packing_list].into_iter().chain(others).map(entry));
        let children = [
            id(Uuid::new_v4()),
            text("AnnotationText", &self.title),
            creator,
            text("VolumeCount", 1),
            date,
            issuer,
            assets,
        ];
        parent("AssetMap", children).with([("xmlns", "http://www.smpte-ra.org/schemas/429-9/2007/AM")])
    }
}

fn resource(file: &FileWriter, asset: &Asset, descriptor_id: Uuid, played: u64) -> Element {
    let fields = [
        id(Uuid::new_v4()),
        edit_rate(file.edit_rate()),
        text("IntrinsicDuration", file.units()),
        text("EntryPoint", 0),
        text("SourceDuration", played),
        text("SourceEncoding", descriptor_id.urn()),
        text("TrackFileId", asset.id.urn()),
        text("Hash", &asset.hash),
        hash_algorithm(),
    ];
    parent("Resource", fields).with([("xsi:type", "TrackFileResourceType")])
}

/// Hours, minutes, seconds and frames.
fn address(timecode: Timecode) -> String {
    let (rate, frames) = (timecode.rounded_rate(), timecode.frames);
    // Drop-frame counting skips the first numbers of each minute but every tenth.
    let skipped = if timecode.drop_frame { rate / 15 } else { 0 };
    let (minute, ten_minutes) = (60 * rate - skipped, 600 * rate - 9 * skipped);
    let number =
        frames + skipped * (9 * (frames / ten_minutes) + (frames % ten_minutes).saturating_sub(skipped) / minute);
    let seconds = number / rate;
    format!("{:02}:{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60, number % rate)
}
