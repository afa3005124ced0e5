//! The NVIDIA driver: which file the loader takes for it, and what it supports.

use std::path::PathBuf;

use semver::Version;

use super::Doctor;
use super::gpus::Needs;
use crate::binary::system::{self, System};
use crate::check::{Code, Finding, Severity};
use crate::discover::gpu;
use crate::target::Os;
use crate::{files, text};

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
fn version_in_name(path: &std::path::Path) -> Option<String> {
    let name = files::name(&files::real(path));
    Some(name.split_once(".so.")?.1.to_owned())
        .filter(|version| text::version(version).is_some_and(|own| own.major > 100))
}

impl Doctor<'_> {
    /// Returns whether there is a working driver. `ahead` are the folders that come before the system's.
    pub(super) fn driver(&mut self, system: &System, needs: &Needs, ahead: &[PathBuf]) -> bool {
        let context = self.context;
        let name = if system.target.os == Os::Windows { "nvcuda.dll" } else { "libcuda.so.1" };
        let copies: Vec<_> = ahead
            .iter()
            .map(|dir| dir.join(name))
            .chain(system.candidates(name))
            .filter(|path| path.exists())
            .collect();
        let summary = gpu::ask_nvidia_smi(context, &[]);
        let Some(picked) = copies.first() else {
            let is_wsl = context.system_path("/usr/lib/wsl").exists();
            let severity = if needs.needs_driver { Severity::Fault } else { self.without_gpu() };
            context.report(
                Finding::new(severity, Code::NoGpu, format!("this machine has no NVIDIA driver ({name})")).fix(
                    match is_wsl {
                        true => "install the driver in Windows, which passes it on to WSL",
                        false => "to use a GPU here, install NVIDIA's driver; in a container, pass `--gpus all`",
                    },
                ),
            );
            return false;
        };
        let entry = files::parent(picked);
        let listed_in = if ahead.iter().any(|dir| dir == entry) {
            "LD_LIBRARY_PATH or the rpath"
        } else {
            "/etc/ld.so.conf.d, then run ldconfig"
        };
        let remove = format!("take {} out of {listed_in}", entry.display());
        let real_folder = files::parent(&files::real(picked)).to_owned();
        if real_folder.ends_with("stubs") {
            let fault =
                Finding::fault(Code::DriverStub, format!("{} is the toolkit's stub, not a driver", picked.display()));
            context.report(fault.why("it exists for linking, and answers every call with an error").fix(remove));
            return false;
        }
        let stated =
            |label: &str| Some(summary.as_ref().ok()?.split_once(label)?.1.split_whitespace().next()?.to_owned());
        let installed = stated("Driver Version:").or_else(|| {
            copies
                .iter()
                .filter(|copy| !system::is_driver_folder(files::parent(copy)))
                .find_map(|copy| version_in_name(copy))
        });
        let version = version_in_name(picked).or(installed.clone());
        self.facts.push(("driver", format!("{} at {}", version.as_deref().unwrap_or("found"), picked.display())));
        if let Some(error) = summary.as_ref().err().filter(|error| error.contains("mismatch")) {
            let fault = Finding::fault(
                Code::DriverMismatch,
                "the driver's libraries and its kernel module are from different versions",
            );
            context.report(
                fault
                    .why(error.replace('\n', " "))
                    .fix("reboot: the driver was upgraded while the old module was loaded"),
            );
            return false;
        }
        let is_compat = real_folder.ancestors().take(2).any(|dir| dir.ends_with("compat"));
        if let Some((own, host)) =
            version.as_ref().zip(installed).filter(|(own, host)| is_compat && text::version(own) < text::version(host))
        {
            let fault = Finding::fault(
                Code::DriverCompat,
                format!("the compat driver {own} in {} hides this machine's driver {host}", entry.display()),
            );
            context.report(
                fault.why("a compat driver works only with an older one, and nvidia-smi does not use it").fix(remove),
            );
            return false;
        }
        let branch = version.as_deref().and_then(text::version).map(|version| version.major);
        let from_table = BRANCHES
            .iter()
            .rev()
            .find(|(first, _)| branch >= Some(*first) && branch < Some(600))
            .map(|(_, release)| (*release).to_owned());
        if let Some(supports) =
            stated("CUDA Version:").filter(|_| !is_compat).or(from_table).as_deref().and_then(text::version)
        {
            self.driver_age(needs, &supports);
        }
        true
    }

    fn driver_age(&self, needs: &Needs, supports: &Version) {
        let has = format!("the driver supports CUDA {}", text::release(supports));
        if let Some(major) = needs.cuda.as_ref().map(|version| version.major).filter(|&major| major > supports.major) {
            let first = BRANCHES.iter().find(|(_, release)| *release == format!("{major}.0"));
            let driver = first.map_or("a newer driver".to_owned(), |(branch, _)| format!("driver {branch} or later"));
            let fault = Finding::fault(Code::DriverTooOld, format!("{has}, but the program uses CUDA {major}"));
            self.context
                .report(fault.fix(format!("install {driver}, or use a torch and toolkit for CUDA {}", supports.major)));
        } else if let Some(release) =
            needs.ptx_from.as_ref().filter(|release| text::version(release).as_ref() > Some(supports))
        {
            self.context.report(
                Finding::fault(Code::DriverTooOld, format!("{has}, and cannot load PTX from nvcc {release}"))
                    .why("the kernels are built as PTX alone, which the driver has to compile")
                    .fix("build cubins for this GPU too (Output::Fatbin, or a plain item in the architecture list), or install a newer driver"),
            );
        }
    }
}
