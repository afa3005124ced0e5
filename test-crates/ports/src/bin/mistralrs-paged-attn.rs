//! A build script for the CUDA side of mistralrs-paged-attn 0.8.1. No header is listed.

use cuda_link::{Cudart, Kernels};

fn main() -> Result<(), cuda_link::Error> {
    println!("cargo::rustc-check-cfg=cfg(has_fp8)");
    if std::env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return Ok(());
    }
    let mut kernels = Kernels::new();
    kernels
        .glob("src/cuda/*.cu")
        .std("c++17")
        .per_thread_stream(true)
        .cudart(Cudart::Shared)
        .require_arch(true);
    kernels.flags([
        "-O3",
        "--use_fast_math",
        "--expt-relaxed-constexpr",
        "--expt-extended-lambda",
    ]);
    if kernels
        .architectures()?
        .iter()
        .all(|arch| arch.number() >= 80)
    {
        kernels.define("ENABLE_FP8", None);
        println!("cargo::rustc-cfg=has_fp8");
    }
    kernels.compile("mistralrspagedattention");
    Ok(())
}
