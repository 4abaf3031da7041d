//! Kernels, compiled by the driver from PTX that is built in.
//!
//! A plan needs few of a module's kernels, and with no cache the driver takes a tenth of a second for each. So each is
//! compiled apart, on first use.

use std::ffi::CString;
use std::sync::{Arc, Mutex, OnceLock};

use super::api::{self, check};
use super::{Gpu, Handle};
use crate::cuda::Result;
use crate::workers::lock;

const ENTRY_START: &str = "\n.visible .entry ";
const ENTRY_END: &str = "\n}\n";

/// One module's output from kernels/build.py.
pub struct Ptx {
    /// For Turing to Ada. `HTJ2K_PTX=turing` selects it on any GPU, so that tests can run it.
    pub turing: &'static str,
    pub hopper: &'static str,
}

pub struct Module {
    gpu: Arc<Gpu>,
    counts_cycles: bool,
    /// All of the PTX but its entries.
    declarations: String,
    entries: Vec<Entry>,
}

struct Entry {
    name: &'static str,
    /// From the name to the closing brace.
    text: &'static str,
    compiling: Mutex<()>,
    compiled: OnceLock<(Kernel, Handle)>,
}

/// Valid for as long as its module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kernel(pub(super) usize);

impl Module {
    /// With `counts_cycles`, the kernels time the stages that they fuse: see kernels/common/stage_clock.cuh.
    pub fn new(gpu: &Arc<Gpu>, ptx: &Ptx, counts_cycles: bool) -> Module {
        let is_turing = gpu.capability < (9, 0) || std::env::var("HTJ2K_PTX").is_ok_and(|name| name == "turing");
        let mut pieces = if is_turing { ptx.turing } else { ptx.hopper }.split(ENTRY_START);
        let mut declarations = pieces.next().unwrap_or_default().to_owned();
        let entries = pieces.map(|piece| {
            let (text, after) = piece.split_once(ENTRY_END).expect("an entry has an end");
            declarations += after;
            let name = text.split('(').next().unwrap_or_default();
            Entry { name, text, compiling: Mutex::default(), compiled: OnceLock::new() }
        });
        let entries = entries.collect();
        Module { gpu: gpu.clone(), counts_cycles, declarations, entries }
    }

    /// Whether [`Module::kernel`] would return at once.
    pub fn is_compiled(&self, name: &str) -> bool {
        self.entry(name).compiled.get().is_some()
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let entry = self.entry(name);
        let _compiling = lock(&entry.compiling);
        if let Some(&(kernel, _)) = entry.compiled.get() {
            return Ok(kernel);
        }
        let ptx = [&self.declarations, ENTRY_START, entry.text, ENTRY_END].concat();
        let ptx = if self.counts_cycles { ptx.replace("0; // profile-stages", "1; // profile-stages") } else { ptx };
        let [ptx, symbol] = [&ptx, name].map(|text| CString::new(text).expect("PTX is text"));
        let (_current, mut module, mut function) = (self.gpu.enter()?, 0, 0);
        // SAFETY: the first two functions belong together, a context is current, and both texts end with a NUL.
        let library = unsafe {
            // Unlike cuModuleLoadData, this lets other threads launch kernels while it compiles.
            let load = |raw: &mut usize| api::cuLibraryLoadData(raw, ptx.as_ptr(), 0, 0, 0, 0, 0, 0);
            let library = Handle::new(&self.gpu, "compile a kernel", load, api::cuLibraryUnload)?;
            check("load a kernel", api::cuLibraryGetModule(&mut module, library.raw))?;
            check("find a kernel", api::cuModuleGetFunction(&mut function, module, symbol.as_ptr()))?;
            library
        };
        Ok(entry.compiled.get_or_init(|| (Kernel(function), library)).0)
    }

    fn entry(&self, name: &str) -> &Entry {
        self.entries.iter().find(|entry| entry.name == name).unwrap_or_else(|| panic!("the PTX has no kernel {name}"))
    }
}
