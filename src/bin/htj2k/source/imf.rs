//! Finds the track files of an IMF package that plays each of them whole.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use roxmltree::{Document, Node};

pub const ASSET_MAP: &str = "ASSETMAP.xml";

fn all<'a>(parent: Node<'a, 'a>, name: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    parent.descendants().filter(move |node| node.has_tag_name(name))
}

fn text<'a>(parent: Node<'a, 'a>, name: &'static str) -> Option<&'a str> {
    all(parent, name).next()?.text().map(str::trim)
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The picture's, and then the sound's in the playlist's order.
pub fn track_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let map = read(&folder.join(ASSET_MAP))?;
    let map = Document::parse(&map).context(ASSET_MAP)?;
    let is_inside = |path: &&str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    let entry = |asset| Some((text(asset, "Id")?, folder.join(text(asset, "Path").filter(is_inside)?)));
    let assets = all(map.root(), "Asset").filter_map(entry).collect_vec();

    let is_xml = |path: &&PathBuf| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"));
    let texts: Vec<_> = assets.iter().map(|(_, path)| path).filter(is_xml).map(|path| read(path)).try_collect()?;
    let documents: Vec<_> = texts.iter().map(|text| Document::parse(text)).try_collect()?;
    let playlists = documents.iter().filter(|document| document.root_element().has_tag_name("CompositionPlaylist"));
    let playlist = playlists.exactly_one().map_err(|_| anyhow!("it has no single playlist; name a track file"))?.root();

    const EDITED: &str = "its playlist edits the track files, or has more than picture and sound; name a track file";
    let sequences = all(playlist, "MainImageSequence").chain(all(playlist, "MainAudioSequence")).collect_vec();
    let is_plain =
        all(playlist, "MainImageSequence").count() == 1 && all(playlist, "TrackFileId").count() == sequences.len();
    ensure!(is_plain, EDITED);
    let file = |(index, sequence): (usize, Node)| {
        let (played, whole) = (text(sequence, "SourceDuration"), text(sequence, "IntrinsicDuration"));
        let is = |name, value| text(sequence, name).is_none_or(|text| text == value);
        ensure!(is("EntryPoint", "0") && is("RepeatCount", "1") && (index > 0 || played.or(whole) == whole), EDITED);
        let asset = assets.iter().find(|(id, _)| Some(*id) == text(sequence, "TrackFileId"));
        asset.map(|(_, path)| path.clone()).context("a track file is in another package")
    };
    sequences.into_iter().enumerate().map(file).collect()
}
