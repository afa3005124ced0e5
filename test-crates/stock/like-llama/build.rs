fn main() {
    let mut cmake = cmake::Config::new("native");
    if let Ok(list) = std::env::var("CMAKE_CUDA_ARCHITECTURES") {
        cmake.define("CMAKE_CUDA_ARCHITECTURES", list);
    }
    let out_dir = cmake.generator("Ninja").profile("Release").build();
    println!("cargo::rerun-if-changed=native");
    println!("cargo::rustc-link-search={}/lib", out_dir.display());
    for dir in find_cuda_helper::find_cuda_lib_dirs() {
        println!("cargo::rustc-link-search={}", dir.display());
    }
    for name in [
        "report",
        "cudart_static",
        "cublas_static",
        "cublasLt_static",
        "culibos",
    ] {
        println!("cargo::rustc-link-lib=static={name}");
    }
    println!("cargo::rustc-link-lib=cuda");
    println!("cargo::rustc-link-lib=stdc++");
}
