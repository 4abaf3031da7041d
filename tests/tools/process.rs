//! Running the command and the scripts.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::rig::eventually;

/// A name that breaks careless quoting in a shell, a launch line or a pattern.
pub const AWKWARD: &str = r#"it's "a" \ 5%d $x !,="#;
pub const SMALL: &str = "video/x-raw,format=I420,width=64,height=48";

/// Where the tests were built, unless they are run from another checkout with `$HTJ2K`.
fn htj2k_path() -> PathBuf {
    std::path::absolute(std::env::var_os("HTJ2K").unwrap_or(env!("CARGO_BIN_EXE_htj2k").into())).unwrap()
}

pub fn htj2k(arguments: &[&str]) -> Command {
    let mut command = Command::new(htj2k_path());
    command.args(arguments).env_remove("GST_PLUGIN_PATH");
    command
}

/// By its path in the checkout, which is where Cargo starts a test.
pub fn script(path: &str) -> Command {
    let mut command = Command::new(std::path::absolute(path).unwrap());
    command.env("HTJ2K", htj2k_path());
    command
}

/// A folder that holds the plugin's file.
pub fn plugin_folder() -> &'static Path {
    // Cargo builds the plugin beside the tests, among too many other libraries to scan.
    static PLUGINS: LazyLock<PathBuf> = LazyLock::new(|| {
        let tests = std::env::current_exe().unwrap();
        let folder = tests.with_extension("plugins");
        fs::create_dir_all(&folder).unwrap();
        // It is there already after an earlier run.
        std::os::unix::fs::symlink(tests.with_file_name("libgsthtj2k.so"), folder.join("libgsthtj2k.so")).ok();
        folder
    });
    &PLUGINS
}

/// A Python program, which needs the plugin's file.
pub fn python(path: &str) -> Command {
    let mut command = script(path);
    command.env("GST_PLUGIN_PATH", plugin_folder());
    command
}

/// A folder with an awkward name, which goes when the first is dropped.
pub fn scratch() -> (TempDir, PathBuf) {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join(AWKWARD);
    fs::create_dir(&folder).unwrap();
    (parent, folder)
}

pub fn files_in(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    let mut files: Vec<_> =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).map(|e| e.path()).collect();
    files.sort();
    files
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Killed when dropped.
pub struct Process {
    pub child: Child,
    logs: TempDir,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub output: String,
    pub errors: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Process {
        Process::writing_to(command, None)
    }

    pub fn writing_to(command: &mut Command, output: Option<Stdio>) -> Process {
        let logs = tempfile::tempdir().unwrap();
        let [log, errors] = ["output", "errors"].map(|name| File::create(logs.path().join(name)).unwrap());
        let child = command.stdin(Stdio::null()).stdout(output.unwrap_or(log.into())).stderr(errors).spawn().unwrap();
        Process { child, logs }
    }

    pub fn output(&self) -> String {
        self.log("output")
    }

    pub fn errors(&self) -> String {
        self.log("errors")
    }

    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join(name)).unwrap()).into()
    }

    pub fn wait(mut self) -> Outcome {
        let status = eventually("the process ends", || self.child.try_wait().unwrap());
        Outcome { status, output: self.output(), errors: self.errors() }
    }

    pub fn end_with(self, signal: Signal) -> Outcome {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.output
    }

    pub fn without_warnings(mut self) -> Outcome {
        self.errors = self.errors.split_inclusive('\n').filter(|line| !line.starts_with("warning: ")).collect();
        self
    }

    /// Status 1, and one line that names the cause.
    #[track_caller]
    pub fn failure(self, cause: &str) {
        let is_one_line = self.errors.lines().count() == 1 && self.errors.contains(cause);
        assert!(self.status.code() == Some(1) && is_one_line, "expected {cause}: {self:#?}");
    }
}

pub fn outcome(command: &mut Command) -> Outcome {
    Process::start(command).wait()
}
