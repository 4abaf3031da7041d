//! `htj2k verify`: checks a file against its checksums, or against its source.

pub mod audio;
pub mod framemd5;

use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::{EitherOrBoth, Itertools};
use md5::{Digest, Md5};

use self::audio::AudioSum;
use crate::source::{
    AudioDepths, AudioFormat, Input, Nanos, Needs, Packet, Packets, ROUNDING, Selection, Source, seconds,
};
use crate::text::printable;

/// Below this, a lossy frame is taken to be some other picture.
const LEAST_LOSSY_PSNR: f64 = 20.0;

/// Checks a file's frames, their times and its audio, and names the first that is bad.
///
/// It goes by FILE.framemd5, which a lossless `htj2k encode` leaves, or with --against by the source.
#[derive(clap::Args)]
pub struct Arguments {
    /// A file, a folder of frames or an IMF package
    file: PathBuf,
    /// Compare with this source. Give the options below as they were for the encode
    #[arg(long, value_name = "SOURCE")]
    against: Option<PathBuf>,
    /// The least PSNR of a good frame. By default a lossless file must be exact, and a lossy one reach 20
    #[arg(long, value_name = "DB", requires = "against")]
    min_psnr: Option<f64>,
    #[command(flatten)]
    selection: Selection,
}

pub fn verify(Arguments { file, against, min_psnr, selection }: &Arguments) -> Result<()> {
    let result = match against {
        Some(source) => against_source(file, source, selection, *min_psnr),
        None => against_checksums(file),
    };
    let result = result.with_context(|| file.display().to_string())?;
    Ok(writeln!(std::io::stdout(), "{}", printable(&format!("{}: {result}", file.display())))?)
}

/// Opens a file to be checked. Its frames' times count from the first.
pub fn open(path: &Path, selection: &Selection, needs: &Needs) -> Result<Source> {
    let source = Source::open(&Input::find(path)?, &selection.for_checking(), needs)?;
    let start = source.start;
    let frames = source.frames.map(move |frame| frame.map(|frame| Packet { time: frame.time - start, ..frame }));
    Ok(Source { frames: Box::new(frames), ..source })
}

pub fn audio_sums(tracks: Vec<(AudioFormat, Packets)>, start: Nanos) -> Result<Vec<AudioSum>> {
    tracks.into_iter().map(|(format, samples)| AudioSum::of_track(&format, samples, start)).collect()
}

pub fn check_time(number: usize, found: Nanos, expected: Nanos, tolerance: Nanos) -> Result<()> {
    ensure!(
        (found - expected).abs() <= tolerance,
        "frame {number} is at {}, not {}",
        seconds(found),
        seconds(expected)
    );
    Ok(())
}

pub fn md5(bytes: &[u8]) -> String {
    hex(Md5::new_with_prefix(bytes))
}

fn hex(md5: Md5) -> String {
    format!("{:032x}", u128::from_be_bytes(md5.finalize().into()))
}

/// Runs `work` on several items at once, and gives the results in order.
pub fn in_parallel<T: Send + 'static, U: Send + 'static>(
    items: impl Iterator<Item = Result<T>>,
    work: impl Fn(T) -> Result<U> + Clone + Send + 'static,
) -> impl Iterator<Item = Result<U>> {
    let window = thread::available_parallelism().map_or(1, usize::from).min(16);
    let (mut items, mut running) = (items.fuse(), VecDeque::new());
    std::iter::from_fn(move || {
        for item in items.by_ref().take(window - running.len()) {
            let work = work.clone();
            running.push_back(thread::spawn(move || work(item?)));
        }
        Some(running.pop_front()?.join().unwrap_or_else(|_| Err(anyhow!("a check has panicked"))))
    })
}

fn against_checksums(path: &Path) -> Result<String> {
    let list = framemd5::path_for(path);
    let Source { labels, frames, audio, start, .. } = open(path, &Selection::default(), &Needs::default())?;
    let mut sums = framemd5::Reader::open(&list)
        .with_context(|| format!("cannot read {}; without it, add --against SOURCE", list.display()))?;
    let mut expected = sums.next_frame()?;
    let format = sums.format.clone().unwrap_or(labels.format.clone());
    ensure!(format.sampling == labels.format.sampling, "it is {}, not {}", labels.format.name, format.name);
    let (from, to) = (labels.layout(), format.layout(labels.size));
    let hash = move |frame: Packet| Ok((frame.time, md5(&from.repack(frame.data, &to)?.map_readable()?)));

    let mut count = 0;
    for frame in in_parallel(frames, hash) {
        let (time, hash) = frame.with_context(|| format!("frame {count} is bad"))?;
        let (expected_time, expected_hash) = expected.with_context(|| format!("frame {count} has no checksum"))?;
        ensure!(hash == expected_hash, "frame {count} at {} differs from its checksum", seconds(time));
        check_time(count, time, expected_time, sums.tick() / 2 + ROUNDING)?;
        (count, expected) = (count + 1, sums.next_frame()?);
    }
    ensure!(expected.is_none(), "frame {count} and all after it are missing");
    if sums.format.is_some() {
        audio::compare(&audio_sums(audio, start)?, &sums.audio)?;
    }
    Ok(format!("{count} frames and {} audio tracks match their checksums", sums.audio.len()))
}

fn against_source(path: &Path, source_path: &Path, selection: &Selection, min_psnr: Option<f64>) -> Result<String> {
    let file = open(path, &Selection::default(), &Needs::default())?;
    let is_mxf = path.is_dir() || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mxf"));
    let least_bits = file.audio.iter().map(|(format, _)| format.bits).min().filter(|_| is_mxf);
    let needs = Needs { audio_depths: least_bits.map_or(AudioDepths::Any, AudioDepths::From), ..Needs::default() };
    let in_source = || format!("the source {}", source_path.display());
    let source = open(source_path, selection, &needs).with_context(in_source)?;
    let [found, expected] = [&file.labels, &source.labels];
    let shape =
        |labels: &crate::source::Labels| format!("{}x{} {}", labels.size[0], labels.size[1], labels.format.name);
    let is_same_shape = (found.size, found.format.sampling) == (expected.size, expected.format.sampling);
    ensure!(is_same_shape, "it is {}, and the source is {}", shape(found), shape(expected));

    let layouts = [found.layout(), expected.layout()];
    let signal = f64::from((1u32 << found.format.sampling.depth) - 1).powi(2) * layouts[0].samples() as f64;
    let psnr = |squared_error: f64| 10.0 * (signal / squared_error).log10();
    let least = min_psnr.unwrap_or(if file.is_lossy_ht { LEAST_LOSSY_PSNR } else { f64::INFINITY });
    let pairs = pairs(file.frames, Box::new(source.frames.map(|frame| frame.context("the source"))), is_mxf);
    let compare = move |(frame, original): (Packet, Packet)| {
        let error = layouts[0].squared_error(&frame.data.map_readable()?, &layouts[1], &original.data.map_readable()?);
        Ok((frame.time, original.time, error as f64))
    };
    let (mut count, mut total, mut worst) = (0, 0.0, (0, 0.0));
    for frame in in_parallel(pairs, compare) {
        let (time, expected_time, error) = frame.with_context(|| format!("frame {count} is bad"))?;
        ensure!(
            psnr(error) >= least,
            "frame {count} at {} differs, with a PSNR of {:.2} dB",
            seconds(time),
            psnr(error)
        );
        check_time(count, time, expected_time, ROUNDING)?;
        worst = if error > worst.1 { (count, error) } else { worst };
        (count, total) = (count + 1, total + error);
    }
    let tracks = file.audio.len();
    audio::compare(
        &audio_sums(file.audio, file.start)?,
        &audio_sums(source.audio, source.start).with_context(in_source)?,
    )?;
    Ok(match total {
        0.0 => format!("{count} frames and {tracks} audio tracks are exact"),
        _ => format!(
            "{count} frames have a PSNR of {:.2} dB, and the worst is frame {} with {:.2} dB; {tracks} audio tracks are exact",
            psnr(total / count as f64),
            worst.0,
            psnr(worst.1)
        ),
    })
}

/// Each frame with the source's. MXF repeats the last one where it needs the picture to last as long as the audio.
fn pairs(frames: Packets, originals: Packets, repeats_last: bool) -> impl Iterator<Item = Result<(Packet, Packet)>> {
    let mut last: Option<Packet> = None;
    frames.zip_longest(originals).map(move |pair| match pair {
        EitherOrBoth::Both(frame, original) => Ok((frame?, last.insert(original?).clone())),
        EitherOrBoth::Left(frame) => {
            let (frame, last) = (frame?, last.clone().filter(|_| repeats_last).context("the source has ended")?);
            Ok((frame.clone(), Packet { time: frame.time, ..last }))
        }
        EitherOrBoth::Right(original) => original.and_then(|_| bail!("it is missing, and so are all after it")),
    })
}
