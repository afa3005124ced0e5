use std::ffi::{CStr, c_char};

unsafe extern "C" {
    safe fn launch() -> *const c_char;
}

fn main() {
    // SAFETY: CUDA's names of errors are constant strings.
    println!("the launch returned {:?}", unsafe {
        CStr::from_ptr(launch())
    });
}
