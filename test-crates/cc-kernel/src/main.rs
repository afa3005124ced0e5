//! Runs a kernel on a tensor's memory. With `--require-gpu`, having no GPU is a failure.

use tch::{Cuda, Device, Tensor};

unsafe extern "C" {
    fn negate(on_device: *mut f32, count: i32) -> i32;
}

fn main() {
    println!("CUDA backend loaded: {}", tch::utils::has_cudart());
    let values = Tensor::from_slice(&[1.0_f32, 2.0, 3.0]);
    if Cuda::is_available() {
        let on_device = values.to(Device::Cuda(0));
        // SAFETY: the tensor holds three contiguous floats on the GPU.
        assert_eq!(unsafe { negate(on_device.data_ptr().cast(), 3) }, 0);
        assert_eq!(on_device.to(Device::Cpu), -values);
        println!("negated on the GPU");
    } else {
        // SAFETY: with a count of zero nothing is read.
        println!("the launch returned CUDA error {}", unsafe {
            negate(std::ptr::null_mut(), 0)
        });
        assert!(
            !std::env::args().any(|argument| argument == "--require-gpu"),
            "a GPU is required"
        );
    }
}
