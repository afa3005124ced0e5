fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut cmake = cmake::Config::new("native");
    let mut bindings = bindgen::builder().header_contents("driver.h", "#include <cuda.h>");
    if cfg!(feature = "own-view") {
        let toolkit = cuda_link::Toolkit::find()?;
        for (name, value) in toolkit.view_env()? {
            cmake.env(name, value);
        }
        bindings = bindings.clang_arg(format!("-I{}/include", toolkit.view()?.display()));
    }
    let out_dir = cmake.build();
    bindings
        .allowlist_var("CUDA_VERSION")
        .generate()?
        .write_to_file(out_dir.join("driver.rs"))?;

    println!("cargo::rerun-if-changed=native");
    println!("cargo::rerun-if-changed=../launch.cu");
    println!("cargo::rustc-link-search={}/lib", out_dir.display());
    println!("cargo::rustc-link-lib=static=launch");
    println!("cargo::rustc-link-lib=stdc++");
    cuda_link::Config::new().cuda_lib("cudart").configure();
    Ok(())
}
