//! The NVIDIA driver: which file the loader takes for it, and what it supports.

use std::path::{Path, PathBuf};

use semver::Version;

use super::examination::Examination;
use super::needs::Needs;
use crate::base::{Code, Finding, Os, Severity, files, text};
use crate::discover::gpu;
use crate::loader::{System, provider};

/// The first driver branch of each CUDA release, for when nvidia-smi does not say what the driver supports.
const BRANCHES: [(u64, &str); 10] = [
    (450, "11.0"),
    (525, "12.0"),
    (550, "12.4"),
    (555, "12.5"),
    (560, "12.6"),
    (570, "12.8"),
    (575, "12.9"),
    (580, "13.0"),
    (590, "13.1"),
    (595, "13.2"),
];

/// `580.65.06` from `libcuda.so.580.65.06`, where the name has it.
fn version_in_name(path: &Path) -> Option<String> {
    let name = files::name(&files::real(path));
    Some(name.split_once(".so.")?.1.to_owned())
        .filter(|version| text::version(version).is_some_and(|own| own.major > 100))
}

/// Returns whether there is a working driver. `ahead` are the folders that come before the system's.
pub(super) fn check(exam: &mut Examination<'_>, system: &System, needs: &Needs, ahead: &[PathBuf]) -> bool {
    let name = if system.target.os == Os::Windows { "nvcuda.dll" } else { "libcuda.so.1" };
    let mut copies: Vec<_> = ahead.iter().map(|dir| dir.join(name)).chain(system.candidates(name)).collect();
    copies.retain(|path| path.exists());
    let summary = gpu::ask_nvidia_smi(exam.context, &[]);
    let Some(picked) = copies.first() else {
        let severity = if needs.needs_driver { Severity::Fault } else { exam.without_gpu() };
        let fix = match exam.context.machine.system_path("/usr/lib/wsl").exists() {
            true => "install the driver in Windows, which passes it on to WSL",
            false => "to use a GPU here, install NVIDIA's driver; in a container, pass `--gpus all`",
        };
        let what = format!("this machine has no NVIDIA driver ({name})");
        exam.report(Finding::new(severity, Code::NoGpu, what).fix(fix));
        return false;
    };
    let driver = Driver::new(picked, &copies, summary, ahead);
    if !driver.is_stub {
        exam.fact("driver", format!("{} at {}", driver.version.as_deref().unwrap_or("found"), picked.display()));
    }
    if let Some(fault) = driver.fault() {
        exam.report(fault);
        return false;
    }
    exam.report_all(driver.supported_cuda().and_then(|supports| too_old(needs, &supports)));
    true
}

/// The file that the loader takes for the driver.
struct Driver<'a> {
    path: &'a Path,
    version: Option<String>,
    /// The version that the machine has, which a compat driver may hide.
    installed: Option<String>,
    /// What nvidia-smi printed, or why it failed.
    summary: Result<String, String>,
    is_stub: bool,
    is_compat: bool,
    is_ahead_of_system: bool,
}

fn stated(summary: &Result<String, String>, label: &str) -> Option<String> {
    Some(summary.as_ref().ok()?.split_once(label)?.1.split_whitespace().next()?.to_owned())
}

impl<'a> Driver<'a> {
    fn new(path: &'a Path, copies: &[PathBuf], summary: Result<String, String>, ahead: &[PathBuf]) -> Driver<'a> {
        let mut plain_copies = copies.iter().filter(|copy| !provider::is_driver_folder(files::parent(copy)));
        let installed =
            stated(&summary, "Driver Version:").or_else(|| plain_copies.find_map(|own| version_in_name(own)));
        let real = files::real(path);
        Driver {
            path,
            version: version_in_name(path).or(installed.clone()),
            installed,
            summary,
            is_stub: files::parent(&real).ends_with("stubs"),
            is_compat: real.ancestors().skip(1).take(2).any(|dir| dir.ends_with("compat")),
            is_ahead_of_system: ahead.iter().any(|dir| dir == files::parent(path)),
        }
    }

    fn fault(&self) -> Option<Finding> {
        let entry = files::parent(self.path).display();
        let remove = match self.is_ahead_of_system {
            true => format!("take {entry} out of LD_LIBRARY_PATH or the rpath"),
            false => format!("take {entry} out of /etc/ld.so.conf.d, then run ldconfig"),
        };
        if self.is_stub {
            let what = format!("{} is the toolkit's stub, not a driver", self.path.display());
            let why = "it exists for linking, and answers every call with an error";
            return Some(Finding::fault(Code::DriverStub, what).why(why).fix(remove));
        }
        if let Some(error) = self.summary.as_ref().err().filter(|error| error.contains("mismatch")) {
            let what = "the driver's libraries and its kernel module are from different versions";
            let fix = "reboot: the driver was upgraded while the old module was loaded";
            return Some(Finding::fault(Code::DriverMismatch, what).why(error.replace('\n', " ")).fix(fix));
        }
        let (own, host) = (self.version.as_ref()?, self.installed.as_ref()?);
        (self.is_compat && text::version(own) < text::version(host)).then(|| {
            let what = format!("the compat driver {own} in {entry} hides this machine's driver {host}");
            let why = "a compat driver works only with an older one, and nvidia-smi does not use it";
            Finding::fault(Code::DriverCompat, what).why(why).fix(remove)
        })
    }

    fn supported_cuda(&self) -> Option<Version> {
        let from_table = || {
            let branch = Some(text::version(self.version.as_ref()?)?.major).filter(|&branch| branch < 600)?;
            BRANCHES.iter().rev().find(|(first, _)| branch >= *first).map(|(_, release)| (*release).to_owned())
        };
        text::version(&stated(&self.summary, "CUDA Version:").filter(|_| !self.is_compat).or_else(from_table)?)
    }
}

fn too_old(needs: &Needs, supports: &Version) -> Option<Finding> {
    let has = format!("the driver supports CUDA {}", text::release(supports));
    if let Some(major) = needs.cuda.as_ref().map(|version| version.major).filter(|&major| major > supports.major) {
        let first = BRANCHES.iter().find(|(_, release)| *release == format!("{major}.0"));
        let driver = first.map_or("a newer driver".to_owned(), |(branch, _)| format!("driver {branch} or later"));
        let fault = Finding::fault(Code::DriverTooOld, format!("{has}, but the program uses CUDA {major}"));
        return Some(fault.fix(format!("install {driver}, or use a torch and toolkit for CUDA {}", supports.major)));
    }
    let release = needs.ptx_from.as_ref().filter(|release| text::version(release).as_ref() > Some(supports))?;
    let fix = "build cubins for this GPU too (Output::Fatbin, or a plain item in the architecture list), \
        or install a newer driver";
    let fault = Finding::fault(Code::DriverTooOld, format!("{has}, and cannot load PTX from nvcc {release}"));
    Some(fault.why("the kernels are built as PTX alone, which the driver has to compile").fix(fix))
}
