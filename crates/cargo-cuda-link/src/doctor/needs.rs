//! What programs ask of the machine.

use std::path::PathBuf;

use cuda_link_core::base::{Finding, Os, Target, files, text};
use cuda_link_core::binary::fatbin::{self, Module};
use cuda_link_core::binary::names::cudart_version;
use cuda_link_core::binary::{Binary, short_name};
use cuda_link_core::discover::torch::{BACKENDS, Backend};
use cuda_link_core::loader::{Closure, Loaded, Provider, provider};
use semver::Version;

use super::{embedded, releases};

/// libtorch has one fatbin for each of hundreds of source files. This many show what it was built for.
const SAMPLE: usize = 64;

/// How the libraries of libtorch and of NVIDIA begin, which split their kernels among files by chip.
const VENDORS: &str = "torch_cpu torch_cuda torch_hip torch_xpu torch_python torch_nvshmem torch_global c10 magma nccl \
    cublas cudart cudnn cudss cufft cufile cupti curand cusolver cusparse cutensor npp nvjitlink nvjpeg nvrtc nvshmem";

/// It is not a vendor's, nor loaded on behalf of one.
fn is_the_user_s(closure: &Closure, library: &Loaded) -> bool {
    let Some(parent) = library.parent else {
        return true;
    };
    let name = short_name(&library.binary.name());
    let is_vendor_s = name == "torch" || VENDORS.split(' ').any(|start| name.starts_with(start));
    let may_be_own = Provider::by_name(library.binary.os, &library.name) == Provider::Install;
    may_be_own && !is_vendor_s && is_the_user_s(closure, &closure.loaded[parent])
}

/// The kernels of one file, or of one call of `compile()`.
#[derive(PartialEq)]
pub(super) struct DeviceCode {
    pub owner: String,
    /// They are the user's, where libtorch has some files for a few chips only.
    pub is_own: bool,
    pub modules: Vec<Module>,
}

/// The oldest CUDA that a driver may support, and the file that asks for it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Floor {
    pub cuda: Version,
    pub owner: String,
}

impl Floor {
    pub fn driver(&self) -> String {
        format!(
            "{} (CUDA {})",
            releases::driver_for(&self.cuda),
            text::release(&self.cuda)
        )
    }
}

pub(crate) struct Needs {
    pub(super) target: Target,
    pub backend: Option<Backend>,
    /// A runtime works with any driver of its major version.
    pub runtime: Option<Floor>,
    pub(super) code: Vec<DeviceCode>,
    /// The binaries that may have code for AMD's GPUs.
    pub(super) for_amd: Vec<Binary>,
    /// Files whose kernels could not be read.
    pub(super) unread: Vec<Finding>,
    /// It cannot even start without a driver.
    pub needs_driver: bool,
    /// The folders where the loader seeks the driver before the system's.
    pub(super) ahead: Vec<PathBuf>,
}

impl Needs {
    pub(super) fn new(target: &Target) -> Needs {
        let (backend, runtime, code, for_amd, unread, ahead) = Default::default();
        Needs {
            target: target.clone(),
            backend,
            runtime,
            code,
            for_amd,
            unread,
            needs_driver: false,
            ahead,
        }
    }

    pub(super) fn of_libraries(closure: &Closure, target: &Target) -> Needs {
        let mut needs = Needs::new(target);
        let loaded = |(backend, names): &(Backend, &[&str])| {
            Some((*backend, &closure.by_short_name(names[0])?.binary))
        };
        if let Some((backend, binary)) = BACKENDS.iter().find_map(loaded) {
            needs.backend = Some(backend);
            needs
                .for_amd
                .extend((backend == Backend::Hip).then(|| binary.clone()));
            if backend == Backend::Cuda {
                let modules = fatbin::nvidia(binary, SAMPLE)
                    .map_err(|error| needs.unread.push(Finding::unreadable(&binary.path, &error)));
                needs.code.extend(modules.map(|modules| DeviceCode {
                    owner: files::name(&binary.path),
                    is_own: false,
                    modules,
                }));
            }
        }
        // The name that a library has within itself, whatever its file is called.
        for binary in closure
            .loaded
            .iter()
            .map(|own| &own.binary)
            .filter(|own| short_name(&own.name()).starts_with("cudart"))
        {
            needs.require_runtime(
                cudart_version(&binary.name()).map(|version| version.major),
                &binary.name(),
            );
        }
        needs
    }

    pub(super) fn of_program(closure: &Closure, target: &Target) -> Needs {
        let mut needs = Needs::of_libraries(closure, target);
        let names = closure
            .missing
            .iter()
            .map(|own| &own.name)
            .chain(closure.loaded.iter().map(|own| &own.name));
        needs.needs_driver = names.into_iter().any(|name| provider::is_driver(name));
        for binary in closure
            .loaded
            .iter()
            .filter(|own| is_the_user_s(closure, own))
            .map(|own| &own.binary)
        {
            if let Err(error) = needs.add_own_code(binary) {
                needs.unread.push(Finding::unreadable(&binary.path, &error));
            }
        }
        needs
    }

    fn add_own_code(&mut self, binary: &Binary) -> std::io::Result<()> {
        if binary.os == Os::Apple {
            return Ok(());
        }
        let (owner, embedded) = (files::name(&binary.path), embedded::read(binary)?);
        self.require_runtime(embedded.runtime, &owner);
        let modules = [fatbin::nvidia(binary, usize::MAX)?, embedded.modules].concat();
        if !modules.is_empty() {
            self.backend.get_or_insert(Backend::Cuda);
            self.code.push(DeviceCode {
                owner,
                is_own: true,
                modules,
            });
        } else if !fatbin::amd(binary)?.is_empty() {
            self.backend.get_or_insert(Backend::Hip);
            self.for_amd.push(binary.clone());
        }
        Ok(())
    }

    pub(super) fn require_runtime(&mut self, major: Option<u64>, owner: &str) {
        if let Some(major) = major.filter(|&major| {
            self.runtime
                .as_ref()
                .is_none_or(|own| own.cuda.major < major)
        }) {
            self.runtime = Some(Floor {
                cuda: Version::new(major, 0, 0),
                owner: owner.to_owned(),
            });
            self.backend.get_or_insert(Backend::Cuda);
        }
    }

    pub(super) fn add(&mut self, other: Needs) {
        // A package without libtorch is taken to be NVIDIA's until something shows otherwise.
        self.backend = self
            .backend
            .filter(|own| *own != Backend::Cuda)
            .or(other.backend)
            .or(self.backend);
        self.runtime = self.runtime.take().max(other.runtime);
        for code in other.code {
            self.code
                .extend((!self.code.contains(&code)).then_some(code));
        }
        self.for_amd.extend(other.for_amd);
        self.unread.extend(other.unread);
        self.needs_driver |= other.needs_driver;
        self.ahead = files::unique([other.ahead, std::mem::take(&mut self.ahead)].concat());
    }

    /// The runtime's, or that of kernels which are PTX alone.
    pub fn driver_floor(&self) -> Option<Floor> {
        let mut floor = self.runtime.clone();
        for code in &self.code {
            for module in code
                .modules
                .iter()
                .filter(|module| module.iter().all(|image| image.ptx.is_some()))
            {
                let cuda = module
                    .iter()
                    .filter_map(|image| image.ptx)
                    .min()
                    .map(releases::cuda_of_ptx);
                floor = floor.max(cuda.map(|cuda| Floor {
                    cuda,
                    owner: format!("the PTX in {}", code.owner),
                }));
            }
        }
        floor
    }
}
