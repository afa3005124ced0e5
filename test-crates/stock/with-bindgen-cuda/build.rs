fn main() {
    let kernels = bindgen_cuda::Builder::default().kernel_paths(vec!["../launch.cu"]);
    kernels.build_ptx().expect("the kernel compiles");
}
