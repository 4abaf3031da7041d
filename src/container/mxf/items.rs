//! The classes and items of header metadata, with the names and labels of SMPTE's registers.

use super::keys::Ul;

/// A kind of set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    /// Byte 14 of its key.
    pub code: u8,
    pub name: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item {
    /// `None` where each file's primer assigns one.
    pub tag: Option<u16>,
    pub ul: Ul,
    pub name: &'static str,
}

const fn class(code: u8, name: &'static str) -> Class {
    Class { code, name }
}

const fn item(tag: u16, version: u8, rest: u64, name: &'static str) -> Item {
    Item { tag: Some(tag), ..dynamic(version, rest, name) }
}

const fn dynamic(version: u8, rest: u64, name: &'static str) -> Item {
    Item { tag: None, ul: Ul::new(0x010101, version, rest), name }
}

pub const PREFACE: Class = class(0x2f, "Preface");
pub const IDENTIFICATION: Class = class(0x30, "Identification");
pub const CONTENT_STORAGE: Class = class(0x18, "ContentStorage");
pub const ESSENCE_DATA: Class = class(0x23, "EssenceData");
pub const MATERIAL_PACKAGE: Class = class(0x36, "MaterialPackage");
pub const SOURCE_PACKAGE: Class = class(0x37, "SourcePackage");
pub const TIMELINE_TRACK: Class = class(0x3b, "TimelineTrack");
pub const SEQUENCE: Class = class(0x0f, "Sequence");
pub const SOURCE_CLIP: Class = class(0x11, "SourceClip");
pub const TIMECODE: Class = class(0x14, "Timecode");
pub const MULTIPLE_DESCRIPTOR: Class = class(0x44, "MultipleDescriptor");
pub const CDCI_DESCRIPTOR: Class = class(0x28, "CDCIDescriptor");
pub const RGBA_DESCRIPTOR: Class = class(0x29, "RGBADescriptor");
pub const JPEG2000_SUB_DESCRIPTOR: Class = class(0x5a, "JPEG2000SubDescriptor");
pub const WAVE_DESCRIPTOR: Class = class(0x48, "WAVEPCMDescriptor");
pub const AUDIO_CHANNEL_LABEL: Class = class(0x6b, "AudioChannelLabelSubDescriptor");
pub const SOUNDFIELD_GROUP_LABEL: Class = class(0x6c, "SoundfieldGroupLabelSubDescriptor");
pub const ANC_DATA_DESCRIPTOR: Class = class(0x5c, "ANCDataDescriptor");

pub const INSTANCE_ID: Item = item(0x3c0a, 0x01, 0x01011502_00000000, "InstanceID");
pub const FILE_LAST_MODIFIED: Item = item(0x3b02, 0x02, 0x07020110_02040000, "FileLastModified");
pub const CONTENT_STORAGE_OBJECT: Item = item(0x3b03, 0x02, 0x06010104_02010000, "ContentStorageObject");
pub const FORMAT_VERSION: Item = item(0x3b05, 0x02, 0x03010201_05000000, "FormatVersion");
pub const IDENTIFICATION_LIST: Item = item(0x3b06, 0x02, 0x06010104_06040000, "IdentificationList");
pub const PRIMARY_PACKAGE: Item = item(0x3b08, 0x04, 0x06010104_01080000, "PrimaryPackage");
pub const OPERATIONAL_PATTERN: Item = item(0x3b09, 0x05, 0x01020203_00000000, "OperationalPattern");
pub const ESSENCE_CONTAINERS: Item = item(0x3b0a, 0x05, 0x01020210_02010000, "EssenceContainers");
pub const DESCRIPTIVE_SCHEMES: Item = item(0x3b0b, 0x05, 0x01020210_02020000, "DescriptiveSchemes");

pub const APPLICATION_SUPPLIER_NAME: Item = item(0x3c01, 0x02, 0x05200701_02010000, "ApplicationSupplierName");
pub const APPLICATION_NAME: Item = item(0x3c02, 0x02, 0x05200701_03010000, "ApplicationName");
pub const APPLICATION_VERSION_STRING: Item = item(0x3c04, 0x02, 0x05200701_05010000, "ApplicationVersionString");
pub const APPLICATION_PRODUCT_ID: Item = item(0x3c05, 0x02, 0x05200701_07000000, "ApplicationProductID");
pub const FILE_MODIFICATION_DATE: Item = item(0x3c06, 0x02, 0x07020110_02030000, "FileModificationDate");
pub const GENERATION_ID: Item = item(0x3c09, 0x02, 0x05200701_01000000, "GenerationID");

pub const PACKAGES: Item = item(0x1901, 0x02, 0x06010104_05010000, "Packages");
pub const ESSENCE_DATA_OBJECTS: Item = item(0x1902, 0x02, 0x06010104_05020000, "EssenceDataObjects");
pub const LINKED_PACKAGE_ID: Item = item(0x2701, 0x02, 0x06010106_01000000, "LinkedPackageID");
pub const ESSENCE_STREAM_ID: Item = item(0x3f07, 0x04, 0x01030404_00000000, "EssenceStreamID");
pub const INDEX_STREAM_ID: Item = item(0x3f06, 0x04, 0x01030405_00000000, "IndexStreamID");
pub const PACKAGE_ID: Item = item(0x4401, 0x01, 0x01011510_00000000, "PackageID");
pub const PACKAGE_TRACKS: Item = item(0x4403, 0x02, 0x06010104_06050000, "PackageTracks");
pub const PACKAGE_LAST_MODIFIED: Item = item(0x4404, 0x02, 0x07020110_02050000, "PackageLastModified");
pub const CREATION_TIME: Item = item(0x4405, 0x02, 0x07020110_01030000, "CreationTime");
pub const ESSENCE_DESCRIPTION: Item = item(0x4701, 0x02, 0x06010104_02030000, "EssenceDescription");

pub const TRACK_ID: Item = item(0x4801, 0x02, 0x01070101_00000000, "TrackID");
pub const TRACK_SEGMENT: Item = item(0x4803, 0x02, 0x06010104_02040000, "TrackSegment");
pub const ESSENCE_TRACK_NUMBER: Item = item(0x4804, 0x02, 0x01040103_00000000, "EssenceTrackNumber");
pub const EDIT_RATE: Item = item(0x4b01, 0x02, 0x05300405_00000000, "EditRate");
pub const ORIGIN: Item = item(0x4b02, 0x02, 0x07020103_01030000, "Origin");
pub const COMPONENT_DATA_DEFINITION: Item = item(0x0201, 0x02, 0x04070100_00000000, "ComponentDataDefinition");
pub const COMPONENT_LENGTH: Item = item(0x0202, 0x02, 0x07020201_01030000, "ComponentLength");
pub const COMPONENT_OBJECTS: Item = item(0x1001, 0x02, 0x06010104_06090000, "ComponentObjects");
pub const SOURCE_PACKAGE_ID: Item = item(0x1101, 0x02, 0x06010103_01000000, "SourcePackageID");
pub const SOURCE_TRACK_ID: Item = item(0x1102, 0x02, 0x06010103_02000000, "SourceTrackID");
pub const START_POSITION: Item = item(0x1201, 0x02, 0x07020103_01040000, "StartPosition");
pub const START_TIMECODE: Item = item(0x1501, 0x02, 0x07020103_01050000, "StartTimecode");
pub const FRAMES_PER_SECOND: Item = item(0x1502, 0x02, 0x04040101_02060000, "FramesPerSecond");
pub const DROP_FRAME: Item = item(0x1503, 0x01, 0x04040101_05000000, "DropFrame");

pub const SAMPLE_RATE: Item = item(0x3001, 0x01, 0x04060101_00000000, "SampleRate");
pub const ESSENCE_LENGTH: Item = item(0x3002, 0x01, 0x04060102_00000000, "EssenceLength");
pub const CONTAINER_FORMAT: Item = item(0x3004, 0x02, 0x06010104_01020000, "ContainerFormat");
pub const LINKED_TRACK_ID: Item = item(0x3006, 0x05, 0x06010103_05000000, "LinkedTrackID");
pub const SUB_DESCRIPTORS: Item = dynamic(0x09, 0x06010104_06100000, "SubDescriptors");
pub const FILE_DESCRIPTORS: Item = item(0x3f01, 0x04, 0x06010104_060b0000, "FileDescriptors");

pub const PICTURE_COMPRESSION: Item = item(0x3201, 0x02, 0x04010601_00000000, "PictureCompression");
pub const STORED_HEIGHT: Item = item(0x3202, 0x01, 0x04010502_01000000, "StoredHeight");
pub const STORED_WIDTH: Item = item(0x3203, 0x01, 0x04010502_02000000, "StoredWidth");
pub const FRAME_LAYOUT: Item = item(0x320c, 0x01, 0x04010301_04000000, "FrameLayout");
pub const VIDEO_LINE_MAP: Item = item(0x320d, 0x02, 0x04010302_05000000, "VideoLineMap");
pub const IMAGE_ASPECT_RATIO: Item = item(0x320e, 0x01, 0x04010101_01000000, "ImageAspectRatio");
pub const TRANSFER_CHARACTERISTIC: Item = item(0x3210, 0x02, 0x04010201_01010200, "TransferCharacteristic");
pub const COLOR_PRIMARIES: Item = item(0x3219, 0x09, 0x04010201_01060100, "ColorPrimaries");
pub const CODING_EQUATIONS: Item = item(0x321a, 0x02, 0x04010201_01030100, "CodingEquations");
pub const FIELD_DOMINANCE: Item = item(0x3212, 0x02, 0x04010301_06000000, "FieldDominance");
pub const DISPLAY_F2_OFFSET: Item = item(0x3217, 0x05, 0x04010302_07000000, "DisplayF2Offset");
pub const MASTERING_PRIMARIES: Item = dynamic(0x0e, 0x04200401_01010000, "MasteringDisplayPrimaries");
pub const MASTERING_WHITE: Item = dynamic(0x0e, 0x04200401_01020000, "MasteringDisplayWhitePointChromaticity");
pub const MASTERING_MAXIMUM_LUMINANCE: Item = dynamic(0x0e, 0x04200401_01030000, "MasteringDisplayMaximumLuminance");
pub const MASTERING_MINIMUM_LUMINANCE: Item = dynamic(0x0e, 0x04200401_01040000, "MasteringDisplayMinimumLuminance");

pub const COMPONENT_DEPTH: Item = item(0x3301, 0x02, 0x04010503_0a000000, "ComponentDepth");
pub const HORIZONTAL_SUBSAMPLING: Item = item(0x3302, 0x01, 0x04010501_05000000, "HorizontalSubsampling");
pub const VERTICAL_SUBSAMPLING: Item = item(0x3308, 0x02, 0x04010501_10000000, "VerticalSubsampling");
pub const COLOR_SITING: Item = item(0x3303, 0x01, 0x04010501_06000000, "ColorSiting");
pub const BLACK_REF_LEVEL: Item = item(0x3304, 0x01, 0x04010503_03000000, "BlackRefLevel");
pub const WHITE_REF_LEVEL: Item = item(0x3305, 0x01, 0x04010503_04000000, "WhiteRefLevel");
pub const COLOR_RANGE: Item = item(0x3306, 0x02, 0x04010503_05000000, "ColorRange");
pub const ALPHA_SAMPLE_DEPTH: Item = item(0x3309, 0x02, 0x04010503_07000000, "AlphaSampleDepth");
pub const PIXEL_LAYOUT: Item = item(0x3401, 0x02, 0x04010503_06000000, "PixelLayout");
pub const SCANNING_DIRECTION: Item = item(0x3405, 0x05, 0x04010404_01000000, "ScanningDirection");
pub const COMPONENT_MAX_REF: Item = item(0x3406, 0x05, 0x04010503_0b000000, "ComponentMaxRef");
pub const COMPONENT_MIN_REF: Item = item(0x3407, 0x05, 0x04010503_0c000000, "ComponentMinRef");

pub const RSIZ: Item = dynamic(0x0a, 0x04010603_01000000, "Rsiz");
pub const XSIZ: Item = dynamic(0x0a, 0x04010603_02000000, "Xsiz");
pub const YSIZ: Item = dynamic(0x0a, 0x04010603_03000000, "Ysiz");
pub const XOSIZ: Item = dynamic(0x0a, 0x04010603_04000000, "XOsiz");
pub const YOSIZ: Item = dynamic(0x0a, 0x04010603_05000000, "YOsiz");
pub const XTSIZ: Item = dynamic(0x0a, 0x04010603_06000000, "XTsiz");
pub const YTSIZ: Item = dynamic(0x0a, 0x04010603_07000000, "YTsiz");
pub const XTOSIZ: Item = dynamic(0x0a, 0x04010603_08000000, "XTOsiz");
pub const YTOSIZ: Item = dynamic(0x0a, 0x04010603_09000000, "YTOsiz");
pub const CSIZ: Item = dynamic(0x0a, 0x04010603_0a000000, "Csiz");
pub const PICTURE_COMPONENT_SIZING: Item = dynamic(0x0a, 0x04010603_0b000000, "PictureComponentSizing");
pub const CODING_STYLE_DEFAULT: Item = dynamic(0x0a, 0x04010603_0c000000, "CodingStyleDefault");
pub const QUANTIZATION_DEFAULT: Item = dynamic(0x0a, 0x04010603_0d000000, "QuantizationDefault");
pub const J2C_LAYOUT: Item = dynamic(0x0e, 0x04010603_0e000000, "J2CLayout");
pub const EXTENDED_CAPABILITIES: Item = dynamic(0x0e, 0x04010603_0f000000, "J2KExtendedCapabilities");

pub const AUDIO_SAMPLE_RATE: Item = item(0x3d03, 0x05, 0x04020301_01010000, "AudioSampleRate");
pub const LOCKED: Item = item(0x3d02, 0x04, 0x04020301_04000000, "Locked");
pub const CHANNEL_COUNT: Item = item(0x3d07, 0x05, 0x04020101_04000000, "ChannelCount");
pub const QUANTIZATION_BITS: Item = item(0x3d01, 0x04, 0x04020303_04000000, "QuantizationBits");
pub const SOUND_COMPRESSION: Item = item(0x3d06, 0x02, 0x04020402_00000000, "SoundCompression");
pub const BLOCK_ALIGN: Item = item(0x3d0a, 0x05, 0x04020302_01000000, "BlockAlign");
pub const AVERAGE_BYTES_PER_SECOND: Item = item(0x3d09, 0x05, 0x04020303_05000000, "AverageBytesPerSecond");
pub const CHANNEL_ASSIGNMENT: Item = item(0x3d32, 0x07, 0x04020101_05000000, "ChannelAssignment");

pub const MCA_LABEL_DICTIONARY_ID: Item = dynamic(0x0e, 0x01030701_01000000, "MCALabelDictionaryID");
pub const MCA_LINK_ID: Item = dynamic(0x0e, 0x01030701_05000000, "MCALinkID");
pub const MCA_TAG_SYMBOL: Item = dynamic(0x0e, 0x01030701_02000000, "MCATagSymbol");
pub const MCA_CHANNEL_ID: Item = dynamic(0x0e, 0x0103040a_00000000, "MCAChannelID");
pub const SPOKEN_LANGUAGE: Item = dynamic(0x0d, 0x03010102_03150000, "RFC5646SpokenLanguage");
pub const MCA_TITLE: Item = dynamic(0x0e, 0x01051000_00000000, "MCATitle");
pub const MCA_TITLE_VERSION: Item = dynamic(0x0e, 0x01051100_00000000, "MCATitleVersion");
pub const MCA_AUDIO_CONTENT_KIND: Item = dynamic(0x0e, 0x03020102_20000000, "MCAAudioContentKind");
pub const MCA_AUDIO_ELEMENT_KIND: Item = dynamic(0x0e, 0x03020102_21000000, "MCAAudioElementKind");
pub const SOUNDFIELD_GROUP_LINK_ID: Item = dynamic(0x0e, 0x01030701_06000000, "SoundfieldGroupLinkID");

// ST 377-1 has no place for these two. Apple's private items are the ones that ffmpeg reads.
pub const MAX_CLL: Item = dynamic(0x0e, 0x0e200401_05030101, "MaxCLL");
pub const MAX_FALL: Item = dynamic(0x0e, 0x0e200401_05030102, "MaxFALL");
