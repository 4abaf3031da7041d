//! Launches a whole run of kernels with one call.
//!
//! Graphs are built node by node. Capturing a stream would make other threads' synchronising calls fail.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::sys;

use super::{Current, Event, Gpu, Kernel, Stream, check};
use crate::engine::EncodeError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub grid: [u32; 3],
    pub threads: u32,
    pub shared_bytes: u32,
}

/// A kernel with its shape and the bytes of each parameter. The driver ignores any beyond those that the kernel takes.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub kernel: Kernel,
    pub shape: Shape,
    pub parameters: [&'a [u8]; 2],
}

pub enum Node<'a> {
    Launch(Launch<'a>),
    Record(&'a Event),
}

/// Each node starts when the one before has ended. Its kernels and events must outlive its launches.
pub struct Graph {
    gpu: Arc<Gpu>,
    /// Kept because its nodes name those of `ready`.
    template: usize,
    nodes: Vec<usize>,
    ready: Option<usize>,
}

impl Launch<'_> {
    pub(super) fn described<T>(self, call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let mut parameters: [*mut c_void; 2] = self.parameters.map(|bytes| bytes.as_ptr().cast_mut().cast());
        call(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.kernel.0 as sys::CUfunction,
            gridDimX: self.shape.grid[0],
            gridDimY: self.shape.grid[1],
            gridDimZ: self.shape.grid[2],
            blockDimX: self.shape.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.shape.shared_bytes,
            kernelParams: parameters.as_mut_ptr(),
            extra: std::ptr::null_mut(),
            kern: std::ptr::null_mut(),
            ctx: std::ptr::null_mut(),
        })
    }
}

impl Graph {
    pub fn new<'a>(gpu: &Arc<Gpu>, _: &Current, nodes: impl Iterator<Item = Node<'a>>) -> Result<Graph, EncodeError> {
        let (mut template, mut ready) = (std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: a context is current, and 0 is the only flag.
        check("create a graph", unsafe { sys::cuGraphCreate(&mut template, 0) })?;
        let mut graph = Graph { gpu: gpu.clone(), template: template as usize, nodes: Vec::new(), ready: None };
        for node in nodes {
            let (mut added, last) = (std::ptr::null_mut(), graph.nodes.last().map(|&last| last as sys::CUgraphNode));
            let (after, count) = (last.as_slice().as_ptr(), last.as_slice().len());
            // SAFETY: all handles are live. The driver copies the parameters, whose types in abi.rs are the kernels'.
            let status = unsafe {
                match node {
                    Node::Launch(launch) => launch
                        .described(|launch| sys::cuGraphAddKernelNode_v2(&mut added, template, after, count, launch)),
                    Node::Record(event) => {
                        sys::cuGraphAddEventRecordNode(&mut added, template, after, count, event.raw())
                    }
                }
            };
            check("add to a graph", status)?;
            graph.nodes.push(added as usize);
        }
        // SAFETY: the template is live.
        check("prepare a graph", unsafe { sys::cuGraphInstantiateWithFlags(&mut ready, template, 0) })?;
        graph.ready = Some(ready as usize);
        Ok(graph)
    }

    fn raw(&self) -> sys::CUgraphExec {
        self.ready.unwrap_or_default() as sys::CUgraphExec
    }

    /// Gives a kernel's node another shape and other parameters, for the launches from now on.
    pub fn change(&mut self, _: &Current, node: usize, launch: Launch) -> Result<(), EncodeError> {
        let node = self.nodes[node] as sys::CUgraphNode;
        // SAFETY: as for adding the node.
        check(
            "change a graph",
            launch.described(|launch| unsafe { sys::cuGraphExecKernelNodeSetParams_v2(self.raw(), node, launch) }),
        )
    }

    pub fn launch(&self, _: &Current, stream: &Stream) -> Result<(), EncodeError> {
        // SAFETY: both handles are live.
        check("launch its kernels", unsafe { sys::cuGraphLaunch(self.raw(), stream.raw()) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if self.ready.is_some() {
            // SAFETY: the handle is live, and the driver frees it once its launches are done.
            self.gpu.release(|| unsafe { sys::cuGraphExecDestroy(self.raw()) });
        }
        // SAFETY: the handle is live.
        self.gpu.release(|| unsafe { sys::cuGraphDestroy(self.template as sys::CUgraph) });
    }
}
