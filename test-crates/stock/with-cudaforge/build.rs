fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out_dir = std::env::var("OUT_DIR")?;
    let kernels = cudaforge::KernelBuilder::new()
        .source_files(["../launch.cu"])
        .arg("-Xcompiler=-fPIC");
    kernels.build_lib(format!("{out_dir}/liblaunch.a"))?;
    println!("cargo::rustc-link-search={out_dir}");
    for library in ["launch", "cudart", "stdc++"] {
        println!("cargo::rustc-link-lib={library}");
    }
    // Only so that the program starts outside cargo.
    cuda_link::Config::new().cuda_lib("cudart").configure();
    Ok(())
}
