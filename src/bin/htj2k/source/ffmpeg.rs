//! Runs the `ffmpeg` program for one track, and turns whatever it complains of into an error.
//!
//! A process for each track needs no interleaving, so memory stays flat however the tracks lie in the file.

use std::ffi::OsString;
use std::fs::File;
use std::io::BufReader;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gst::prelude::*;
use itertools::Itertools;

use super::{Nanos, Packet, Packets, SECOND, nut, until_error};

/// Added to every time, since NUT has no negative ones.
const OFFSET_SECONDS: Nanos = 3600;
/// Lets ffmpeg write ahead of the reader. The kernel may grant less.
const SOCKET_BYTES: usize = 4 << 20;
/// With these glibc reuses ffmpeg's freed packets. It would map new pages for each, which doubles a UHD frame's time.
const KEEP_FREED_MEMORY: [(&str, &str); 3] =
    [("MALLOC_MMAP_MAX_", "0"), ("MALLOC_TRIM_THRESHOLD_", "4000000000"), ("MALLOC_ARENA_MAX", "1")];
/// The name of the filter that fails when the picture's size changes.
const SIZE_GUARD: &str = "crop@same_size";

/// Writes a process's standard input, on a thread of its own.
pub type Feed = Box<dyn FnOnce(ChildStdin) -> Result<()> + Send>;

#[derive(Default)]
pub struct Request {
    /// Up to and with `-i`, and then any other outputs.
    pub input: Vec<OsString>,
    pub output: Vec<String>,
    /// The size of every packet, for raw video.
    pub frame_bytes: Option<usize>,
    pub allows_damage: bool,
    pub feed: Option<Feed>,
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    let program = command.get_program().display().to_string();
    command.spawn().with_context(|| format!("cannot run {program}; install FFmpeg 5.1 or later"))
}

/// A filter that passes pictures of this size, and fails on any other.
pub fn size_guard([width, height]: [u32; 2]) -> String {
    format!("{SIZE_GUARD}=w='iw*eq(iw,{width})*eq(ih,{height})':h=ih:exact=1")
}

/// The first lines of a log, without their addresses.
pub fn complaint(log: &[u8]) -> String {
    let log = String::from_utf8_lossy(log);
    let text = |line: &'_ str| line.rsplit_once("] ").map_or(line, |(_, text)| text).trim().to_owned();
    log.lines()
        .map(text)
        .filter(|line| !line.is_empty() && !line.starts_with("Last message"))
        .unique()
        .take(2)
        .join("; ")
}

/// Packets of no duration, at the times that ffmpeg gives them.
pub fn packets(request: Request) -> Result<Packets> {
    let mut process = Process::start(request)?;
    Ok(until_error(move || process.next()))
}

/// Killed when dropped.
struct Process {
    child: Child,
    reader: nut::Reader<BufReader<UnixStream>>,
    /// A file and not a pipe, so that a complaint is there to read before the frame that it is about.
    log: File,
    allows_damage: bool,
    frames: Option<(usize, gst::BufferPool)>,
    feeder: Option<JoinHandle<Result<()>>>,
    last_time: Nanos,
}

impl Process {
    fn start(Request { input, output, frame_bytes, allows_damage, feed }: Request) -> Result<Process> {
        let log = tempfile::tempfile().context("cannot make a temporary file")?;
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-loglevel", "error"]).args((!allows_damage).then_some("-xerror"));
        command.args(input).args(output).args(["-output_ts_offset", &OFFSET_SECONDS.to_string()]);
        command.args("-map_metadata -1 -map_chapters -1 -f nut -write_index 0 -avioflags direct pipe:1".split(' '));
        command.env("AV_LOG_FORCE_NOCOLOR", "1").env_remove("FFREPORT");
        command.stdin(if feed.is_some() { Stdio::piped() } else { Stdio::null() });
        // Both ends of a socket can copy at once, where those of a pipe take turns.
        let (stdout, ffmpegs_end) = UnixStream::pair()?;
        rustix::net::sockopt::set_socket_send_buffer_size(&ffmpegs_end, SOCKET_BYTES)?;
        command.envs(KEEP_FREED_MEMORY).stdout(OwnedFd::from(ffmpegs_end));
        let mut child = spawn(command.stderr(log.try_clone()?))?;

        let feeder = feed.zip(child.stdin.take()).map(|(feed, stdin)| thread::spawn(move || feed(stdin)));
        let reader = nut::Reader::new(BufReader::new(stdout));
        let mut process = Process { child, reader, log, allows_damage, frames: None, feeder, last_time: 0 };
        process.frames = frame_bytes.map(|size| pool(size).map(|pool| (size, pool))).transpose()?;
        Ok(process)
    }

    fn next(&mut self) -> Result<Option<Packet>> {
        let packet = self.read();
        if !matches!(packet, Ok(Some(_))) {
            if packet.is_err() {
                self.child.kill()?;
            }
            let status = self.child.wait()?;
            self.check_log(!status.success())?;
            ensure!(status.success() || packet.is_err(), "ffmpeg has ended early ({status})");
            if let (Ok(_), Some(feeder)) = (&packet, self.feeder.take()) {
                feeder.join().map_err(|_| anyhow!("a reader has panicked"))??;
            }
        }
        self.check_log(false)?;
        packet
    }

    fn read(&mut self) -> Result<Option<Packet>> {
        let Some((time, size)) = self.reader.next_frame().context("cannot read ffmpeg's output")? else {
            return Ok(None);
        };
        let mut data = match &self.frames {
            Some((expected, _)) if size != *expected => bail!("ffmpeg gives {size} bytes for a frame of {expected}"),
            Some((_, pool)) => pool.acquire_buffer(None)?,
            None => gst::Buffer::with_size(size)?,
        };
        self.reader.fill(&mut data.make_mut().map_writable()?).context("ffmpeg has ended within a frame")?;
        self.last_time = time - OFFSET_SECONDS * SECOND;
        Ok(Some(Packet::new(self.last_time, data)))
    }

    fn check_log(&self, has_failed: bool) -> Result<()> {
        let mut log = [0; 2048];
        let length = self.log.read_at(&mut log, 0)?;
        if length == 0 || (self.allows_damage && !has_failed) {
            return Ok(());
        }
        let (log, seconds) = (&log[..length], self.last_time as f64 / SECOND as f64);
        let mentions = |text| String::from_utf8_lossy(log).contains(text);
        if mentions(SIZE_GUARD) {
            bail!("the picture's size changes after {seconds:.2} s; add --size to scale all to one");
        } else if mentions("automatic conversion is disabled") {
            bail!("the pixel format changes after {seconds:.2} s; add --pixel-format to convert all to one");
        }
        let remedy = if self.allows_damage { "" } else { "; add --allow-damage to take what decodes" };
        bail!("it is damaged or cut short after {seconds:.2} s (ffmpeg: {}){remedy}", complaint(log))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// Reused buffers save the page faults of new ones.
fn pool(size: usize) -> Result<gst::BufferPool> {
    let pool = gst::BufferPool::new();
    let mut config = pool.config();
    config.set_params(None, size.try_into().context("a frame has over 4 GiB")?, 0, 0);
    pool.set_config(config)?;
    pool.set_active(true)?;
    Ok(pool)
}
