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

/// Each node starts when the one before has ended.
pub struct GraphBuilder<'a> {
    _current: &'a Current,
    graph: sys::CUgraph,
    last: Option<sys::CUgraphNode>,
}

/// The kernels and events that it names must outlive its launches.
pub struct Graph {
    gpu: Arc<Gpu>,
    handle: usize,
}

impl<'a> GraphBuilder<'a> {
    pub fn new(current: &'a Current) -> Result<GraphBuilder<'a>, EncodeError> {
        let mut graph = std::ptr::null_mut();
        // SAFETY: a context is current, and 0 is the only flag.
        check("create a graph", unsafe { sys::cuGraphCreate(&mut graph, 0) })?;
        Ok(GraphBuilder { _current: current, graph, last: None })
    }

    /// `parameters` holds the bytes of each. The driver ignores any beyond those that the kernel takes.
    pub fn launch(&mut self, kernel: Kernel, shape: Shape, parameters: [&[u8]; 2]) -> Result<(), EncodeError> {
        let mut parameters: [*mut c_void; 2] = parameters.map(|bytes| bytes.as_ptr().cast_mut().cast());
        let description = sys::CUDA_KERNEL_NODE_PARAMS {
            func: kernel.0 as sys::CUfunction,
            gridDimX: shape.grid[0],
            gridDimY: shape.grid[1],
            gridDimZ: shape.grid[2],
            blockDimX: shape.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: shape.shared_bytes,
            kernelParams: parameters.as_mut_ptr(),
            extra: std::ptr::null_mut(),
            kern: std::ptr::null_mut(),
            ctx: std::ptr::null_mut(),
        };
        let (mut node, after) = (std::ptr::null_mut(), self.last.as_slice());
        // SAFETY: the driver copies the parameters, whose types in abi.rs are those of the kernels.
        let status =
            unsafe { sys::cuGraphAddKernelNode_v2(&mut node, self.graph, after.as_ptr(), after.len(), &description) };
        self.last = Some(node);
        check("add a kernel to a graph", status)
    }

    pub fn record(&mut self, event: &Event) -> Result<(), EncodeError> {
        let (mut node, after) = (std::ptr::null_mut(), self.last.as_slice());
        // SAFETY: the graph, its last node and the event are live.
        let status =
            unsafe { sys::cuGraphAddEventRecordNode(&mut node, self.graph, after.as_ptr(), after.len(), event.raw()) };
        self.last = Some(node);
        check("add an event to a graph", status)
    }

    pub fn finish(self, gpu: &Arc<Gpu>) -> Result<Graph, EncodeError> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the graph is live, and the result does not depend on it afterwards.
        check("prepare a graph", unsafe { sys::cuGraphInstantiateWithFlags(&mut handle, self.graph, 0) })?;
        Ok(Graph { gpu: gpu.clone(), handle: handle as usize })
    }
}

impl Drop for GraphBuilder<'_> {
    fn drop(&mut self) {
        // SAFETY: the graph is live, and its context is current.
        unsafe { sys::cuGraphDestroy(self.graph) };
    }
}

impl Graph {
    pub fn launch(&self, _: &Current, stream: &Stream) -> Result<(), EncodeError> {
        // SAFETY: both handles are live.
        check("launch its kernels", unsafe { sys::cuGraphLaunch(self.handle as sys::CUgraphExec, stream.raw()) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and the driver frees it once its launches are done.
        self.gpu.release(|| unsafe { sys::cuGraphExecDestroy(self.handle as sys::CUgraphExec) });
    }
}
