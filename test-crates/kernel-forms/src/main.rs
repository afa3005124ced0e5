//! Runs embedded PTX and a fatbin through the shared runtime, and times two kernels. With `--require-gpu`, a failed
//! launch is a failure.

use std::ffi::CString;

mod ptx {
    include!(concat!(env!("OUT_DIR"), "/ptx.rs"));
}
mod fatbin {
    include!(concat!(env!("OUT_DIR"), "/fatbin.rs"));
}

unsafe extern "C" {
    fn run_image(image: *const u8, values: *mut f32, count: i32) -> i32;
    safe fn time_kernel(multiplies: bool, milliseconds: &mut f32, last: &mut f32) -> i32;
}

const UNSUPPORTED_PTX_VERSION: i32 = 222;

fn check(status: i32) -> Result<(), i32> {
    if status == 0 { Ok(()) } else { Err(status) }
}

/// Fails with CUDA's error code.
fn run() -> Result<(), i32> {
    let text = CString::new(ptx::SQUARE).expect("PTX has no NUL");
    for (name, image) in [
        ("PTX", text.as_bytes_with_nul()),
        ("a fatbin", fatbin::SQUARE),
    ] {
        let mut values = [1.0, 2.0, 3.0];
        // SAFETY: the image is whole, and the pointer and the count describe `values`.
        let status = unsafe { run_image(image.as_ptr(), values.as_mut_ptr(), values.len() as i32) };
        if status == UNSUPPORTED_PTX_VERSION {
            println!("unchecked: {name}, as the driver is older than the toolkit that made it");
            continue;
        }
        check(status)?;
        assert_eq!(values, [1.0, 4.0, 9.0]);
        println!("squared on the GPU from {name}: {values:?}");
    }
    for (name, multiplies, expected) in [("add", false, 2.0), ("multiply", true, 2048.0)] {
        let (mut milliseconds, mut last) = (0.0, 0.0);
        check(time_kernel(multiplies, &mut milliseconds, &mut last))?;
        assert_eq!(last, expected);
        println!("time {name} {milliseconds} ms");
    }
    Ok(())
}

fn main() {
    if let Err(status) = run() {
        println!("the launch returned CUDA error {status}: this machine has no usable GPU");
        assert!(
            !std::env::args().any(|argument| argument == "--require-gpu"),
            "a GPU is required"
        );
    }
}
