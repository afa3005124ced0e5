use std::ffi::{CStr, c_char};

include!(concat!(env!("OUT_DIR"), "/driver.rs"));

unsafe extern "C" {
    safe fn launch() -> *const c_char;
}

fn main() {
    // SAFETY: CUDA's names of errors are constant strings.
    println!("the launch returned {:?}", unsafe {
        CStr::from_ptr(launch())
    });
    println!(
        "cuda.h has {CUDA_VERSION}, and CMake built {}/bin/versions",
        env!("OUT_DIR")
    );
}
