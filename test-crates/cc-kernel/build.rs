fn main() -> Result<(), cuda_link::Error> {
    // Unlike `Kernels`, cc does not watch its sources.
    println!("cargo::rerun-if-changed=src/negate.cu");
    cuda_link::Toolkit::find()?
        .cc_build()?
        .file("src/negate.cu")
        .compile("negate");
    cuda_link::Config::new().cuda_lib("cudart").configure();
    Ok(())
}
