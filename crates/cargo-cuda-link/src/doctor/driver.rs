//! Finds the file that the loader would take as NVIDIA's driver, and checks that it can work.
//!
//! Two other files have the driver's name. The toolkit's stub is only for linking. A compat driver,
//! from NVIDIA's `cuda-compat` package, runs a newer CUDA on an older kernel module.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use cuda_link_compile::arch::{releases, rules};
use cuda_link_core::base::{Code, Finding, Os, Severity, files, text};
use cuda_link_core::binary::{self, Binary, fatbin};
use cuda_link_core::check::tch;
use cuda_link_core::discover::gpu::{
    self, CUDA_LABELS, DRIVER_LABELS, labelled_version, version_in_name,
};
use cuda_link_core::loader::{System, provider};
use semver::Version;

use super::embedded;
use super::examination::Examination;
use super::requirements::Requirements;
use crate::owner::Owner;

/// A library with more exports than this and no dependencies is taken for the stub.
const MIN_STUB_EXPORTS: usize = 100;

pub(super) struct WorkingDriver {
    /// The newest CUDA that the driver supports, if that is known.
    pub max_cuda: Option<Version>,
}

/// Returns `None`, after reporting why, if there is no driver or the driver cannot work.
pub(super) fn check(
    exam: &mut Examination<'_>,
    system: &System,
    requirements: &Requirements,
) -> Option<WorkingDriver> {
    let cpu = system.target.cpu;
    let name = match system.target.os {
        Os::Windows => "nvcuda.dll",
        _ => "libcuda.so.1",
    };
    let dirs = &requirements.driver_dirs;
    let mut copies: Vec<_> = dirs.iter().map(|dir| dir.join(name)).collect();
    copies.extend(system.candidates(name));
    // The loader skips a copy for another CPU, such as the 32-bit one.
    let is_foreign = |path: &Path| binary::read(path, cpu).is_ok_and(|file| file.cpu != cpu);
    copies.retain(|path| path.exists() && !is_foreign(path));
    let Some(path) = copies.first() else {
        exam.report(no_driver(exam, name, requirements));
        return None;
    };
    let file = exam.ok_or_report(binary::read(path, cpu).map_err(|error| {
        Finding::unreadable(path, &error).fix("install the driver again, or delete that file")
    }))?;

    let driver = Driver::new(&file, &copies, gpu::ask_nvidia_smi(exam.context, &[]));
    if !driver.is_stub {
        let version = driver.version.as_deref().unwrap_or("found");
        exam.fact("driver", format!("{version} at {}", path.display()));
    }
    if let Some(fault) = driver.fault(|| removal_advice(exam, system, path, dirs)) {
        exam.report(fault);
        return None;
    }
    if driver.is_compat && driver.version != driver.machine_version {
        let what =
            "whether the compat driver serves this GPU and this machine's driver was not checked";
        let fix = "NVIDIA lists the GPUs and branches under \"Forward Compatibility\"";
        // This is never a fault, since the user can do nothing to make the check possible.
        exam.report(Finding::new(Severity::Note, Code::Unchecked, what).fix(fix));
    }
    let max_cuda = driver.max_cuda();
    match &max_cuda {
        Some(max_cuda) => exam.report_all(check_runtime(requirements, max_cuda)),
        None => exam.unchecked(
            "nothing says which CUDA the driver supports",
            "make nvidia-smi work, on PATH",
        ),
    }
    Some(WorkingDriver { max_cuda })
}

fn no_driver(exam: &Examination<'_>, name: &str, requirements: &Requirements) -> Finding {
    let severity = if requirements.links_driver {
        Severity::Fault
    } else {
        exam.note_or_fault()
    };
    let machine = &exam.context.machine;
    let mounted = machine.system_path(gpu::MOUNTED_DRIVER).join("lib64");
    if mounted.join(name).exists() {
        let what = format!(
            "NVIDIA's driver is in {}, where the loader does not look",
            mounted.display()
        );
        return Finding::fault(Code::NoGpu, what).fix("add that folder to LD_LIBRARY_PATH");
    }
    let fix = if machine.system_path("/usr/lib/wsl").exists() {
        "install the driver in Windows, which passes it on to WSL"
    } else {
        "to use a GPU here, install NVIDIA's driver; in a container, pass `--gpus all`"
    };
    let what = format!("this machine has no NVIDIA driver ({name})");
    Finding::new(severity, Code::NoGpu, what).fix(fix)
}

/// Says how to keep the loader from taking `copy` as the driver.
fn removal_advice(
    exam: &mut Examination<'_>,
    system: &System,
    copy: &Path,
    driver_dirs: &[PathBuf],
) -> String {
    let dir = files::parent(copy);
    if system.is_default_folder(dir) {
        // The loader always searches this folder, so the file itself has to go.
        if let Some(Owner::Debian(package)) = exam.owners.of(copy) {
            return format!("remove the package that has it: `sudo apt-get remove {package}`");
        }
        let copy = copy.display();
        return format!(
            "remove the package that has {copy}, or else delete that file and run ldconfig"
        );
    }
    let list = if driver_dirs.iter().any(|entry| entry == dir) {
        "LD_LIBRARY_PATH or the rpath"
    } else {
        "/etc/ld.so.conf.d, then run ldconfig"
    };
    format!("take {} out of {list}", dir.display())
}

/// Returns a fault if the program's CUDA runtime is of a newer major version than the driver.
fn check_runtime(requirements: &Requirements, max_cuda: &Version) -> Option<Finding> {
    let runtime = requirements.runtime.as_ref()?;
    if rules::runtime_fits(&runtime.version, max_cuda) {
        return None;
    }
    let what = format!(
        "the driver supports CUDA {}, but the program uses CUDA {}",
        text::release(max_cuda),
        runtime.version.major
    );
    let why = format!("that is the runtime of {}", runtime.needed_by);
    let mut fix = format!("install {}", releases::driver_for(&runtime.version));
    if !requirements.cuda_code.iter().any(|code| code.is_libtorch) {
        fix += &format!(", or build with a toolkit for CUDA {}", max_cuda.major);
    } else if let Some(older_torch) = tch::way_to_older_cuda(max_cuda.major) {
        fix += &format!(", or {older_torch}");
    }
    Some(Finding::fault(Code::DriverTooOld, what).why(why).fix(fix))
}

/// The file that the loader takes as the driver.
struct Driver<'a> {
    path: &'a Path,
    version: Option<String>,
    /// The version of the machine's installed driver, which this file may hide.
    machine_version: Option<String>,
    /// nvidia-smi's summary, or the reason why it failed.
    nvidia_smi: Result<String, String>,
    is_stub: bool,
    is_compat: bool,
}

impl<'a> Driver<'a> {
    /// `copies` are all files with the driver's name, in the loader's order.
    fn new(file: &'a Binary, copies: &[PathBuf], nvidia_smi: Result<String, String>) -> Self {
        let machine_version = labelled_version(&nvidia_smi, DRIVER_LABELS).or_else(|| {
            copies
                .iter()
                .filter(|copy| !provider::is_driver_folder(files::parent(copy)))
                .find_map(|copy| version_in_name(copy))
        });
        let is_compat = is_compat(file);
        let mut version = version_in_name(&file.path).or(machine_version.clone());
        // Searching the file is slow, so do that only if nvidia-smi does not describe this file.
        if is_compat || version != machine_version || nvidia_smi.is_err() {
            version = embedded::driver_version(file).or(version);
        }
        Driver {
            path: &file.path,
            version,
            machine_version,
            nvidia_smi,
            is_stub: is_stub(file),
            is_compat,
        }
    }

    /// Returns why this driver cannot work. `removal_advice` says how to stop loading this file.
    fn fault(&self, removal_advice: impl FnOnce() -> String) -> Option<Finding> {
        if self.is_stub {
            let path = self.path.display();
            let what = format!("{path} is the toolkit's stub, not a driver");
            let fault = Finding::fault(Code::DriverStub, what)
                .why("it exists for linking, and answers every call with an error");
            return Some(fault.fix(removal_advice()));
        }
        if let Err(error) = &self.nvidia_smi
            && let Some(fault) = kernel_module_fault(error)
        {
            return Some(fault);
        }
        Some(self.version_conflict()?.fix(removal_advice()))
    }

    /// Returns a fault if this file's version cannot work with the machine's kernel module.
    fn version_conflict(&self) -> Option<Finding> {
        let version = self.version.as_ref()?;
        let installed = self.machine_version.as_ref()?;
        let is_geforce = matches!(&self.nvidia_smi, Ok(summary) if summary.contains("GeForce"));
        let why = match text::version(version).cmp(&text::version(installed)) {
            Ordering::Equal => return None,
            _ if !self.is_compat => "the driver's library works only with its own kernel module",
            Ordering::Less => {
                "a compat driver works only with an older one, and nvidia-smi does not use it"
            }
            Ordering::Greater if is_geforce => "a compat driver refuses GeForce cards",
            Ordering::Greater => return None,
        };
        let (code, kind) = if self.is_compat {
            (Code::DriverCompat, "compat driver")
        } else {
            (Code::DriverMismatch, "driver")
        };
        let dir = files::parent(self.path).display();
        let what = format!("the {kind} {version} in {dir} hides this machine's driver {installed}");
        Some(Finding::fault(code, what).why(why))
    }

    fn max_cuda(&self) -> Option<Version> {
        // nvidia-smi speaks for the machine's driver, and not for a compat driver.
        match labelled_version(&self.nvidia_smi, CUDA_LABELS) {
            Some(cuda) if !self.is_compat => text::version(&cuda),
            _ => releases::cuda_of_branch(text::version(self.version.as_ref()?)?.major),
        }
    }
}

/// Recognises the errors of nvidia-smi that are about the driver's kernel module.
fn kernel_module_fault(error: &str) -> Option<Finding> {
    let fault = if error.contains("mismatch") {
        let what = "the driver's libraries and its kernel module are from different versions";
        Finding::fault(Code::DriverMismatch, what)
            .fix("reboot: the driver was upgraded while the old module was loaded")
    } else if error.contains("couldn't communicate") {
        let what = "NVIDIA's driver is installed, but its kernel module is not loaded";
        Finding::fault(Code::NoGpu, what).fix(
            "run `sudo modprobe nvidia`. If that fails, install the driver again for this kernel, \
             and with Secure Boot on, sign its module",
        )
    } else {
        return None;
    };
    Some(fault.why(error.replace('\n', " ")))
}

fn is_stub(file: &Binary) -> bool {
    if files::parent(&files::real(&file.path)).ends_with("stubs") {
        return true;
    }
    let mut exports = 0;
    file.needed.is_empty()
        && binary::visit_exports(file, &mut |_| exports += 1).is_ok()
        && exports > MIN_STUB_EXPORTS
}

fn is_compat(file: &Binary) -> bool {
    let note = fatbin::section_of(file, ".note.cuda.fwd_compatibility");
    let path = files::real(&file.path);
    let mut dirs = path.ancestors().skip(1).take(2);
    matches!(note, Ok(Some(_))) || dirs.any(|dir| dir.ends_with("compat"))
}
