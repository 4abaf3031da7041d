//! One source to one output: the encode, the check of what was written, and the final name.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::claim::{Claim, Recipe, Stamp};
use super::pipeline::{self, Encoder, Output, Written};
use super::target::Container;
use crate::runner::Monitor;
use crate::source::{self, Input, Labels, Needs, Packet, ROUNDING, STORED_CAPS, Selection, Source};
use crate::verify::{self, audio, framemd5};

/// Encoder properties that change no byte, so that a rerun with other values still finds its work done.
const NEUTRAL: [&str; 4] = ["backend=", "cuda-device-id=", "threads=", "memory-budget="];

/// What all jobs of a command share.
pub struct Settings<'a> {
    pub container: Container,
    pub selection: &'a Selection,
    pub properties: Vec<String>,
    pub copies: bool,
    pub overwrites: bool,
    pub title: Option<&'a str>,
    /// No output may replace one of these.
    pub inputs: Vec<PathBuf>,
}

pub struct Job {
    pub input: PathBuf,
    pub output: PathBuf,
}

impl Job {
    /// Returns the result for the user, or `None` if another process is writing the output.
    pub fn try_run(&self, settings: &Settings, monitor: &mut Monitor) -> Result<Option<String>> {
        let input = Input::find(&self.input)?;
        let cannot_write = || format!("cannot write to {}", self.output.display());
        let Some(mut claim) = Claim::try_take(&self.output).with_context(cannot_write)? else { return Ok(None) };
        let recipe = self.recipe(&input, settings)?;
        if !settings.overwrites && !input.files.is_empty() && claim.is_done(&recipe) {
            return Ok(Some("already done".into()));
        }
        let (is_folder, sources) = (settings.container.is_folder(), [&input.files[..], &settings.inputs].concat());
        let check_free =
            |claim: &Claim| claim.check_free(is_folder, settings.overwrites, &sources).with_context(cannot_write);
        check_free(&claim)?;

        let source = Source::open(&input, settings.selection, &settings.container.needs(settings.copies))?;
        settings.container.check(&source)?;
        source.notes.iter().for_each(|note| monitor.warn(&format!("{}: {note}", self.input.display())));
        let (labels, encoder) = (source.labels.clone(), Encoder::new(&settings.properties)?);
        let how = match (source.is_coded, encoder.is_lossless()) {
            (true, _) => "copied",
            (_, true) if settings.copies => "woven from their fields without loss, and checked",
            (_, true) => "lossless, and checked",
            (_, false) => "lossy",
        };
        claim.begin(is_folder).with_context(cannot_write)?;
        let (path, stem) = (claim.partial(), self.output.file_name().unwrap_or_default().to_string_lossy());
        let output = Output { container: settings.container, path: &path, title: settings.title.unwrap_or(&stem) };
        let written = pipeline::play(source, encoder, &output, monitor)?;
        if settings.container == Container::Frames {
            fs::write(path.join(STORED_CAPS), format!("{}\n", labels.stored_caps(written.frames)))
                .with_context(cannot_write)?;
        }

        thread::scope(|scope| {
            let synced = scope.spawn(|| claim.sync());
            read_back(&output, &labels, &written, &claim.partial_checksums())
                .context("the output does not read back")?;
            synced.join().map_err(|_| anyhow!("a writer has panicked"))?.with_context(cannot_write)
        })?;
        ensure!(self.recipe(&Input::find(&self.input)?, settings)? == recipe, "it has changed while it was read");
        source::check_interrupt()?;
        check_free(&claim)?;
        claim.commit(recipe).with_context(cannot_write)?;
        Ok(Some(format!("{} frames, {how}", written.frames)))
    }

    fn recipe(&self, input: &Input, settings: &Settings) -> Result<Recipe> {
        let Settings { container, selection, properties, copies, title, .. } = settings;
        let properties = properties.iter().filter(|property| !NEUTRAL.iter().any(|name| property.starts_with(name)));
        Ok(Recipe {
            source_name: self.input.file_name().unwrap_or_default().to_string_lossy().into(),
            source: Stamp::of(&input.files).context("cannot read it")?,
            options: format!("{:?}", (container, selection, Vec::from_iter(properties), copies, title)),
        })
    }
}

/// Compares the audio, and a lossless encode's frames, whose checksums it then writes.
fn read_back(output: &Output, labels: &Labels, written: &Written, checksums: &Path) -> Result<()> {
    if written.hashes.is_empty() && written.audio.is_empty() {
        return Ok(());
    }
    let needs = Needs { codestreams: written.hashes.is_empty(), ..Needs::default() };
    let file = verify::open(output.path, &Selection::default(), &needs)?;
    audio::compare(&verify::audio_sums(file.audio, file.start)?, &written.audio)?;
    let Some(&(_, last_hash)) = written.hashes.last() else { return Ok(()) };
    let shape = |labels: &Labels| (labels.size, labels.format.sampling);
    ensure!(shape(&file.labels) == shape(labels), "it is {:?}", shape(&file.labels));

    let (from, to) = (file.labels.layout(), labels.layout());
    let hash = move |frame: Packet| {
        let frame = frame.map(|data| from.repack(data, &to))?;
        let sums = frame.data.map_readable().map(|pixels| (xxh3_64(&pixels), verify::md5(&pixels)))?;
        Ok((frame, sums))
    };
    let (mut list, mut count) = (framemd5::Writer::create(checksums, labels)?, 0);
    for frame in verify::in_parallel(file.frames, hash) {
        let (frame, (hash, md5)) = frame?;
        // MXF repeats the last frame, with a warning, where the audio needs it.
        let repeated = output.container.is_mxf().then_some((frame.time, last_hash));
        let (time, expected) = written.hashes.get(count).copied().or(repeated).context("it has too many frames")?;
        ensure!(hash == expected, "frame {count} differs");
        verify::check_time(count, frame.time, time, ROUNDING)?;
        list.frame(&frame, &md5)?;
        count += 1;
    }
    ensure!(count >= written.hashes.len(), "frame {count} is missing");
    list.finish(&written.audio)
}
