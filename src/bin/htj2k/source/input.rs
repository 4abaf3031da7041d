//! What a path on the command line stands for: a file, a numbered sequence, or one of our folders.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::header::Header;
use super::imf;

/// Holds a folder's labels as GStreamer caps.
pub const STORED_CAPS: &str = "source.caps";
/// With [`STORED_CAPS`], the archive of release 0.1.0.
const ARCHIVE_MASTER: &str = "master.mj2";
const ARCHIVE_AUDIO: &str = "audio.mka";
const STILLS: [&str; 15] =
    ["dpx", "tif", "tiff", "png", "exr", "tga", "bmp", "jpg", "jpeg", "ppm", "j2c", "j2k", "jhc", "jp2", "jph"];

pub enum Video {
    /// Y4M.
    Stdin,
    Container(PathBuf),
    /// Pictures for ffmpeg, with the options that name them.
    Stills {
        options: Vec<String>,
        pattern: OsString,
        count: u64,
    },
    /// A file for each HT picture.
    Codestreams(Vec<PathBuf>),
    /// HT pictures one after another.
    Joined(PathBuf),
}

pub struct Input {
    pub video: Video,
    /// Files with more audio tracks.
    pub audio: Vec<PathBuf>,
    /// Labels that are kept beside the video, and hold over its own.
    pub stored_caps: Option<gst::Structure>,
    /// All that is read.
    pub files: Vec<PathBuf>,
}

impl Input {
    pub fn find(path: &Path) -> Result<Input> {
        if path == "-" {
            return Ok(Input::new(Video::Stdin, Vec::new()));
        }
        let path = &path::absolute(path)?;
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default().to_string_lossy());
        if path.is_dir() {
            return Input::of_folder(path);
        } else if !path.exists()
            && let Some((prefix, rest)) = name.rsplit_once('%')
            && let Some(suffix) = rest.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix('d')
        {
            let is_named = |file: &Numbered| (&*file.prefix, &*file.suffix) == (prefix, suffix);
            return Input::of_sequence(folder, numbered_files(folder)?.filter(is_named).collect());
        }
        let metadata = fs::metadata(path).context("cannot read it")?;
        ensure!(metadata.is_file(), "it is no regular file; give Y4M on standard input as -");
        let video = if is_ht(path)? {
            Video::Joined(path.clone())
        } else if is_still(path) {
            Video::Stills { options: vec!["-pattern_type".into(), "none".into()], pattern: path.into(), count: 1 }
        } else {
            Video::Container(path.clone())
        };
        let mut input = Input::new(video, vec![path.clone()]);
        if name == ARCHIVE_MASTER && input.read_stored_caps(folder)? {
            input.audio.extend(Some(folder.join(ARCHIVE_AUDIO)).filter(|audio| audio.exists()));
            input.files.extend(input.audio.clone());
        }
        Ok(input)
    }

    fn new(video: Video, files: Vec<PathBuf>) -> Input {
        Input { video, audio: Vec::new(), stored_caps: None, files }
    }

    fn of_folder(folder: &Path) -> Result<Input> {
        if folder.join(imf::ASSET_MAP).exists() {
            let files = imf::track_files(folder)?;
            return Ok(Input {
                audio: files[1..].into(),
                ..Input::new(Video::Container(files[0].clone()), files.clone())
            });
        } else if folder.join(ARCHIVE_MASTER).exists() {
            return Input::find(&folder.join(ARCHIVE_MASTER));
        }
        let files = numbered_files(folder)?.filter(|file| is_still(&file.path)).collect_vec();
        if let Some((one, other)) = files.iter().tuple_windows().find(|(a, b)| a.pattern(1) != b.pattern(1)) {
            bail!("it holds several sequences; name one, such as {} or {}", one.pattern(1), other.pattern(1));
        }
        Input::of_sequence(folder, files)
    }

    fn of_sequence(folder: &Path, mut files: Vec<Numbered>) -> Result<Input> {
        files.sort_by_key(|file| file.number);
        let first = files.first().context("it holds no numbered pictures")?;
        let mut expected = (first.number..).map(|number| first.name_of(number));
        for (file, name) in files.iter().zip(&mut expected) {
            ensure!(file.path.ends_with(&name), "the frame {name} is missing");
        }
        let paths = files.iter().map(|file| file.path.clone()).collect_vec();
        if !is_ht(&first.path)? {
            let options = ["-pattern_type", "sequence", "-start_number", &first.number.to_string()].map(String::from);
            let folder = folder.to_str().context("its path is not UTF-8")?.replace('%', "%%");
            let pattern = Path::new(&folder).join(first.pattern(first.digits)).into();
            return Ok(Input::new(
                Video::Stills { options: options.into(), pattern, count: paths.len() as u64 },
                paths,
            ));
        }
        let mut input = Input::new(Video::Codestreams(paths.clone()), paths);
        if input.read_stored_caps(folder)? {
            ensure!(first.number == 0, "the frame {} is missing", first.name_of(0));
        }
        Ok(input)
    }

    /// Tells whether the folder has any.
    fn read_stored_caps(&mut self, folder: &Path) -> Result<bool> {
        let path = folder.join(STORED_CAPS);
        if path.exists() {
            let text = fs::read_to_string(&path).with_context(|| format!("cannot read {STORED_CAPS}"))?;
            let caps = text.trim_start_matches('\u{FEFF}').trim().parse::<gst::Caps>().ok();
            let fields = caps.as_ref().and_then(|caps| caps.structure(0)).filter(|fields| fields.has_field("width"));
            self.stored_caps = Some(fields.with_context(|| format!("{STORED_CAPS} holds no video caps"))?.to_owned());
            self.files.push(path);
        }
        Ok(self.stored_caps.is_some())
    }
}

pub fn is_still(path: &Path) -> bool {
    path.extension().is_some_and(|extension| STILLS.iter().any(|still| extension.eq_ignore_ascii_case(still)))
}

/// Enough of a file to hold its headers.
pub fn start_of(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(1 << 20).read_to_end(&mut start)).context("cannot read it")?;
    Ok(start)
}

fn is_ht(path: &Path) -> Result<bool> {
    Ok(Header::is_ht(&start_of(path)?))
}

/// A file with a number before its extension.
struct Numbered {
    path: PathBuf,
    prefix: String,
    number: u64,
    digits: usize,
    suffix: String,
}

impl Numbered {
    fn parse(path: PathBuf) -> Option<Numbered> {
        let (name, stem) = (path.file_name()?.to_str()?, path.file_stem()?.to_str()?);
        let end = stem.rfind(|c: char| c.is_ascii_digit()).filter(|_| !name.starts_with('.'))? + 1;
        let prefix = name[..end].trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        let (number, suffix) = (name[prefix.len()..end].parse::<u32>().ok()?.into(), name[end..].into());
        Some(Numbered { digits: end - prefix.len(), prefix, number, suffix, path })
    }

    fn name_of(&self, number: u64) -> String {
        format!("{}{number:0digits$}{}", self.prefix, self.suffix, digits = self.digits)
    }

    fn pattern(&self, digits: usize) -> String {
        let width = if digits > 1 { format!("0{digits}") } else { String::new() };
        format!("{}%{width}d{}", self.prefix.replace('%', "%%"), self.suffix.replace('%', "%%"))
    }
}

fn numbered_files(folder: &Path) -> Result<impl Iterator<Item = Numbered>> {
    let entries: Vec<_> = fs::read_dir(folder).and_then(Iterator::collect).context("cannot read the folder")?;
    Ok(entries.into_iter().filter_map(|entry: fs::DirEntry| Numbered::parse(entry.path())))
}
