//! Chooses the engine's back ends from the properties and the pipeline's CUDA context.

use std::sync::{Arc, OnceLock};

use gst::prelude::*;

use super::base_class::BaseClass;
use super::codec::Codec;
use super::cuda_memory::{CONTEXT_TYPE, CUDA_MEMORY, CudaContext};
use super::settings::{BackendKind, BackendSettings};
use crate::cuda::Gpu;
use crate::engine::Backends;
use crate::error::{SettingError, catch_panic};

/// The GPU that a stream's back ends work on.
#[derive(Clone, Default)]
pub struct Device {
    /// Another element's context. Without one, the GPU's primary context is used.
    pub context: Option<CudaContext>,
    /// Set once the GPU has been opened, which may be at a retry.
    pub gpu: Arc<OnceLock<Arc<Gpu>>>,
}

impl BackendSettings {
    /// The GPU that the user has named.
    pub fn device(&self) -> Option<u32> {
        self.cuda_device_id.try_into().ok()
    }

    pub fn allows(&self, context: &CudaContext) -> bool {
        self.kind != BackendKind::Cpu && self.device().is_none_or(|device| device == context.device())
    }

    /// The context of the element's neighbour, or else one that the application has set.
    pub fn pipeline_context(&self, element: &impl BaseClass) -> Option<CudaContext> {
        let mut query = gst::query::Context::new(CONTEXT_TYPE);
        element.raw_pad().peer_query(&mut query);
        let found = [query.context_owned(), element.context(CONTEXT_TYPE)].into_iter().flatten();
        found.filter_map(|context| CudaContext::from_context(&context)).find(|context| self.allows(context))
    }

    /// Whether the neighbour is a CUDA element. It shares its context only once it has started.
    pub fn expects_context(&self, element: &impl BaseClass) -> bool {
        let caps = element.raw_pad().peer_query_caps(None);
        self.kind != BackendKind::Cpu
            && caps.iter_with_features().any(|(_, features)| !features.is_any() && features.contains(CUDA_MEMORY))
    }

    /// The context to offer other elements, so that `cuda-device-id` puts their frames on that GPU too.
    pub fn offered_context(&self, element: &impl BaseClass) -> Option<gst::Context> {
        let device = self.device().filter(|_| self.kind != BackendKind::Cpu)?;
        let known = element.context(CONTEXT_TYPE).and_then(|context| CudaContext::from_context(&context));
        let context = known.filter(|known| self.allows(known)).or_else(|| CudaContext::shared(device))?.to_context();
        element.set_context(&context);
        Some(context)
    }

    /// Makes a context for a pipeline that has none, and tells the other elements of it.
    pub fn new_context(&self, element: &impl BaseClass) -> Option<CudaContext> {
        let context = (self.kind != BackendKind::Cpu).then(|| CudaContext::shared(self.device().unwrap_or(0)))??;
        element.set_context(&context.to_context());
        element.post_message(gst::message::HaveContext::builder(context.to_context()).src(element).build()).ok();
        Some(context)
    }

    pub fn open<C: Codec>(self, device: Device) -> Result<Backends<C::Task>, SettingError> {
        let threads = self.threads as usize;
        let open_gpu = move || {
            let gpu = match (device.gpu.get(), &device.context) {
                (Some(gpu), _) => gpu.clone(),
                (None, Some(context)) => context.borrow()?,
                (None, None) => Gpu::open(self.device().unwrap_or(0))?,
            };
            Ok(C::cuda_backend(device.gpu.get_or_init(|| gpu).clone(), threads))
        };
        match self.kind {
            BackendKind::Cpu => Ok(Backends::only(C::cpu_backend(threads))),
            BackendKind::Auto => Ok(Backends::with_failover(Arc::new(open_gpu), C::cpu_backend(threads))),
            BackendKind::Cuda => catch_panic(open_gpu).map(Backends::only).map_err(|cause| {
                let device = self.device().map(|device| format!(" with cuda-device-id={device}")).unwrap_or_default();
                let allowed = format!("{cause}; backend=auto and backend=cpu need no GPU");
                SettingError::new(format!("backend=cuda{device}"), allowed)
            }),
        }
    }
}
