//! Opens the command's own output files, so that they neither erase nor mix with a user's data.

use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use console::Term;
use gst::glib::{self, ParamFlags};
use gst::prelude::*;

const STANDARD_OUTPUT: &str = "/dev/fd/1";

pub struct Outputs {
    /// The files that pipelines read or write, and those opened here.
    in_use: Vec<PathBuf>,
    overwrite: bool,
    stdout_has_export: bool,
}

impl Outputs {
    pub fn new(in_use: Vec<PathBuf>, overwrite: bool) -> Outputs {
        Outputs { in_use, overwrite, stdout_has_export: false }
    }

    /// `-` is standard output. A file that holds data needs `overwrite`, and one that is in use is always refused.
    pub fn create(&mut self, path: &Path) -> Result<Box<dyn Write + Send>> {
        self.open(path).with_context(|| cannot_write(path))
    }

    fn open(&mut self, path: &Path) -> Result<Box<dyn Write + Send>> {
        if path == "-" || is_same_file(path, STANDARD_OUTPUT.as_ref()) {
            ensure!(!self.is_stdout_in_use(), "the pipeline or another option uses it");
            self.stdout_has_export = true;
            return Ok(Box::new(std::io::stdout()));
        }
        // Created first, so that it can be compared with a sink's file that does not exist yet.
        let file = File::options().append(true).create(true).open(path)?;
        ensure!(!self.is_in_use(path), "the pipeline or another option uses it");
        if file.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            ensure!(self.overwrite, "it exists; add --overwrite to replace it");
            file.set_len(0)?;
        }
        self.in_use.push(path.into());
        Ok(Box::new(file))
    }

    /// Where text for people goes: standard output, unless data goes there.
    pub fn terminal(&self) -> Term {
        if self.is_stdout_in_use() { Term::stderr() } else { Term::stdout() }
    }

    fn is_stdout_in_use(&self) -> bool {
        self.stdout_has_export || self.is_in_use(STANDARD_OUTPUT.as_ref())
    }

    fn is_in_use(&self, path: &Path) -> bool {
        self.in_use.iter().any(|other| is_same_file(path, other))
    }
}

/// Devices such as /dev/null can be shared, so they never count.
fn is_same_file(one: &Path, other: &Path) -> bool {
    let stores_data = |file: &Metadata| !file.file_type().is_char_device();
    let identity = |path| fs::metadata(path).ok().filter(stores_data).map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// The files and descriptors that an element's properties name, with those of the elements inside it.
pub fn files_of(element: &gst::Element) -> Vec<PathBuf> {
    let mut inner = element.downcast_ref::<gst::Bin>().map(gst::Bin::children).unwrap_or_default();
    let mut files = Vec::new();
    for spec in element.list_properties().iter().filter(|spec| spec.flags().contains(ParamFlags::READWRITE)) {
        let value = || element.property_value(spec.name());
        let text = || value().get::<String>().ok();
        match spec.name() {
            "fd" => files.extend(value().get::<i32>().map(|fd| format!("/dev/fd/{fd}").into())),
            "location" => files.extend(text().map(PathBuf::from)),
            "uri" => files.extend(text().and_then(|uri| glib::filename_from_uri(&uri).ok()).map(|(path, _)| path)),
            // As in `splitmuxsink sink=fdsink`, which is not a child until the pipeline starts.
            name if name.ends_with("sink") => inner.extend(value().get::<gst::Element>()),
            _ => {}
        }
    }
    files.extend(inner.iter().flat_map(files_of));
    files
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write to {}", if path == "-" { Path::new("standard output") } else { path }.display())
}
