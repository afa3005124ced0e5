use cuda_link::{Cudart, Kernels, Output};

fn main() {
    for (output, name) in [(Output::Ptx, "ptx"), (Output::Fatbin, "fatbin")] {
        Kernels::new()
            .file("src/square.cu")
            .output(output)
            .compile(name);
    }
    Kernels::new()
        .file("src/launch.cu")
        .cudart(Cudart::Shared)
        .compile("launch");
}
