//! The CUDA libraries that the objects call. A cdylib links without them, and fails only when it is
//! loaded.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use cuda_link_core::base::{Code, Finding};
use cuda_link_core::binary::elf_relocatable;
use cuda_link_core::discover::Toolkit;
use cuda_link_core::link::driver_stub;

/// The names of each library's functions start with its name.
const LIBRARIES: [&str; 11] = [
    "cublasLt",
    "cublas",
    "cudnn",
    "cufft",
    "curand",
    "cusolver",
    "cusparseLt",
    "cusparse",
    "nccl",
    "nvrtc",
    "nvJitLink",
];

fn library_of(symbol: &str) -> Option<&'static str> {
    let has = |name: &&str| {
        symbol
            .strip_prefix(*name)
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    LIBRARIES
        .into_iter()
        .find(has)
        .or(driver_stub::is_function_name(symbol).then_some("cuda"))
}

/// Each library, with the warning for a script that does not link it. Only ELF objects are read.
pub(crate) fn libraries(toolkit: &Toolkit, objects: &[PathBuf]) -> Vec<(String, Finding)> {
    let mut called: Vec<_> = objects
        .iter()
        .flat_map(|object| elf_relocatable::undefined(object).unwrap_or_default())
        .collect();
    called.retain(|symbol| library_of(symbol).is_some());
    if called.is_empty() {
        return Vec::new();
    }
    let defined: HashSet<_> = objects
        .iter()
        .flat_map(|object| elf_relocatable::defined(object).unwrap_or_default())
        .collect();
    let of_driver = driver_stub::functions(toolkit);
    let mut first_calls = BTreeMap::new();
    for symbol in called.iter().filter(|symbol| !defined.contains(*symbol)) {
        if let Some(library) =
            library_of(symbol).filter(|&name| name != "cuda" || of_driver.contains(symbol))
        {
            first_calls.entry(library).or_insert(symbol);
        }
    }
    let warning = |library, symbol| {
        Finding::warning(
            Code::MissingLibrary,
            format!("the kernels call {symbol}, but this script does not link \"{library}\""),
        )
        .fix(format!(
            "add cuda_link::Config::new().cuda_lib(\"{library}\").configure() to build.rs"
        ))
    };
    first_calls
        .into_iter()
        .map(|(library, symbol)| (library.to_owned(), warning(library, symbol)))
        .collect()
}
