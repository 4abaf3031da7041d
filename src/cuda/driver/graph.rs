//! Kernel launches, and graphs that run a sequence of them with one call.
//!
//! Graphs are built node by node. Capturing a stream would make other threads' synchronising calls fail.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use bytemuck::{Pod, bytes_of};
use cudarc::driver::sys::CUDA_KERNEL_NODE_PARAMS;

use super::api::{self, check};
use super::{Event, Gpu, Handle, Kernel, Queue};
use crate::cuda::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub grid: [u32; 3],
    pub threads: u32,
    pub shared_bytes: u32,
}

/// A kernel with its shape and parameters.
///
/// A launch is *valid* if its parameters have the kernel's types, and if the kernel's module and all memory that it
/// reaches stay alive, with no conflicting use, until it has run.
#[derive(PartialEq, Eq)]
pub struct Launch {
    pub kernel: Kernel,
    shape: Shape,
    parameters: [Vec<u8>; 2],
}

pub enum Node<'a> {
    Launch(&'a Launch),
    Record(&'a Event),
}

/// A chain of nodes, each of which starts when the one before has ended.
pub struct Graph {
    executable: Handle,
    nodes: Vec<usize>,
    /// Owns `nodes`.
    _template: Handle,
}

impl Launch {
    /// A kernel with one parameter gets `&()` as its second.
    pub fn new(kernel: Kernel, shape: Shape, first: &impl Pod, second: &impl Pod) -> Launch {
        Launch { kernel, shape, parameters: [bytes_of(first).to_vec(), bytes_of(second).to_vec()] }
    }

    fn with_params<T>(&self, call: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let mut parameters: [*mut c_void; 2] = self.parameters.each_ref().map(|bytes| bytes.as_ptr().cast_mut().cast());
        call(&CUDA_KERNEL_NODE_PARAMS {
            func: self.kernel.0 as _,
            gridDimX: self.shape.grid[0],
            gridDimY: self.shape.grid[1],
            gridDimZ: self.shape.grid[2],
            blockDimX: self.shape.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.shape.shared_bytes,
            kernelParams: parameters.as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        })
    }

    /// # Safety
    /// The launch is valid.
    pub unsafe fn enqueue(&self, queue: &Queue) -> Result<()> {
        let Shape { grid: [x, y, z], threads, shared_bytes } = self.shape;
        // SAFETY: the caller's promise. The driver copies the parameters.
        let status = self.with_params(|params| unsafe {
            let (kernel, values) = (self.kernel.0, params.kernelParams);
            api::cuLaunchKernel(kernel, x, y, z, threads, 1, 1, shared_bytes, queue.raw(), values, null_mut())
        });
        check("launch a kernel", status)
    }
}

impl Graph {
    /// # Safety
    /// Each launch is valid.
    pub unsafe fn new<'a>(gpu: &Arc<Gpu>, chain: impl Iterator<Item = Node<'a>>) -> Result<Graph> {
        let (_current, mut nodes) = (gpu.enter()?, Vec::new());
        // SAFETY: a context is current and all handles are live. The driver copies the parameters.
        unsafe {
            let template = Handle::new(gpu, "create a graph", |raw| api::cuGraphCreate(raw, 0), api::cuGraphDestroy)?;
            for node in chain {
                let (mut added, last) = (0, &nodes[nodes.len().saturating_sub(1)..]);
                let (graph, after, count) = (template.raw, last.as_ptr(), last.len());
                let status = match node {
                    Node::Launch(launch) => launch
                        .with_params(|params| api::cuGraphAddKernelNode_v2(&mut added, graph, after, count, params)),
                    Node::Record(event) => api::cuGraphAddEventRecordNode(&mut added, graph, after, count, event.raw()),
                };
                check("add to a graph", status)?;
                nodes.push(added);
            }
            let instantiate = |raw: &mut usize| api::cuGraphInstantiateWithFlags(raw, template.raw, 0);
            let executable = Handle::new(gpu, "prepare a graph", instantiate, api::cuGraphExecDestroy)?;
            Ok(Graph { executable, nodes, _template: template })
        }
    }

    /// Gives a kernel's node another shape and other parameters.
    ///
    /// # Safety
    /// The launch is valid.
    pub unsafe fn update(&mut self, _: &Queue, node: usize, launch: &Launch) -> Result<()> {
        let (graph, node) = (self.executable.raw, self.nodes[node]);
        // SAFETY: as for adding the node. The queue keeps the context current.
        let status =
            launch.with_params(|params| unsafe { api::cuGraphExecKernelNodeSetParams_v2(graph, node, params) });
        check("change a graph", status)
    }

    /// # Safety
    /// Each of its launches is still valid, and each of its events is alive.
    pub unsafe fn enqueue(&self, queue: &Queue) -> Result<()> {
        // SAFETY: the caller's promise.
        check("launch its kernels", unsafe { api::cuGraphLaunch(self.executable.raw, queue.raw()) })
    }
}
