//! A build script for the CUDA side of mistralrs-quant 0.8.1, whose files depend on the architecture.

use cuda_link::{Cudart, Kernels, Toolkit};

const NEED_AMPERE: [&str; 5] = [
    "marlin",
    "blockwise_fp8",
    "scalar_fp8",
    "vector_fp8",
    "mxfp4_wmma",
];

fn main() -> Result<(), cuda_link::Error> {
    for family in NEED_AMPERE.iter().chain(&["mxfp4"]) {
        println!("cargo::rustc-check-cfg=cfg(has_{family}_kernels)");
    }
    if std::env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return Ok(());
    }
    let mut kernels = Kernels::new();
    kernels
        .glob("kernels/*/*.cu")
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
    let mut families = vec!["mxfp4"];
    if kernels
        .architectures()?
        .iter()
        .all(|arch| arch.number() >= 80)
    {
        families.extend(NEED_AMPERE);
        kernels.exclude("*dummy*.cu");
    } else {
        kernels
            .exclude("marlin_*.cu")
            .exclude("*_fp8.cu")
            .exclude("*_fp8_gemm.cu")
            .exclude("*_wmma.cu");
    }
    kernels.compile("mistralrsquant");

    for family in families {
        println!("cargo::rustc-cfg=has_{family}_kernels");
    }
    let cuda = Toolkit::find()?.version().clone();
    println!(
        "cargo::rustc-cfg=feature=\"cuda-{}0{}0\"",
        cuda.major, cuda.minor
    );
    Ok(())
}
