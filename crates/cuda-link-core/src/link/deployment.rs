//! Decides where a program will find its libraries at run time, which programs get them, and
//! whether the libraries are pinned.
//!
//! A pinned library is recorded in a program by its full path in place of its name. Cargo cannot
//! pass an rpath to a dependent package, so a dependent's programs need pins to start.

use crate::base::Os;
use crate::package::{Choices, Package, Rpath, TorchSys};

/// Where the libraries are when the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// Where they are installed now.
    Installed,
    /// Beside the program, or in `lib` beside it.
    Bundle,
    /// In the Python environment that an extension is installed in.
    Wheel,
    /// Where the loader looks by default.
    System,
}

/// Which programs must get the libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Consumers {
    /// The package's programs, tests and examples. Link arguments reach only these.
    OwnTargets,
    /// Only the targets that link torch-sys, which is a dev-dependency.
    TorchUsers,
    /// The package's own targets, and every program that depends on the package.
    Dependents,
}

/// The facts besides the package and its settings that a [`Deployment`] depends on.
#[derive(Default)]
pub(super) struct Build {
    pub os: Os,
    pub links_with_zig: bool,
    /// maturin or setuptools-rust runs the build.
    pub is_for_python: bool,
    pub has_libtorch: bool,
    /// That libtorch is part of a Python package.
    pub is_pytorch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deployment {
    pub(super) place: Place,
    pub(super) consumers: Consumers,
    /// The folders go in `DT_RUNPATH`, so that `LD_LIBRARY_PATH` can override them.
    pub(super) uses_runpath: bool,
    /// Programs pin the libraries.
    pub(super) pinned: bool,
    /// The user asked for pins, which then apply to shared libraries too.
    pub(super) pins_shared_libraries: bool,
    /// On macOS, the pins that a dependency may make have to be overridden.
    pub(super) undoes_pins: bool,
}

impl Deployment {
    pub(super) fn choose(package: &Package, choices: &Choices, build: &Build) -> Deployment {
        let place = place(package, choices, build);
        let consumers = consumers(package, choices);
        let pinned = is_pinned(package, choices, build, place, consumers);
        let must_not_pin = package.has_cdylib || place != Place::Installed;
        let may_inherit_pins = build.os == Os::Apple && package.has_cuda_link_dependency;
        Deployment {
            place,
            consumers,
            uses_runpath: choices.runpath == Some(true),
            pinned,
            pins_shared_libraries: choices.pin == Some(true),
            undoes_pins: may_inherit_pins && must_not_pin && !pinned,
        }
    }

    pub(super) fn is_wheel(self) -> bool {
        self.place == Place::Wheel
    }

    /// Whether the program will load the very files that it was linked against.
    pub fn is_in_place(self) -> bool {
        self.place == Place::Installed
    }

    /// Whether link arguments are not enough, so that an ELF link also needs linker scripts.
    pub(super) fn needs_dependent_files(self) -> bool {
        if self.is_wheel() {
            self.pinned
        } else {
            self.consumers != Consumers::OwnTargets
        }
    }
}

fn place(package: &Package, choices: &Choices, build: &Build) -> Place {
    // Python will load its own torch, so an extension that is built against a wheel has to use that
    // one.
    let is_extension = build.is_for_python && (package.has_cdylib || package.has_library);
    match choices.rpath {
        None if is_extension && build.is_pytorch && choices.pin != Some(true) => Place::Wheel,
        None | Some(Rpath::Absolute) => Place::Installed,
        Some(Rpath::Origin) => Place::Bundle,
        Some(Rpath::Wheel) => Place::Wheel,
        Some(Rpath::None) => Place::System,
    }
}

fn consumers(package: &Package, choices: &Choices) -> Consumers {
    let asks_for_libraries = choices.libtorch.is_some() || !choices.cuda_libs.is_empty();
    if package.torch_sys == TorchSys::TestsOnly && !asks_for_libraries {
        Consumers::TorchUsers
    } else if package.has_library || choices.pin == Some(true) {
        Consumers::Dependents
    } else {
        Consumers::OwnTargets
    }
}

/// A shared library must not pin libtorch unless the user asks, because it has to use the libtorch
/// of the process that loads it. Most ELF linkers can pin for programs alone. zig and Apple's
/// linker cannot, so with them a build that makes a shared library gets no pins.
fn is_pinned(
    package: &Package,
    choices: &Choices,
    build: &Build,
    place: Place,
    consumers: Consumers,
) -> bool {
    let can_pin = match place {
        Place::Installed => consumers == Consumers::Dependents,
        // The extension has an rpath, but the package's programs and its dependents need pins.
        Place::Wheel => build.os != Os::Apple,
        Place::Bundle | Place::System => false,
    };
    let makes_shared_library = package.has_cdylib || build.is_for_python || place == Place::Wheel;
    let would_pin_shared_library =
        (build.links_with_zig && build.has_libtorch && makes_shared_library)
            || (build.os == Os::Apple && package.has_cdylib);
    // An application has no dependents, so its rpath is enough.
    let needs_pins = place == Place::Wheel || !package.is_application;
    let by_default = needs_pins && !would_pin_shared_library;
    can_pin && choices.pin.unwrap_or(by_default)
}

#[cfg(test)]
mod tests;
