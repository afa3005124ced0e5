//! Sums a tensor, on the GPU if there is one. With `--require-gpu`, having none is a failure.

use tch::{Cuda, Device, Kind, Tensor};

fn main() {
    if std::env::args().any(|argument| argument == "--require-gpu") {
        assert!(Cuda::is_available(), "libtorch sees no GPU");
    }
    let device = Device::cuda_if_available();
    let sum = Tensor::from_slice(&[3, 4, 5])
        .to(device)
        .sum(Kind::Int64)
        .int64_value(&[]);
    println!("sum = {sum} on {device:?}");
    println!("CUDA backend loaded: {}", tch::utils::has_cudart());
    assert_eq!(sum, 12);
}
