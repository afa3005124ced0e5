//! What a program asks of the machine.

use semver::Version;

use crate::base::files;
use crate::binary::names::cudart_version;
use crate::binary::{Binary, fatbin};
use crate::discover::torch::{BACKENDS, Backend};
use crate::loader::Closure;

#[derive(Default)]
pub(super) struct Needs {
    pub backend: Option<Backend>,
    pub cuda: Option<Version>,
    /// The binary whose device code has to suit the GPU.
    pub device_code: Option<Binary>,
    /// The release of the nvcc that builds kernels as PTX alone.
    pub ptx_from: Option<String>,
    /// It cannot even start without a driver.
    pub needs_driver: bool,
}

impl Needs {
    pub fn of(closure: &Closure, cuda: Option<Version>) -> Needs {
        let backend =
            BACKENDS.iter().find_map(|(backend, names)| Some((*backend, &closure.by_short_name(names[0])?.binary)));
        let with_kernels = || {
            let program = &closure.loaded.first()?.binary;
            let code = fatbin::nvidia(program).ok()?;
            (!code.machine.is_empty() || !code.ptx.is_empty()).then_some((Backend::Cuda, program))
        };
        let (backend, device_code) =
            backend.or_else(with_kernels).map(|(backend, binary)| (backend, binary.clone())).unzip();
        let cuda = cuda.or_else(|| cudart_version(&files::name(closure.by_short_name("cudart")?.name.as_ref())));
        Needs { backend, cuda, device_code, ..Needs::default() }
    }
}
