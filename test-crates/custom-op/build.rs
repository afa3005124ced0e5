fn main() {
    cuda_link::Kernels::new()
        .files(["src/twice.cu", "src/twice.cpp"])
        .torch(true)
        .compile("twice");
    cuda_link::configure();
}
