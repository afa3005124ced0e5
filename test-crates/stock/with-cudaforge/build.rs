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
    Ok(())
}
