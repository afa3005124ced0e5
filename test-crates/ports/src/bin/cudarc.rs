//! A build script for cudarc 0.19.10, which compiles nothing: it needs versions, and libraries to link.

use std::env;

use cuda_link::{Config, Toolkit};

/// The start of a feature's name, and the library that it stands for.
const LIBRARIES: [(&str, &str); 15] = [
    ("DRIVER", "cuda"),
    ("RUNTIME", "cudart"),
    ("NVRTC", "nvrtc"),
    ("CUBLAS", "cublasLt"),
    ("CUBLAS", "cublas"),
    ("CURAND", "curand"),
    ("CUSPARSE", "cusparse"),
    ("CUSOLVER", "cusolver"),
    ("CUSOLVERMG", "cusolverMg"),
    ("CUFFT", "cufft"),
    ("CUFILE", "cufile"),
    ("CUPTI", "cupti"),
    ("CUDNN", "cudnn"),
    ("NCCL", "nccl"),
    ("CUTENSOR", "cutensor"),
];

/// The rest of each enabled feature's name that starts in this way.
fn features(start: &str) -> Vec<String> {
    let start = format!("CARGO_FEATURE_{start}");
    env::vars()
        .filter_map(|(name, _)| Some(name.strip_prefix(&start)?.to_owned()))
        .collect()
}

fn has(start: &str) -> bool {
    !features(start).is_empty()
}

fn enable(feature: &str) {
    println!("cargo::rustc-cfg=feature=\"{feature}\"");
}

fn main() -> Result<(), cuda_link::Error> {
    let (major, minor) = match features("CUDA_")
        .iter()
        .filter_map(|digits| digits.parse::<u64>().ok())
        .max()
    {
        Some(stated) => (stated / 1000, stated % 1000 / 10),
        None => {
            Toolkit::find().map(|toolkit| (toolkit.version().major, toolkit.version().minor))?
        }
    };
    enable(&format!("cuda-{major}0{minor}0"));
    println!("cargo::rustc-env=CUDA_MAJOR_VERSION={major}");
    println!("cargo::rustc-env=CUDA_MINOR_VERSION={minor}");
    for name in ["cudnn", "nccl", "cutensor"] {
        if has(&format!(
            "{}_VERSION_FROM_BUILD_SYSTEM",
            name.to_uppercase()
        )) {
            let version = Toolkit::find()?.library_version(name)?;
            enable(&format!("{name}-{:02}{:03}", version.major, version.minor));
        }
    }

    if !has("DYNAMIC_LINKING") && !has("STATIC_LINKING") {
        enable("dynamic-loading");
        return Ok(());
    }
    let mut config = Config::new();
    for (_, library) in LIBRARIES.into_iter().filter(|(feature, _)| has(feature)) {
        if has("STATIC_LINKING") && !["cuda", "cudnn", "cufft", "cusolverMg"].contains(&library) {
            config.cuda_lib_static(library);
        } else {
            config.cuda_lib(library);
        }
    }
    config.try_configure().map(drop)
}
