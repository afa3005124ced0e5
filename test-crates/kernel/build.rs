fn main() {
    cuda_link::Kernels::new()
        .file("src/scale.cu")
        .compile("kernels");
}
