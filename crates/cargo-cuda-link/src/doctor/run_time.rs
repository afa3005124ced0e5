//! Finds what a program takes from the CUDA toolkit only once it runs: the libraries that cudarc
//! opens, and the headers of kernels that NVRTC compiles. Both show only in the program's strings.

use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, files, text};
use cuda_link_core::binary::Binary;
use cuda_link_core::context::Context;
use cuda_link_core::discover::{Need, cuda};
use cuda_link_core::loader::Closure;

use super::embedded;

/// cudarc has this message only if it opens its libraries itself.
const CUDARC_LOADER: &str = "Unable to dynamically load the";
/// A library, and a function that its users call.
const FUNCTIONS: [(&str, &str); 11] = [
    ("nvrtc", "nvrtcCreateProgram"),
    ("cublas", "cublasCreate_v2"),
    ("cublasLt", "cublasLtCreate"),
    ("curand", "curandCreateGenerator"),
    ("cudnn", "cudnnCreate"),
    ("nccl", "ncclGetVersion"),
    ("nccl", "ncclCommInit"),
    ("cufft", "cufftPlan"),
    ("cusparse", "cusparseCreate"),
    ("cusolver", "cusolverDnCreate"),
    ("cutensor", "cutensorCreate"),
];
const INCLUDES: [&str; 3] = [
    "#include <cuda_fp16.h>",
    "#include <cuda_bf16.h>",
    "#include <cuda_runtime.h>",
];
const HEADER: &str = "cuda_fp16.h";
/// cubecl looks here if `CUDA_PATH` is not set.
const DEFAULT_ROOTS: [&str; 3] = ["/usr/local/cuda", "/opt/cuda", "/usr"];

/// Returns the libraries that cudarc may open in `program`, by the names that `-l` takes.
pub(crate) fn opened_libraries(program: &Binary) -> Vec<&'static str> {
    let mut texts = vec![CUDARC_LOADER];
    texts.extend(FUNCTIONS.map(|(_, function)| function));
    let found = embedded::find_texts(program, &texts);
    if !found.contains(&CUDARC_LOADER) {
        return Vec::new();
    }
    let used = FUNCTIONS
        .iter()
        .filter(|(_, function)| found.contains(function));
    files::unique(used.map(|(library, _)| *library).collect())
}

/// Returns a warning, without a fix, if the program compiles kernels that include CUDA's headers.
pub(crate) fn needs_headers(closure: &Closure) -> Option<Finding> {
    let program = &closure.loaded[0].binary;
    let has_nvrtc =
        || closure.by_short_name("nvrtc").is_some() || opened_libraries(program).contains(&"nvrtc");
    if embedded::find_texts(program, &INCLUDES).is_empty() || !has_nvrtc() {
        return None;
    }
    let name = files::name(&program.path);
    let what = format!("{name} compiles kernels as it runs, and needs CUDA's headers for that");
    Some(Finding::warning(Code::ToolkitNotFound, what))
}

/// Returns the toolkit's own folder of headers.
pub(crate) fn header_dir(context: &Context) -> Option<PathBuf> {
    let toolkit = cuda::search::search(context, Need::Anything, None).ok()??;
    Some(files::real(files::parent(&toolkit.header(HEADER)?)))
}

/// Checks that the program will find the headers outside cargo and `exec`.
pub(super) fn check_headers(context: &Context, closure: &Closure) -> Option<Finding> {
    let Context { env, machine, .. } = context;
    let has_headers = |root: &Path| root.join("include").join(HEADER).is_file();
    let roots = match env.user_setting("CUDA_PATH").ok()? {
        Some(setting) => vec![machine.path(setting.value)],
        None => DEFAULT_ROOTS.map(|root| machine.system_path(root)).to_vec(),
    };
    if roots.iter().any(|root| has_headers(root)) {
        return None;
    }
    let warning = needs_headers(closure)?.why(format!(
        "cubecl and its like look in CUDA_PATH, and there is no include/{HEADER} in {}",
        text::join_paths(&roots)
    ));
    // A bundle may have them, and a wrapped linker puts a toolkit's `lib` in the rpath.
    let program = &closure.loaded[0].binary;
    let mut candidates = vec![program.path.clone()];
    candidates.extend(program.rpath.iter().map(PathBuf::from));
    candidates.extend(header_dir(context));
    let mut parents = candidates.iter().map(|path| files::parent(path));
    Some(warning.fix(match parents.find(|root| has_headers(root)) {
        Some(root) => machine.host.set_command("CUDA_PATH", root.display()),
        None => "set CUDA_PATH to a CUDA toolkit that has them".to_owned(),
    }))
}
