//! A build script for candle-kernels 0.11.1: modules of PTX to load, and a library to link.

use cuda_link::{Cudart, Kernels, Output};

fn main() -> Result<(), cuda_link::Error> {
    let mut ptx = Kernels::new();
    ptx.std("c++17")
        .flags(["-O3", "--expt-relaxed-constexpr"])
        .per_thread_stream(true)
        .require_arch(true);
    let mut library = ptx.clone();
    ptx.glob("src/*.cu")
        .exclude("mmvq_gguf.cu")
        .output(Output::Ptx)
        .compile("ptx");

    library
        .glob("src/*/*.cu")
        .file("src/mmvq_gguf.cu")
        .define("_USE_MATH_DEFINES", None)
        .cudart(Cudart::Shared);
    if std::env::var_os("CARGO_FEATURE_CUTILE").is_none() {
        library.exclude("moe_align.cu");
    }
    if library
        .architectures()?
        .iter()
        .any(|arch| arch.number() < 80)
    {
        library.define("NO_BF16_KERNEL", None);
    }
    library.compile("moe");
    Ok(())
}
