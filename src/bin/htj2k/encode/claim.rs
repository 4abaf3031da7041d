//! One process's right to an output, and the steps that give it its final name only when it is whole.
//!
//! For `NAME`, the work goes to `.NAME.partial`. `.NAME.job` is locked meanwhile, and afterwards records which source
//! and options made the output, so that a rerun can tell finished work from someone else's file.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::source::{ASSET_MAP, STORED_CAPS};
use crate::verify::framemd5;

/// Tells whether some files have changed.
#[derive(Serialize, Deserialize, Debug, PartialEq, Eq)]
pub struct Stamp {
    files: usize,
    bytes: u64,
    /// The latest, in seconds and nanoseconds.
    modified: Option<(i64, i64)>,
}

impl Stamp {
    pub fn of(files: &[PathBuf]) -> io::Result<Stamp> {
        let files = files.iter().map(fs::metadata).collect::<io::Result<Vec<_>>>()?;
        let modified = files.iter().map(|file| (file.mtime(), file.mtime_nsec())).max();
        Ok(Stamp { files: files.len(), bytes: files.iter().map(fs::Metadata::len).sum(), modified })
    }
}

/// All that decides an output's content.
#[derive(Serialize, Deserialize, Debug, PartialEq, Eq)]
pub struct Recipe {
    /// Without its folder, which other hosts may mount elsewhere.
    pub source_name: String,
    pub source: Stamp,
    pub options: String,
}

#[derive(Serialize, Deserialize)]
struct Record {
    recipe: Recipe,
    output: Stamp,
    has_checksums: bool,
}

/// Dropping it removes unfinished work.
pub struct Claim {
    output: PathBuf,
    lock: File,
    record: Option<Record>,
}

impl Claim {
    /// `None` while another process has it.
    pub fn try_take(output: &Path) -> Result<Option<Claim>> {
        let output =
            if output.exists() { output.canonicalize()? } else { std::path::absolute(output)?.components().collect() };
        let (folder, path) = (output.parent().context("it has no name")?, hidden(&output, "job"));
        fs::create_dir_all(folder)?;
        let mut lock = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.context("cannot lock it")?,
        }
        // The last holder may have removed the file that was opened here.
        let inode = lock.metadata()?.ino();
        if !fs::metadata(&path).is_ok_and(|current| current.ino() == inode) {
            return Ok(None);
        }
        let mut text = Vec::new();
        lock.read_to_end(&mut text)?;
        Ok(Some(Claim { output, lock, record: serde_json::from_slice(&text).ok() }))
    }

    pub fn partial(&self) -> PathBuf {
        hidden(&self.output, "partial")
    }

    pub fn partial_checksums(&self) -> PathBuf {
        hidden(&self.output, "partial-sums")
    }

    /// Whether the output was made by this recipe, and is unchanged since.
    pub fn is_done(&self, recipe: &Recipe) -> bool {
        self.record.as_ref().is_some_and(|record| {
            let stamp = files_of(&self.output).and_then(|files| Stamp::of(&files));
            let lacks_checksums = record.has_checksums && !framemd5::path_for(&self.output).exists();
            record.recipe == *recipe && stamp.is_ok_and(|stamp| stamp == record.output) && !lacks_checksums
        })
    }

    /// Refuses an output that would replace something it must not.
    pub fn check_free(&self, is_folder: bool, overwrite: bool, sources: &[PathBuf]) -> Result<()> {
        const ASK: &str = "and is not this job's result; add --overwrite to replace it";
        let checksums = framemd5::path_for(&self.output);
        let identity = |path: &PathBuf| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        if self.output.exists() {
            let is_right_kind = if is_folder { self.output.is_dir() } else { self.output.is_file() };
            ensure!(
                is_right_kind,
                "the output exists, and is no {}",
                if is_folder { "folder" } else { "regular file" }
            );
            let files = files_of(&self.output)?;
            let own: std::collections::HashSet<_> = files.iter().filter_map(identity).collect();
            ensure!(
                !sources.iter().filter_map(identity).any(|id| own.contains(&id)),
                "the output would overwrite the input"
            );
            ensure!(
                !is_folder || is_ours(&self.output, &files),
                "the output folder is not empty, and holds other files"
            );
            ensure!(
                files.is_empty() || overwrite,
                "the output {}, {ASK}",
                if is_folder { "is not empty" } else { "exists" }
            );
        }
        ensure!(overwrite || self.record.is_some() || !checksums.exists(), "{} exists, {ASK}", checksums.display());
        Ok(())
    }

    /// Clears what a killed process has left.
    pub fn begin(&self, is_folder: bool) -> io::Result<()> {
        self.remove_partial()?;
        if is_folder { fs::create_dir(self.partial()) } else { Ok(()) }
    }

    /// Waits until the work is on the disk.
    pub fn sync(&self) -> io::Result<()> {
        files_of(&self.partial())?.into_iter().chain([self.partial()]).try_for_each(|path| File::open(path)?.sync_all())
    }

    /// Gives the synced work its final name.
    pub fn commit(&mut self, recipe: Recipe) -> Result<()> {
        let (partial, checksums) = (self.partial(), framemd5::path_for(&self.output));
        let has_checksums = self.partial_checksums().exists();
        let record = self.record.insert(Record { recipe, output: Stamp::of(&files_of(&partial)?)?, has_checksums });
        self.lock.set_len(0)?;
        self.lock.rewind()?;
        self.lock.write_all(&serde_json::to_vec(record)?)?;
        self.lock.sync_all()?;
        if has_checksums {
            fs::rename(self.partial_checksums(), checksums)?
        } else {
            remove(&checksums)?
        }
        // A rename replaces a file, but not a folder that holds any.
        let old = hidden(&self.output, "old");
        if self.output.is_dir() {
            remove(&old)?;
            fs::rename(&self.output, &old)?;
        }
        fs::rename(partial, &self.output)?;
        File::open(self.output.parent().context("it has no name")?)?.sync_all()?;
        Ok(remove(&old)?)
    }

    fn remove_partial(&self) -> io::Result<()> {
        remove(&self.partial()).and(remove(&self.partial_checksums()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.remove_partial().ok();
        if self.record.is_none() {
            remove(&hidden(&self.output, "job")).ok();
        }
    }
}

fn hidden(output: &Path, extension: &str) -> PathBuf {
    let mut name = std::ffi::OsString::from(".");
    name.push(output.file_name().unwrap_or_default());
    output.with_file_name(name).with_added_extension(extension)
}

/// The file itself, or those in the folder.
fn files_of(path: &Path) -> io::Result<Vec<PathBuf>> {
    if path.is_dir() { fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect() } else { Ok(vec![path.into()]) }
}

/// Whether a folder holds nothing but our frames or our package.
fn is_ours(folder: &Path, files: &[PathBuf]) -> bool {
    let holds_only = |label: &str, extensions: [&str; 2]| {
        let is_listed =
            |file: &PathBuf| file.is_file() && extensions.iter().any(|&name| file.extension() == Some(name.as_ref()));
        folder.join(label).exists() && files.iter().all(is_listed)
    };
    files.is_empty() || holds_only(STORED_CAPS, ["j2c", "caps"]) || holds_only(ASSET_MAP, ["mxf", "xml"])
}

fn remove(path: &Path) -> io::Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
