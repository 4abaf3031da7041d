//! The one owner of all that a process holds in a GPU's context: kernels, tables, workspaces, pinned memory and
//! turns on the link. It lives until the last channel closes.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use super::capacity::Capacity;
use super::driver::{DeviceBuffer, Gpu, Module, Ptx, Stream, Waiter};
use super::registry::Registry;
use super::transfer::{Link, PinnedPool};
use super::workspace::WorkspacePool;
use super::{Result, UNIT};
use crate::workers::lock;

pub struct Device {
    pub gpu: Arc<Gpu>,
    pub channels: AtomicUsize,
    pub workspaces: WorkspacePool,
    pub capacity: Capacity,
    pub pinned: PinnedPool,
    pub uplink: Link,
    pub downlink: Link,
    tables: Registry<DeviceTables>,
    /// Each with its PTX and whether it counts cycles. They outlive the workspaces, whose graphs name their kernels.
    modules: Mutex<Vec<(&'static Ptx, bool, Arc<Module>)>>,
}

/// Several tables in one run of bytes, so that one copy uploads them.
#[derive(Default, PartialEq, Eq)]
pub struct TableBytes(pub Vec<u8>);

impl TableBytes {
    /// Returns the table's offset.
    pub fn push<T: Pod>(&mut self, table: &[T]) -> u64 {
        self.0.resize(self.0.len().next_multiple_of(UNIT as usize), 0);
        let offset = self.0.len() as u64;
        self.0.extend_from_slice(bytemuck::cast_slice(table));
        offset
    }
}

/// Read-only tables in device memory.
pub struct DeviceTables {
    pub memory: DeviceBuffer,
    contents: Arc<TableBytes>,
}

impl Device {
    pub fn of(gpu: Arc<Gpu>) -> Arc<Device> {
        static OPEN: Registry<Device> = Registry::new();
        let create = || {
            Ok(Device {
                gpu: gpu.clone(),
                channels: AtomicUsize::new(0),
                workspaces: WorkspacePool::default(),
                capacity: Capacity::default(),
                pinned: PinnedPool::new(gpu.clone()),
                uplink: Link::default(),
                downlink: Link::default(),
                tables: Registry::new(),
                modules: Mutex::default(),
            })
        };
        OPEN.find_or_insert(|open| Arc::ptr_eq(&open.gpu, &gpu), create).expect("creating one cannot fail")
    }

    /// Channels share it, so that each kernel is compiled once.
    pub fn module(&self, ptx: &'static Ptx, counts_cycles: bool) -> Arc<Module> {
        let mut modules = lock(&self.modules);
        if let Some((.., module)) = modules.iter().find(|entry| std::ptr::eq(entry.0, ptx) && entry.1 == counts_cycles)
        {
            return module.clone();
        }
        let module = Arc::new(Module::new(&self.gpu, ptx, counts_cycles));
        modules.push((ptx, counts_cycles, module.clone()));
        module
    }

    /// Channels with equal tables share one copy. So a further channel of a format allocates and frees nothing, and
    /// a graph needs no update between their batches.
    pub fn tables(&self, contents: TableBytes) -> Result<Arc<DeviceTables>> {
        let contents = Arc::new(contents);
        let upload = || {
            let (memory, stream) = (DeviceBuffer::new(&self.gpu, contents.0.len())?, Stream::new(&self.gpu)?);
            stream.scope(&memory, &mut Waiter::default(), |queue, _| queue.upload(&[&contents.0], 0))?;
            Ok(DeviceTables { memory, contents: contents.clone() })
        };
        self.tables.find_or_insert(|tables| tables.contents == contents, upload)
    }
}
