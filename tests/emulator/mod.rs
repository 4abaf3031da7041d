//! Builds the stand-in CUDA driver, and puts it in the place of the real one.
//!
//! A test takes it in with `#[path = "../emulator/mod.rs"] mod emulator;`.

// Each test binary uses only a part.
#![allow(dead_code, unsafe_code)]

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use libloading::Library;

pub const OUT_OF_MEMORY: u32 = 2;
/// The GPU takes work and never finishes it.
pub const NO_ANSWER: u32 = 600;
/// A fault that CUDA does not recover from.
pub const LAUNCH_FAILED: u32 = 719;

/// The folder that holds `libcuda.so.1`. With it in `LD_LIBRARY_PATH`, another process has the emulated GPU.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(build);
    &FOLDER
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn build() -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let own = root.join("tests/emulator");
    let kernels = root.join("kernels");
    let sources = [files_under(&own), files_under(&kernels)].concat();
    let mut hasher = DefaultHasher::new();
    sources.iter().for_each(|source| std::fs::read(source).unwrap().hash(&mut hasher));

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("emulator-{:x}", hasher.finish()));
    std::fs::create_dir_all(&folder).unwrap();
    let lock = std::fs::File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("libcuda.so.1").exists() {
        let run = |program: &str, flags: &str, paths: &[&Path]| {
            let status = Command::new(program).args(flags.split_whitespace()).args(paths).current_dir(&folder).status();
            assert!(status.unwrap().success(), "{program} could not build the emulator");
        };
        // A misaligned access is a fault on a GPU, and fortified longjmp refuses to change stacks.
        let flags = "-std=c++17 -O1 -fPIC -r -o kernels.o -ffp-contract=off -fno-strict-aliasing -fwrapv -U_FORTIFY_SOURCE \
                     -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error -Wall -Wextra -Werror -Wno-unknown-pragmas";
        let units = sources.iter().map(PathBuf::as_path).filter(|source| source.extension() == Some("cpp".as_ref()));
        run("g++", flags, &[Path::new("-I"), &kernels].into_iter().chain(units).collect::<Vec<_>>());
        let flags = "--edition=2024 -O --crate-type=cdylib -o libcuda.so.1 \
                     -Clink-arg=kernels.o -Clink-arg=-lstdc++ -Clink-arg=-lm -Clink-arg=-Wl,-soname,libcuda.so.1";
        run("rustc", flags, &[&own.join("libcuda.rs")]);
    }
    folder
}

/// The emulated GPU, for one test at a time.
pub struct Emulator(MutexGuard<'static, Library>);

impl Emulator {
    /// From the first call on, this process's `libcuda.so.1` is the emulator.
    pub fn take() -> Emulator {
        // SAFETY: the library is ours, and has no initialisers that could do harm.
        static LIBRARY: LazyLock<Mutex<Library>> =
            LazyLock::new(|| unsafe { Library::new(folder().join("libcuda.so.1")) }.unwrap().into());
        let emulator = Emulator(LIBRARY.lock().unwrap_or_else(PoisonError::into_inner));
        emulator.heal();
        emulator
    }

    fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the callers below give each function's type as libcuda.rs declares it.
        *unsafe { self.0.get::<F>(name) }.unwrap()
    }

    /// Lets `after` calls pass, and then fails `count` of them with `status`.
    pub fn fail(&self, after: u64, count: u64, status: u32) {
        self.function::<extern "C" fn(u64, u64, u32)>("emulator_fail")(after, count, status);
    }

    pub fn heal(&self) {
        self.fail(0, 0, 0);
        self.limit_pinned(usize::MAX);
        self.hold_compiler(false);
    }

    /// While it is held, loading a module blocks.
    pub fn hold_compiler(&self, is_held: bool) {
        self.function::<extern "C" fn(bool)>("emulator_hold_compiler")(is_held);
    }

    /// Pinning fails past this many bytes in all.
    pub fn limit_pinned(&self, bytes: usize) {
        self.function::<extern "C" fn(usize)>("emulator_limit_pinned")(bytes);
    }

    /// The calls so far that have created or destroyed memory, streams, events, modules or graphs.
    pub fn allocator_calls(&self) -> u64 {
        self.function::<extern "C" fn() -> u64>("emulator_allocator_calls")()
    }

    /// The calls so far that could have failed.
    pub fn calls(&self) -> u64 {
        self.function::<extern "C" fn() -> u64>("emulator_calls")()
    }

    /// Allocations, streams, events, modules and references to the context.
    pub fn live_objects(&self) -> usize {
        self.function::<extern "C" fn() -> usize>("emulator_live_objects")()
    }

    pub fn device_bytes(&self) -> usize {
        self.function::<extern "C" fn(bool) -> usize>("emulator_allocated_bytes")(false)
    }

    pub fn pinned_bytes(&self) -> usize {
        self.function::<extern "C" fn(bool) -> usize>("emulator_allocated_bytes")(true)
    }
}
