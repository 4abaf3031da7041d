//! The system's OpenJPEG, loaded on first use. Its `opj_decompress` would turn subsampled YCbCr into RGB.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::sync::LazyLock;

use libloading::Library;

type Handle = *mut c_void;

/// `opj_image_t`, up to the last field that is read here.
#[repr(C)]
struct Image {
    area: [u32; 4],
    component_count: u32,
    colour_space: c_int,
    components: *const Component,
}

/// `opj_image_comp_t`
#[repr(C)]
struct Component {
    subsampling: [u32; 2],
    width: u32,
    height: u32,
    unread: [u32; 7],
    samples: *const i32,
    alpha: u16,
}

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: loading OpenJPEG runs no code that has requirements.
    unsafe { Library::new("libopenjp2.so.7") }.expect("the tests need OpenJPEG 2.5 (libopenjp2-7)")
});

macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {
        LIBRARY.get::<unsafe extern "C" fn($($type),*) $(-> $result)?>(stringify!($name)).unwrap()($($argument),*)
    };
}

unsafe extern "C" fn print_message(message: *const c_char, _: Handle) {
    // SAFETY: OpenJPEG passes a C string.
    eprint!("OpenJPEG: {}", unsafe { CStr::from_ptr(message) }.to_string_lossy());
}

pub fn decode(file: &Path) -> Vec<Vec<u16>> {
    const CODEC_J2K: c_int = 0;
    let path = CString::new(file.to_str().unwrap()).unwrap();
    // Room for `opj_dparameters_t`, which takes about 8 KiB.
    let mut parameters = [0u64; 2048];
    let parameters: Handle = parameters.as_mut_ptr().cast();
    let mut image: *mut Image = std::ptr::null_mut();
    // SAFETY: the signatures and the order of calls are those of openjpeg.h, and each result is checked before use.
    unsafe {
        let codec = call!(opj_create_decompress(CODEC_J2K => c_int) -> Handle);
        let stream = call!(opj_stream_create_default_file_stream(path.as_ptr() => *const c_char, 1 => c_int) -> Handle);
        assert!(!codec.is_null() && !stream.is_null());
        type Handler = unsafe extern "C" fn(*const c_char, Handle);
        call!(opj_set_error_handler(codec => Handle, print_message => Handler, codec => Handle) -> c_int);
        call!(opj_set_default_decoder_parameters(parameters => Handle));
        let decoded = call!(opj_setup_decoder(codec => Handle, parameters => Handle) -> c_int) != 0
            && call!(opj_read_header(stream => Handle, codec => Handle, &mut image => *mut *mut Image) -> c_int) != 0
            && call!(opj_decode(codec => Handle, stream => Handle, image => *mut Image) -> c_int) != 0
            && call!(opj_end_decompress(codec => Handle, stream => Handle) -> c_int) != 0;
        assert!(decoded, "OpenJPEG refuses the codestream");
        let plane = |component: &Component| {
            let count = component.width as usize * component.height as usize;
            std::slice::from_raw_parts(component.samples, count).iter().map(|&sample| sample as u16).collect()
        };
        let components = std::slice::from_raw_parts((*image).components, (*image).component_count as usize);
        let planes = components.iter().map(plane).collect();
        call!(opj_image_destroy(image => *mut Image));
        call!(opj_stream_destroy(stream => Handle));
        call!(opj_destroy_codec(codec => Handle));
        planes
    }
}
