//! The NVIDIA driver: which file the loader takes for it, and what it supports.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Os, Severity, files, text};
use cuda_link_core::binary::{self, Binary, fatbin};
use cuda_link_core::check::tch;
use cuda_link_core::discover::gpu;
use cuda_link_core::loader::{System, provider};
use semver::Version;

use super::examination::Examination;
use super::needs::Needs;
use super::{embedded, releases};
use crate::owner::Owner;

/// A stub has each of the driver's hundreds of functions, and needs nothing to run them.
const STUB_FUNCTIONS: usize = 100;

pub(super) struct WorkingDriver {
    /// The newest CUDA that it supports, if that is known.
    pub supports: Option<Version>,
}

/// `580.65.06` from `libcuda.so.580.65.06`, where the name has it.
fn version_in_name(path: &Path) -> Option<String> {
    let name = files::name(&files::real(path));
    Some(name.split_once(".so.")?.1.to_owned())
        .filter(|version| text::version(version).is_some_and(|own| own.major > 100))
}

pub(super) fn check(
    exam: &mut Examination<'_>,
    system: &System,
    needs: &Needs,
) -> Option<WorkingDriver> {
    let (ahead, cpu) = (&needs.ahead, system.target.cpu);
    let name = if system.target.os == Os::Windows {
        "nvcuda.dll"
    } else {
        "libcuda.so.1"
    };
    let mut copies: Vec<_> = ahead
        .iter()
        .map(|dir| dir.join(name))
        .chain(system.candidates(name))
        .collect();
    // The loader passes over a copy for another CPU, as the 32-bit one is.
    copies
        .retain(|path| path.exists() && binary::read(path, cpu).map_or(true, |own| own.cpu == cpu));
    let Some(picked) = copies.first() else {
        let severity = if needs.needs_driver {
            Severity::Fault
        } else {
            exam.without_gpu()
        };
        let fix = match exam.context.machine.system_path("/usr/lib/wsl").exists() {
            true => "install the driver in Windows, which passes it on to WSL",
            false => {
                "to use a GPU here, install NVIDIA's driver; in a container, pass `--gpus all`"
            }
        };
        let what = format!("this machine has no NVIDIA driver ({name})");
        exam.report(Finding::new(severity, Code::NoGpu, what).fix(fix));
        return None;
    };
    let file = binary::read(picked, cpu).map_err(|error| Finding::unreadable(picked, &error));
    let file = exam.keep_fault(
        file.map_err(|fault| fault.fix("install the driver again, or delete that file")),
    )?;
    let driver = Driver::new(&file, &copies, gpu::ask_nvidia_smi(exam.context, &[]));
    if !driver.is_stub {
        exam.fact(
            "driver",
            format!(
                "{} at {}",
                driver.version.as_deref().unwrap_or("found"),
                picked.display()
            ),
        );
    }
    if let Some(fault) = driver.fault(|| removal(exam, system, picked, ahead)) {
        exam.report(fault);
        return None;
    }
    if driver.is_compat && driver.version != driver.installed {
        let what =
            "whether the compat driver serves this GPU and this machine's driver was not checked";
        let fix = "NVIDIA lists the GPUs and branches under \"Forward Compatibility\"";
        // Never a fault: nothing that the user installs would let doctor make this check.
        exam.report(Finding::new(Severity::Note, Code::Unchecked, what).fix(fix));
    }
    let supports = driver.supported_cuda();
    match &supports {
        Some(supports) => exam.report_all(too_old(needs, supports)),
        None => exam.unchecked(
            "nothing says which CUDA the driver supports",
            "make nvidia-smi work, on PATH",
        ),
    }
    Some(WorkingDriver { supports })
}

/// How to keep the loader from a wrong copy of the driver.
fn removal(exam: &mut Examination<'_>, system: &System, copy: &Path, ahead: &[PathBuf]) -> String {
    let folder = files::parent(copy);
    if system.is_default_folder(folder) {
        // The loader searches this folder whatever it is told.
        return match exam.owners.of(copy) {
            Some(Owner::Debian(package)) => {
                format!("remove the package that has it: `sudo apt-get remove {package}`")
            }
            _ => format!(
                "remove the package that has {}, or else delete that file and run ldconfig",
                copy.display()
            ),
        };
    }
    if ahead.iter().any(|dir| dir == folder) {
        return format!(
            "take {} out of LD_LIBRARY_PATH or the rpath",
            folder.display()
        );
    }
    format!(
        "take {} out of /etc/ld.so.conf.d, then run ldconfig",
        folder.display()
    )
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
}

/// From driver 610 on, nvidia-smi has the second of the `labels`.
fn stated(summary: &Result<String, String>, labels: [&str; 2]) -> Option<String> {
    let after = |label| {
        summary
            .as_ref()
            .ok()?
            .split_once(label)?
            .1
            .split_whitespace()
            .next()
    };
    labels
        .into_iter()
        .filter_map(after)
        .find(|value| text::version(value).is_some())
        .map(String::from)
}

fn is_stub(file: &Binary) -> bool {
    let mut count = 0;
    let is_counted =
        file.needed.is_empty() && binary::visit_exports(file, &mut |_| count += 1).is_ok();
    (is_counted && count > STUB_FUNCTIONS)
        || files::parent(&files::real(&file.path)).ends_with("stubs")
}

fn is_compat(file: &Binary) -> bool {
    fatbin::section_of(file, ".note.cuda.fwd_compatibility").is_ok_and(|note| note.is_some())
        || files::real(&file.path)
            .ancestors()
            .skip(1)
            .take(2)
            .any(|dir| dir.ends_with("compat"))
}

impl<'a> Driver<'a> {
    fn new(file: &'a Binary, copies: &[PathBuf], summary: Result<String, String>) -> Driver<'a> {
        let mut plain_copies = copies
            .iter()
            .filter(|copy| !provider::is_driver_folder(files::parent(copy)));
        let installed = stated(&summary, ["Driver Version:", "KMD Version:"])
            .or_else(|| plain_copies.find_map(|own| version_in_name(own)));
        let (path, is_compat) = (&*file.path, is_compat(file));
        // Reading the file takes a while, so it is done only where nvidia-smi cannot speak for it.
        let is_named_otherwise = version_in_name(path).is_some_and(|own| Some(own) != installed);
        let in_file = (is_compat || is_named_otherwise || summary.is_err())
            .then(|| embedded::driver_version(file))
            .flatten();
        Driver {
            path,
            version: in_file.or(version_in_name(path)).or(installed.clone()),
            installed,
            summary,
            is_stub: is_stub(file),
            is_compat,
        }
    }

    /// `removal` says how to keep the loader from this file.
    fn fault(&self, removal: impl FnOnce() -> String) -> Option<Finding> {
        let entry = files::parent(self.path).display();
        if self.is_stub {
            let what = format!(
                "{} is the toolkit's stub, not a driver",
                self.path.display()
            );
            let why = "it exists for linking, and answers every call with an error";
            return Some(
                Finding::fault(Code::DriverStub, what)
                    .why(why)
                    .fix(removal()),
            );
        }
        if let Some(error) = self
            .summary
            .as_ref()
            .err()
            .filter(|error| error.contains("mismatch"))
        {
            let what = "the driver's libraries and its kernel module are from different versions";
            let fix = "reboot: the driver was upgraded while the old module was loaded";
            return Some(
                Finding::fault(Code::DriverMismatch, what)
                    .why(error.replace('\n', " "))
                    .fix(fix),
            );
        }
        if let Some(error) = self
            .summary
            .as_ref()
            .err()
            .filter(|error| error.contains("couldn't communicate"))
        {
            let what = "NVIDIA's driver is installed, but its kernel module is not loaded";
            let fix = "run `sudo modprobe nvidia`. If that fails, install the driver again for this kernel, and with Secure Boot on, sign its module";
            return Some(
                Finding::fault(Code::NoGpu, what)
                    .why(error.replace('\n', " "))
                    .fix(fix),
            );
        }
        let (own, host) = (self.version.as_ref()?, self.installed.as_ref()?);
        let is_geforce = self
            .summary
            .as_ref()
            .is_ok_and(|text| text.contains("GeForce"));
        let (code, why) = match (self.is_compat, text::version(own).cmp(&text::version(host))) {
            (_, Ordering::Equal) => return None,
            (true, Ordering::Less) => (
                Code::DriverCompat,
                "a compat driver works only with an older one, and nvidia-smi does not use it",
            ),
            (true, Ordering::Greater) if is_geforce => {
                (Code::DriverCompat, "a compat driver refuses GeForce cards")
            }
            (true, Ordering::Greater) => return None,
            (false, _) => (
                Code::DriverMismatch,
                "the driver's library works only with its own kernel module",
            ),
        };
        let kind = if self.is_compat {
            "compat driver"
        } else {
            "driver"
        };
        let what = format!("the {kind} {own} in {entry} hides this machine's driver {host}");
        Some(Finding::fault(code, what).why(why).fix(removal()))
    }

    fn supported_cuda(&self) -> Option<Version> {
        let told = stated(&self.summary, ["CUDA Version:", "CUDA UMD Version:"])
            .filter(|_| !self.is_compat);
        let from_table = || releases::cuda_of_branch(text::version(self.version.as_ref()?)?.major);
        told.as_deref().and_then(text::version).or_else(from_table)
    }
}

fn too_old(needs: &Needs, supports: &Version) -> Option<Finding> {
    let runtime = needs
        .runtime
        .as_ref()
        .filter(|runtime| runtime.cuda.major > supports.major)?;
    let (has, driver) = (text::release(supports), releases::driver_for(&runtime.cuda));
    let what = format!(
        "the driver supports CUDA {has}, but the program uses CUDA {}",
        runtime.cuda.major
    );
    let fault = Finding::fault(Code::DriverTooOld, what)
        .why(format!("that is the runtime of {}", runtime.owner));
    let other_way = match needs.code.iter().any(|code| !code.is_own) {
        true => tch::way_to_older_cuda(supports.major),
        false => Some(format!("build with a toolkit for CUDA {}", supports.major)),
    };
    Some(fault.fix(format!(
            "install {driver}{}",
            other_way
                .map(|way| format!(", or {way}"))
                .unwrap_or_default()
        )))
}
