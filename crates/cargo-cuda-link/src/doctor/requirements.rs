//! Works out what programs need of a machine: a GPU vendor, a driver version and architectures.

use std::io;
use std::path::PathBuf;

use cuda_link_compile::arch::releases;
use cuda_link_core::base::{Finding, Os, Target, files, text};
use cuda_link_core::binary::fatbin::{self, Image, Module};
use cuda_link_core::binary::names::cudart_version;
use cuda_link_core::binary::{Binary, short_name};
use cuda_link_core::discover::torch::{BACKENDS, Backend};
use cuda_link_core::loader::{Closure, Loaded, Provider, provider};
use semver::Version;

use super::embedded;
use crate::built::Call;

/// libtorch has a fatbin for each of hundreds of source files. This many show its architectures.
const LIBTORCH_SAMPLE: usize = 64;

/// The name prefixes of libtorch's and NVIDIA's libraries. These split their kernels among files
/// by chip, so it is normal that some files do not run on a given GPU.
const VENDOR_PREFIXES: &str = "torch_cpu torch_cuda torch_hip torch_xpu torch_python torch_nvshmem \
    torch_global c10 magma nccl cublas cudart cudnn cudss cufft cufile cupti curand cusolver \
    cusparse cutensor npp nvjitlink nvjpeg nvrtc nvshmem";

/// The CUDA kernels in one binary, or from one call of `compile()`.
#[derive(PartialEq)]
pub(super) struct DeviceCode {
    /// Names the binary or the call in messages.
    pub owner: String,
    pub is_libtorch: bool,
    /// One for each source file.
    pub modules: Vec<Module>,
}

/// The oldest CUDA version that the driver must support.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MinCuda {
    pub version: Version,
    pub needed_by: String,
}

impl MinCuda {
    /// Names the driver, such as `driver 580 or later (CUDA 13.0)`.
    pub fn driver(&self) -> String {
        let driver = releases::driver_for(&self.version);
        format!("{driver} (CUDA {})", text::release(&self.version))
    }
}

pub(crate) struct Requirements {
    pub(super) target: Target,
    pub backend: Option<Backend>,
    /// What the CUDA runtime needs. A runtime works with any driver of its major version.
    pub(super) runtime: Option<MinCuda>,
    pub(super) cuda_code: Vec<DeviceCode>,
    /// The binaries that may have code for AMD's GPUs.
    pub(super) amd_binaries: Vec<Binary>,
    /// A fault for each binary whose kernels could not be read.
    pub(super) unreadable: Vec<Finding>,
    /// A program links the driver, and so cannot even start without it.
    pub links_driver: bool,
    /// The folders that the loader searches for the driver before the system's folders.
    pub(super) driver_dirs: Vec<PathBuf>,
}

impl Requirements {
    pub(super) fn new(target: &Target) -> Requirements {
        Requirements {
            target: target.clone(),
            backend: None,
            runtime: None,
            cuda_code: Vec::new(),
            amd_binaries: Vec::new(),
            unreadable: Vec::new(),
            links_driver: false,
            driver_dirs: Vec::new(),
        }
    }

    /// Returns the requirements of libtorch's backend and of any shared CUDA runtime.
    pub(super) fn of_libraries(closure: &Closure, target: &Target) -> Requirements {
        let mut requirements = Requirements::new(target);
        for (backend, names) in BACKENDS {
            if let Some(library) = closure.by_short_name(names[0]) {
                requirements.add_backend(backend, &library.binary);
                break;
            }
        }
        for library in &closure.loaded {
            // Use the soname, since the file may have been renamed.
            let name = library.binary.name();
            if short_name(&name).starts_with("cudart")
                && let Some(version) = cudart_version(&name)
            {
                requirements.require_runtime(version.major, &name);
            }
        }
        requirements
    }

    /// Like `of_libraries`, and adds the kernels in the program and in the user's libraries.
    pub(super) fn of_program(closure: &Closure, target: &Target) -> Requirements {
        let mut requirements = Requirements::of_libraries(closure, target);
        let missing = closure.missing.iter().map(|library| &library.name);
        let loaded = closure.loaded.iter().map(|library| &library.name);
        requirements.links_driver = missing.chain(loaded).any(|name| provider::is_driver(name));
        for library in &closure.loaded {
            if is_user_code(closure, library)
                && let Err(error) = requirements.add_user_binary(&library.binary)
            {
                requirements.add_unreadable(&library.binary, &error);
            }
        }
        requirements
    }

    fn add_backend(&mut self, backend: Backend, binary: &Binary) {
        self.backend = Some(backend);
        match backend {
            Backend::Cuda => match fatbin::nvidia(binary, LIBTORCH_SAMPLE) {
                Ok(modules) => self.cuda_code.push(DeviceCode {
                    owner: files::name(&binary.path),
                    is_libtorch: true,
                    modules,
                }),
                Err(error) => self.add_unreadable(binary, &error),
            },
            Backend::Hip => self.amd_binaries.push(binary.clone()),
            _ => {}
        }
    }

    fn add_unreadable(&mut self, binary: &Binary, error: &io::Error) {
        let fault = Finding::unreadable(&binary.path, error);
        self.unreadable.push(fault);
    }

    fn add_user_binary(&mut self, binary: &Binary) -> io::Result<()> {
        if binary.os == Os::Apple {
            return Ok(());
        }
        let name = files::name(&binary.path);
        let embedded = embedded::read(binary)?;
        if let Some(major) = embedded.runtime {
            self.require_runtime(major, &name);
        }
        let mut modules = fatbin::nvidia(binary, usize::MAX)?;
        modules.extend(embedded.modules);
        if !modules.is_empty() {
            self.add_user_kernels(name, modules);
        } else if !fatbin::amd(binary)?.is_empty() {
            self.backend.get_or_insert(Backend::Hip);
            self.amd_binaries.push(binary.clone());
        }
        Ok(())
    }

    /// Adds the kernels that a build script's record lists, if `call` compiled any with nvcc.
    pub(super) fn add_recorded_kernels(&mut self, call: &Call) {
        let (Some(name), Some(cuda)) = (call.text("kernels.name"), call.version("toolkit.version"))
        else {
            return;
        };
        let owner = format!("the kernels \"{name}\"");
        if !matches!(call.text("kernels.cudart"), None | Some("none")) {
            self.require_runtime(cuda.major, &owner);
        }
        // An architecture is spelled like `sm_90a` or `compute_80`.
        let image = |arch: &str| {
            let is_ptx = arch.starts_with("compute_") || call.text("kernels.output") == Some("ptx");
            Some(Image {
                ptx: is_ptx.then(|| releases::ptx_of_cuda(&cuda)),
                capability: (*text::numbers(arch).first()?).try_into().ok()?,
                suffix: arch.chars().last().filter(char::is_ascii_alphabetic),
            })
        };
        let architectures = call.list("kernels.architectures").into_iter();
        self.add_user_kernels(owner, vec![architectures.filter_map(image).collect()]);
    }

    fn add_user_kernels(&mut self, owner: String, modules: Vec<Module>) {
        self.backend.get_or_insert(Backend::Cuda);
        self.cuda_code.push(DeviceCode {
            owner,
            is_libtorch: false,
            modules,
        });
    }

    /// Raises the required CUDA runtime to `major`, unless it is that new already.
    pub(super) fn require_runtime(&mut self, major: u64, needed_by: &str) {
        if matches!(&self.runtime, Some(runtime) if runtime.version.major >= major) {
            return;
        }
        self.runtime = Some(MinCuda {
            version: Version::new(major, 0, 0),
            needed_by: needed_by.to_owned(),
        });
        self.backend.get_or_insert(Backend::Cuda);
    }

    pub(super) fn merge(&mut self, mut other: Requirements) {
        // CUDA is also the assumption for a package without libtorch, so any other backend wins.
        if matches!(self.backend, None | Some(Backend::Cuda)) {
            self.backend = other.backend.or(self.backend);
        }
        self.runtime = self.runtime.take().max(other.runtime);
        for code in other.cuda_code {
            if !self.cuda_code.contains(&code) {
                self.cuda_code.push(code);
            }
        }
        self.amd_binaries.extend(other.amd_binaries);
        self.unreadable.extend(other.unreadable);
        self.links_driver |= other.links_driver;
        other.driver_dirs.append(&mut self.driver_dirs);
        self.driver_dirs = files::unique(other.driver_dirs);
    }

    /// Returns what the driver must support for the runtime, and for kernels that are only PTX.
    pub fn min_cuda(&self) -> Option<MinCuda> {
        let mut min_cuda = self.runtime.clone();
        for code in &self.cuda_code {
            for module in &code.modules {
                // `None`, which stands for machine code, sorts before every PTX version.
                if let Some(Some(ptx)) = module.iter().map(|image| image.ptx).min() {
                    min_cuda = min_cuda.max(Some(MinCuda {
                        version: releases::cuda_of_ptx(ptx),
                        needed_by: format!("the PTX in {}", code.owner),
                    }));
                }
            }
        }
        min_cuda
    }
}

/// Returns whether `library` is the program, or a library that is neither the system's nor a
/// vendor's and is not loaded on behalf of one of those.
fn is_user_code(closure: &Closure, library: &Loaded) -> bool {
    let Some(parent) = library.parent else {
        return true;
    };
    let name = short_name(&library.binary.name());
    let mut prefixes = VENDOR_PREFIXES.split(' ');
    let is_vendor = name == "torch" || prefixes.any(|prefix| name.starts_with(prefix));
    let is_system = Provider::by_name(library.binary.os, &library.name) != Provider::Install;
    !is_vendor && !is_system && is_user_code(closure, &closure.loaded[parent])
}
