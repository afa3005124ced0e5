fn main() {
    if cfg!(feature = "custom-op") {
        let sources = ["../custom-op/src/twice.cu", "../custom-op/src/twice.cpp"];
        cuda_link::Kernels::new()
            .files(sources)
            .torch(true)
            .compile("twice");
    }
    cuda_link::configure();
}
