//! A package in a folder: the track files as they stream in, and at the end the documents that list them.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{iter, mem};

use base64::prelude::*;
use sha1::{Digest, Sha1};
use uuid::Uuid;

use super::documents::{Asset, Composition};
use super::xml::Element;
use super::{PictureFile, constraints};
use crate::container::mxf::write::{FileWriter, Unit, UnitWriter, imf_sound, start_timecode};
use crate::container::{Frame, Output, Refusal, Streams};

/// Readers start from this file. It is written last, so a folder that has it is whole.
const ASSET_MAP: &str = "ASSETMAP.xml";
const MAX_TEXT_BYTES: usize = 4096;

pub struct Settings {
    pub folder: PathBuf,
    pub title: String,
    pub content_kind: String,
    /// For the audio tracks that state none.
    pub language: String,
}

pub struct Package {
    folder: PathBuf,
    composition: Composition,
    picture: PictureFile,
    /// Each with the bytes of its sample frames.
    sound: Vec<(FileWriter, u32)>,
    /// The picture's and then the sound's. They are created with the first unit.
    files: Vec<AssetFile>,
    /// After a failed write, no documents may vouch for the files.
    failure: Option<Refusal>,
}

impl Package {
    pub fn new(streams: &Streams, settings: Settings) -> Result<Package, Refusal> {
        let Settings { folder, title, content_kind, language } = settings;
        for (name, text) in [("title", &title), ("content-kind", &content_kind)] {
            let is_forbidden = |letter: char| letter.is_control() || matches!(letter, '\u{FFFE}' | '\u{FFFF}');
            if text.is_empty() || text.len() > MAX_TEXT_BYTES || text.contains(is_forbidden) {
                return Err(Refusal(format!("The {name} must be one line of 1 to {MAX_TEXT_BYTES} bytes of text")));
            }
        }
        if folder.join(ASSET_MAP).exists() {
            return Err(Refusal(format!("{} already holds an IMF package", folder.display())));
        }
        let picture = PictureFile::new(streams, false)?;
        let sound = streams.audio.iter().map(|audio| {
            constraints::check_audio(audio)?;
            Ok((imf_sound(audio, &title, audio.language.as_deref().unwrap_or(&language))?, audio.frame_bytes() as u32))
        });
        let sound = sound.collect::<Result<_, Refusal>>()?;
        let composition = Composition {
            title,
            content_kind,
            issued: SystemTime::now().into(),
            edition: picture.edition,
            timecode: start_timecode(streams)?,
            content_light: streams.picture.content_light,
        };
        Ok(Package { folder, composition, picture, sound, files: Vec::new(), failure: None })
    }

    fn writers(&self) -> impl Iterator<Item = &FileWriter> {
        iter::once(&self.picture.mxf.file).chain(self.sound.iter().map(|(writer, _)| writer))
    }

    fn create_files(&self) -> io::Result<Vec<AssetFile>> {
        fs::create_dir_all(&self.folder)?;
        let kinds = iter::once("VIDEO").chain(iter::repeat("AUDIO"));
        let create = |(writer, kind): (&FileWriter, _)| AssetFile::create(&self.folder, writer.id(), kind, "mxf");
        self.writers().zip(kinds).map(create).collect()
    }

    /// Runs `work` unless a write has failed before.
    fn on_disk(&mut self, work: impl FnOnce(&mut Package) -> io::Result<()>) -> Result<(), Refusal> {
        if self.failure.is_none() {
            let failure = work(self).err();
            self.failure = failure.map(|error| Refusal(format!("Cannot write to {}: {error}", self.folder.display())));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn write_documents(&mut self) -> io::Result<()> {
        let assets = mem::take(&mut self.files).into_iter().map(AssetFile::close).collect::<io::Result<Vec<_>>>()?;
        let tracks = Vec::from_iter(self.writers().zip(assets));
        let save = |kind, id, document: Element| {
            let mut file = AssetFile::create(&self.folder, id, kind, "xml")?;
            file.output.append(document.document()?);
            file.close()
        };
        let (playlist_id, list_id) = (Uuid::new_v4(), Uuid::new_v4());
        let playlist = save("CPL", playlist_id, self.composition.playlist(playlist_id, &tracks))?;
        let assets = Vec::from_iter(iter::once(playlist).chain(tracks.into_iter().map(|(_, asset)| asset)));
        let list = save("PKL", list_id, self.composition.packing_list(list_id, &assets))?;
        let map = save("ASSETMAP", Uuid::new_v4(), self.composition.asset_map(&list, &assets))?;
        fs::rename(self.folder.join(map.name), self.folder.join(ASSET_MAP))
    }
}

impl UnitWriter for Package {
    fn accept(&mut self, frame: &Frame) -> Result<(), Refusal> {
        self.picture.accept(frame)
    }

    fn write(&mut self, mut unit: Unit, _: &mut Output) -> Result<(), Refusal> {
        if self.files.is_empty() {
            self.on_disk(|package| package.create_files().map(|files| package.files = files))?;
        }
        let sound = mem::take(&mut unit.sound);
        self.picture.write(unit, &mut self.files[0].output)?;
        for (((writer, frame_bytes), file), pieces) in self.sound.iter_mut().zip(&mut self.files[1..]).zip(sound) {
            pieces.into_iter().for_each(|piece| writer.extend_clip(piece, *frame_bytes, &mut file.output));
        }
        self.on_disk(|package| package.files.iter_mut().try_for_each(AssetFile::flush))
    }

    fn finish(&mut self, _: &mut Output) -> Result<(), Refusal> {
        let Some((picture, sound)) = self.files.split_first_mut() else { return Ok(()) };
        self.picture.finish(&mut picture.output)?;
        self.sound.iter_mut().zip(sound).for_each(|((writer, _), file)| writer.finish(&mut file.output));
        self.on_disk(Package::write_documents)
    }

    fn needs_equal_lengths(&self) -> bool {
        true
    }
}

struct AssetFile {
    id: Uuid,
    name: String,
    file: File,
    output: Output,
}

impl AssetFile {
    fn create(folder: &Path, id: Uuid, kind: &str, extension: &str) -> io::Result<AssetFile> {
        let name = format!("{kind}_{id}.{extension}");
        Ok(AssetFile { id, file: File::create_new(folder.join(&name))?, name, output: Output::new(true) })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.take().try_for_each(|(offset, bytes)| {
            self.file.seek(SeekFrom::Start(offset))?;
            self.file.write_all(&bytes)
        })
    }

    /// The hash is of the file as read back, since a track file's header is rewritten at its end.
    fn close(mut self) -> io::Result<Asset> {
        self.flush()?;
        self.file.rewind()?;
        let (mut reader, mut hash) = (BufReader::with_capacity(1 << 20, &self.file), Sha1::new());
        while let bytes @ [_, ..] = reader.fill_buf()? {
            hash.update(bytes);
            let length = bytes.len();
            reader.consume(length);
        }
        self.file.sync_all()?;
        let hash = BASE64_STANDARD.encode(hash.finalize());
        Ok(Asset { id: self.id, name: self.name, size: self.output.position(), hash })
    }
}
