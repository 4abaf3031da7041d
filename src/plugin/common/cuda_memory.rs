//! GStreamer's CUDA contexts and memory, which have no Rust bindings. They exist from GStreamer 1.22.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{Arc, LazyLock, Mutex};

use gst::glib::{self, gobject_ffi::GObject, translate::*};
use gst::prelude::*;

use crate::cuda::Gpu;
use crate::error::Error;
use crate::workers::lock;

/// The type of the `GstContext`, and the name of its field.
pub const CONTEXT_TYPE: &str = "gst.cuda.context";
/// The caps feature.
pub const CUDA_MEMORY: &str = "memory:CUDAMemory";
const MEMORY_TYPE: &str = "gst.cuda.memory";
const MAP_CUDA: gst::ffi::GstMapFlags = gst::ffi::GST_MAP_FLAG_LAST << 1;

/// The public start of `GstCudaMemory`.
#[repr(C)]
struct RawMemory {
    memory: gst::ffi::GstMemory,
    context: *mut GObject,
}

type Getter = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

struct Library {
    load: unsafe extern "C" fn() -> glib::ffi::gboolean,
    new_context: unsafe extern "C" fn(u32) -> *mut GObject,
    context_handle: Getter,
    register_allocator: unsafe extern "C" fn(),
    new_pool: unsafe extern "C" fn(*mut GObject) -> *mut gst::ffi::GstBufferPool,
    /// From 1.24: a memory's stream, and that stream's handle. Before, all is on the default stream.
    streams: Option<(Getter, Getter)>,
    _code: libloading::Library,
}

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    // A library found beside an older GStreamer belongs to another installation.
    if gst::version() < (1, 22, 0, 0) {
        return None;
    }
    // SAFETY: The library is GStreamer's own and stays loaded, and the types are those of its headers.
    unsafe {
        let code = libloading::Library::new("libgstcuda-1.0.so.0").ok()?;
        let getter = |name: &str| code.get::<Getter>(name).ok().map(|symbol| *symbol);
        Some(Library {
            load: *code.get("gst_cuda_load_library").ok()?,
            new_context: *code.get("gst_cuda_context_new").ok()?,
            context_handle: getter("gst_cuda_context_get_handle")?,
            register_allocator: *code.get("gst_cuda_memory_init_once").ok()?,
            new_pool: *code.get("gst_cuda_buffer_pool_new").ok()?,
            streams: getter("gst_cuda_memory_get_stream").zip(getter("gst_cuda_stream_get_handle")),
            _code: code,
        })
    }
});

/// A `GstCudaContext`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CudaContext(gst::Object);

impl CudaContext {
    /// The one that all of the process's pipelines are offered. Work in several contexts would take turns on the GPU.
    pub fn shared(device: u32) -> Option<CudaContext> {
        static OFFERED: Mutex<BTreeMap<u32, glib::WeakRef<gst::Object>>> = Mutex::new(BTreeMap::new());
        let mut offered = lock(&OFFERED);
        let known = offered.entry(device).or_default();
        known.upgrade().map(CudaContext).or_else(|| CudaContext::new(device).inspect(|new| known.set(Some(&new.0))))
    }

    fn new(device: u32) -> Option<CudaContext> {
        let library = LIBRARY.as_ref()?;
        // SAFETY: The driver is loaded first. The result is null, or a `GstObject` that is ours.
        let object = unsafe {
            let loaded = (library.load)() != glib::ffi::GFALSE;
            Option::from_glib_full(loaded.then(|| (library.new_context)(device))?.cast::<gst::ffi::GstObject>())
        };
        object.map(CudaContext)
    }

    pub fn from_context(context: &gst::ContextRef) -> Option<CudaContext> {
        CudaContext::checked(context.structure().get(CONTEXT_TYPE).ok()?)
    }

    /// `None` for 1.20's type of the same name, whose handle is private to nvcodec and whose device is signed.
    fn checked(object: gst::Object) -> Option<CudaContext> {
        let is_public = object.type_().name() == "GstCudaContext"
            && object.has_property_with_type("cuda-device-id", glib::Type::U32);
        (is_public && LIBRARY.is_some()).then_some(CudaContext(object))
    }

    /// The context of a buffer that is one piece of CUDA memory.
    pub fn of(buffer: &gst::BufferRef) -> Option<CudaContext> {
        let memory =
            (buffer.n_memory() == 1).then(|| buffer.peek_memory(0)).filter(|memory| memory.is_type(MEMORY_TYPE))?;
        // SAFETY: Memory of this type is a `GstCudaMemory`, which holds a reference to its context.
        let object = unsafe {
            Option::from_glib_none((*memory.as_ptr().cast::<RawMemory>()).context.cast::<gst::ffi::GstObject>())
        };
        object.and_then(CudaContext::checked)
    }

    pub fn device(&self) -> u32 {
        self.0.property("cuda-device-id")
    }

    pub fn to_context(&self) -> gst::Context {
        let mut context = gst::Context::new(CONTEXT_TYPE, true);
        let fields = context.make_mut().structure_mut();
        // Readers ask for the object by its own type.
        let mut object = glib::Value::from_type(self.0.type_());
        // SAFETY: The value has the object's type, and a `GstObject` may go to any thread.
        let object = unsafe {
            glib::gobject_ffi::g_value_set_object(object.to_glib_none_mut().0, self.0.as_ptr().cast());
            object.into_send_value()
        };
        fields.set_value(CONTEXT_TYPE, object);
        fields.set("cuda-device-id", self.device());
        context
    }

    /// A pool of CUDA memory in this context. Its format must be one of [`cuda_caps`], or GStreamer 1.22 aborts.
    pub fn new_pool(&self) -> Option<gst::BufferPool> {
        let library = LIBRARY.as_ref()?;
        // SAFETY: The object is a `GstCudaContext`, and the pool is ours.
        unsafe {
            (library.register_allocator)();
            Option::from_glib_full((library.new_pool)(self.0.as_ptr().cast()))
        }
    }

    pub fn borrow(&self) -> Result<Arc<Gpu>, Error> {
        let cause = "the pipeline uses CUDA, but libgstcuda-1.0.so.0 cannot be loaded".into();
        let library = LIBRARY.as_ref().ok_or(Error::Device { cause, recoverable: false })?;
        // SAFETY: The object is a `GstCudaContext`, whose `CUcontext` lives as long as the clone does.
        unsafe { Gpu::borrow((library.context_handle)(self.0.as_ptr().cast()) as usize, Box::new(self.clone())) }
    }
}

/// The raw video that this GStreamer can keep in CUDA memory. It is empty without nvcodec and a driver.
pub fn cuda_caps() -> gst::Caps {
    let templates = gst::ElementFactory::find("cudaupload").map(|factory| factory.static_pad_templates());
    let source = templates.into_iter().flatten().find(|template| template.direction() == gst::PadDirection::Src);
    source.map_or_else(gst::Caps::new_empty, |template| template.caps())
}

/// Where CUDA memory lies on its GPU, for as long as it lives.
pub struct OnDevice {
    pub address: u64,
    /// The `CUstream` that may still be writing it.
    pub stream: usize,
}

impl OnDevice {
    /// `None` unless the buffer is CUDA memory, and is up to date on its GPU or on its way there.
    pub fn for_reading(buffer: &gst::BufferRef) -> Option<OnDevice> {
        OnDevice::find(buffer, gst::ffi::GST_MAP_READ)
    }

    /// The next map on the host then downloads the buffer.
    pub fn for_writing(buffer: &mut gst::BufferRef) -> Option<OnDevice> {
        OnDevice::find(buffer, gst::ffi::GST_MAP_WRITE)
    }

    fn find(buffer: &gst::BufferRef, access: gst::ffi::GstMapFlags) -> Option<OnDevice> {
        CudaContext::of(buffer)?;
        let (library, memory, mut map) = (LIBRARY.as_ref()?, buffer.peek_memory(0).as_mut_ptr(), MaybeUninit::zeroed());
        // SAFETY: The memory is a `GstCudaMemory`. A map that succeeds fills `map`. The handle of a null stream is null.
        unsafe {
            // The map uploads what was written on the host. The address is the allocation's own, and outlasts it.
            if gst::ffi::gst_memory_map(memory, map.as_mut_ptr(), access | MAP_CUDA) == glib::ffi::GFALSE {
                return None;
            }
            let address = map.assume_init_ref().data as u64;
            gst::ffi::gst_memory_unmap(memory, map.as_mut_ptr());
            let stream = library.streams.map_or(0, |(stream, handle)| handle(stream(memory.cast())) as usize);
            Some(OnDevice { address, stream })
        }
    }
}
