//! GStreamer 1.20's nvcodec, which shares a `GstCudaContext` that only it can open.

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;

use crate::Clip;
use crate::emulator::Emulator;
use crate::leaks::is_alone_in_its_process;

mod imp {
    use super::*;

    #[derive(Default, glib::Properties)]
    #[properties(wrapper_type = super::OldContext)]
    pub struct OldContext {
        #[property(get)]
        cuda_device_id: std::sync::atomic::AtomicI32,
    }

    #[glib::object_subclass]
    impl ObjectSubclass for OldContext {
        const NAME: &'static str = "GstCudaContext";
        type Type = super::OldContext;
        type ParentType = gst::Object;
    }

    #[glib::derived_properties]
    impl ObjectImpl for OldContext {}

    impl GstObjectImpl for OldContext {}
}

glib::wrapper! {
    pub struct OldContext(ObjectSubclass<imp::OldContext>) @extends gst::Object;
}

#[test]
fn a_context_of_gstreamer_1_20_leaves_the_gpu_on() {
    if !is_alone_in_its_process("old_gstreamer::a_context_of_gstreamer_1_20_leaves_the_gpu_on") {
        return;
    }
    let (_emulator, clip) = (Emulator::take(), Clip::new(1));
    let mut context = gst::Context::new("gst.cuda.context", true);
    context.make_mut().structure_mut().set("gst.cuda.context", glib::Object::new::<OldContext>());
    for properties in ["", "cuda-device-id=0", "backend=cuda"] {
        let rig = crate::Rig::stopped(&format!("{} {properties}", crate::PROPERTIES));
        rig.element.set_context(&context);
        rig.start(&crate::caps_of(&clip.pictures[0], ""));
        assert!(clip.play(&rig) == clip.coded && rig.stats().backend == "cuda", "{properties}");
    }
}
