use std::path::PathBuf;
use std::process::Command;

fn main() {
    if cfg!(feature = "doc-only") {
        return;
    }
    let variables: std::collections::HashMap<_, _> = std::env::vars().collect();
    let watched = |name: &str| {
        println!("cargo:rerun-if-env-changed={name}");
        variables.get(name)
    };
    let root = if watched("LIBTORCH_USE_PYTORCH").is_some() {
        // Like the real one, this does not notice another environment.
        PathBuf::from(&variables["VIRTUAL_ENV"]).join("lib/python3.12/site-packages/torch")
    } else if let Some(root) = watched("LIBTORCH") {
        PathBuf::from(root)
    } else if cfg!(feature = "download-libtorch") {
        let unpacked = PathBuf::from(&variables["OUT_DIR"]).join("libtorch");
        std::fs::create_dir_all(&unpacked).unwrap();
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(&variables["STAND_IN_DOWNLOAD"])
                .arg(&unpacked)
                .status()
                .unwrap()
                .success()
        );
        unpacked.join("libtorch")
    } else {
        eprintln!("there is no libtorch");
        std::process::exit(1);
    };
    let lib = root.join("lib");
    println!(
        "cargo:rustc-link-search=native={0}\ncargo:libtorch_lib={0}",
        lib.display()
    );
    #[cfg(feature = "cxx")]
    cc::Build::new()
        .cpp(true)
        .includes(["include", "include/torch/csrc/api/include"].map(|dir| root.join(dir)))
        .flag(format!("-Wl,-rpath={}", lib.display()))
        .file("binding.cpp")
        .compile("tch");
    let kind = if watched("LIBTORCH_STATIC").is_some() {
        "static:+whole-archive,-bundle="
    } else {
        ""
    };
    let backends = ["torch_cuda", "torch_hip"]
        .into_iter()
        .filter(|name| lib.join(format!("lib{name}.so")).exists());
    for name in backends.chain(["torch_cpu", "torch", "c10"]) {
        println!("cargo:rustc-link-lib={kind}{name}");
    }
}
