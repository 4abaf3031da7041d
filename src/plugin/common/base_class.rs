//! What `GstVideoEncoder` and `GstVideoDecoder` both have, under different names.

use gst::glib;
use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoDecoder, VideoEncoder};

pub trait BaseClass: IsA<gst::Element> + IsA<gst::Object> + IsA<glib::Object> + Send + Sync {
    /// The pad that carries raw video. Its peer may share a CUDA context.
    fn raw_pad(&self) -> &gst::Pad;

    /// Drops a pending frame, for which the base class posts a QoS message.
    fn drop_pending_frame(&self, number: u32);

    fn declare_latency(&self, min: gst::ClockTime, max: gst::ClockTime);

    /// The base class's own lock, which the bindings keep private.
    fn stream_lock(&self) -> *mut glib::ffi::GRecMutex;
}

#[allow(unsafe_code)]
impl BaseClass for VideoEncoder {
    fn raw_pad(&self) -> &gst::Pad {
        self.sink_pad()
    }

    fn drop_pending_frame(&self, number: u32) {
        // Nothing is pushed, so the result is not downstream's answer.
        self.frame(number as i32).map(|frame| self.finish_frame(frame));
    }

    fn declare_latency(&self, min: gst::ClockTime, max: gst::ClockTime) {
        self.set_latency(min, max);
    }

    fn stream_lock(&self) -> *mut glib::ffi::GRecMutex {
        // SAFETY: `stream_lock` is a public field of the live instance.
        unsafe { &raw mut (*self.as_ptr()).stream_lock }
    }
}

#[allow(unsafe_code)]
impl BaseClass for VideoDecoder {
    fn raw_pad(&self) -> &gst::Pad {
        self.src_pad()
    }

    fn drop_pending_frame(&self, number: u32) {
        self.frame(number as i32).map(|frame| self.drop_frame(frame));
    }

    fn declare_latency(&self, min: gst::ClockTime, max: gst::ClockTime) {
        self.set_latency(min, max);
    }

    fn stream_lock(&self) -> *mut glib::ffi::GRecMutex {
        // SAFETY: `stream_lock` is a public field of the live instance.
        unsafe { &raw mut (*self.as_ptr()).stream_lock }
    }
}

/// Runs `work` with the stream lock released, since the engine's threads need that lock to finish frames.
///
/// # Safety
/// This thread holds the element's stream lock exactly once, as it does in `handle_frame` after dropping the frame.
#[allow(unsafe_code)]
pub unsafe fn without_stream_lock<T>(element: &impl BaseClass, work: impl FnOnce() -> T) -> T {
    struct Relock(*mut glib::ffi::GRecMutex);
    impl Drop for Relock {
        fn drop(&mut self) {
            // SAFETY: The element, and so its lock, outlives the call that made this.
            unsafe { glib::ffi::g_rec_mutex_lock(self.0) }
        }
    }
    // SAFETY: The caller holds the lock.
    unsafe { glib::ffi::g_rec_mutex_unlock(element.stream_lock()) };
    let _relock = Relock(element.stream_lock());
    work()
}
