//! Launches a kernel and compares its result with the CPU's. With `--require-gpu`, a failed launch is a failure.

unsafe extern "C" {
    fn scale(values: *mut f32, count: i32, factor: f32) -> i32;
}

fn main() {
    let mut values = [1.0, 2.0, 3.0];
    let expected = values.map(|value| value * 2.0);
    // SAFETY: the pointer and the count describe `values`.
    let status = unsafe { scale(values.as_mut_ptr(), values.len() as i32, 2.0) };
    println!("kernel compiled for {}", env!("CUDA_LINK_ARCHS"));
    if status == 0 {
        assert_eq!(values, expected);
        println!("scaled on the GPU: {values:?}");
    } else {
        println!("the launch returned CUDA error {status}: this machine has no usable GPU");
        assert!(
            !std::env::args().any(|argument| argument == "--require-gpu"),
            "a GPU is required"
        );
    }
}
