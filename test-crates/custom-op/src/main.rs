//! Calls a custom operator through libtorch's dispatcher. With `--require-gpu`, having no GPU is a failure.

use std::ffi::c_void;

use tch::{Cuda, Device, Tensor};

unsafe extern "C" {
    #[link_name = "twice"]
    fn twice_raw(input: *const c_void) -> *mut c_void;
    safe fn twice_has_cuda_form() -> bool;
}

fn twice(input: &Tensor) -> Tensor {
    // SAFETY: the C++ side borrows `input`, and returns a new tensor for Rust to own.
    unsafe { Tensor::from_ptr(twice_raw(input.as_ptr().cast()).cast()) }
}

fn main() {
    let input = Tensor::from_slice(&[1.0_f32, 2.0, 3.0]);
    let on_cpu = twice(&input);
    println!(
        "twice on the CPU: {:?}",
        Vec::<f32>::try_from(&on_cpu).unwrap()
    );
    println!("CUDA form registered: {}", twice_has_cuda_form());
    if Cuda::is_available() {
        assert_eq!(twice(&input.to(Device::Cuda(0))).to(Device::Cpu), on_cpu);
        println!("the GPU agrees");
    } else {
        assert!(
            !std::env::args().any(|argument| argument == "--require-gpu"),
            "a GPU is required"
        );
    }
}
