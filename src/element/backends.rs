//! From the `backend` property and upstream's CUDA context to the engine's back ends.

use std::sync::{Arc, OnceLock};

use gst::prelude::*;
use gst_video::prelude::*;

use super::Htj2kEnc;
use super::cuda_memory::{CONTEXT_TYPE, CudaContext};
use super::properties::{BackendKind, Properties};
use crate::codec::SettingError;
use crate::cpu::CpuBackend;
use crate::cuda::{CudaBackend, Gpu};
use crate::engine::{Backend, Backends, EncodeError, guarded};
use crate::task::encode::Encode;

/// All that decides the back ends, so that they are kept for as long as it stays equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    kind: BackendKind,
    device: Option<u32>,
    threads: usize,
    /// Without one, the GPU's primary context is used.
    pub context: Option<CudaContext>,
}

/// Filled once the GPU has been opened.
pub type OpenedGpu = Arc<OnceLock<Arc<Gpu>>>;

impl Choice {
    pub fn new(properties: &Properties) -> Choice {
        Choice {
            kind: properties.backend,
            device: properties.cuda_device,
            threads: properties.threads as usize,
            context: None,
        }
    }

    /// The same choice in another element's context, if the properties allow that.
    pub fn sharing(&self, context: CudaContext) -> Option<Choice> {
        let allowed = self.kind != BackendKind::Cpu && self.device.is_none_or(|device| device == context.device());
        allowed.then(|| Choice { context: Some(context), ..self.clone() })
    }

    /// Prefers upstream's context, and then one that the application has set.
    pub fn sharing_with_pipeline(self, element: &Htj2kEnc) -> Choice {
        let mut query = gst::query::Context::new(CONTEXT_TYPE);
        element.sink_pad().peer_query(&mut query);
        let found = [query.context_owned(), element.context(CONTEXT_TYPE)].into_iter().flatten();
        found
            .filter_map(|context| CudaContext::inside(&context))
            .find_map(|context| self.sharing(context))
            .unwrap_or(self)
    }

    /// The context that upstream should use, so that `cuda-device-id` puts its frames on that GPU too.
    pub fn context_for_upstream(&self, element: &Htj2kEnc) -> Option<gst::Context> {
        let device = self.device.filter(|_| self.kind != BackendKind::Cpu)?;
        let known = element.context(CONTEXT_TYPE).and_then(|context| CudaContext::inside(&context));
        let context = known.filter(|known| known.device() == device).or_else(|| CudaContext::new(device))?.to_context();
        element.set_context(&context);
        Some(context)
    }

    pub fn names_a_device(&self) -> bool {
        self.device.is_some()
    }

    pub fn open(&self) -> Result<(Backends<Encode>, OpenedGpu), SettingError> {
        let (opened, cpu) = (OpenedGpu::default(), Arc::new(CpuBackend::new(self.threads)));
        let open_gpu = {
            let (choice, opened) = (self.clone(), opened.clone());
            move || choice.cuda_backend(&opened)
        };
        let backends = match self.kind {
            BackendKind::Cpu => Backends::only(cpu),
            BackendKind::Auto => Backends::with_failover(Arc::new(open_gpu), cpu),
            BackendKind::Cuda => Backends::only(guarded(open_gpu).map_err(|cause| self.refusal(&cause))?),
        };
        Ok((backends, opened))
    }

    fn cuda_backend(&self, opened: &OpenedGpu) -> Result<Arc<dyn Backend<Encode>>, EncodeError> {
        let gpu = match (opened.get(), &self.context) {
            (Some(gpu), _) => gpu.clone(),
            (None, Some(context)) => context.borrow()?,
            (None, None) => Gpu::open(self.device.unwrap_or(0))?,
        };
        Ok(Arc::new(CudaBackend::new(opened.get_or_init(|| gpu).clone(), self.threads)))
    }

    fn refusal(&self, cause: &EncodeError) -> SettingError {
        let device = self.device.map(|device| format!(" with cuda-device-id={device}")).unwrap_or_default();
        SettingError::new(format!("backend=cuda{device}"), format!("{cause}; backend=auto and backend=cpu need no GPU"))
    }
}
