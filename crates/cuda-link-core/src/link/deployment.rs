//! Where a program will find its libraries, and which programs are meant. It is settled once, from the choices.

use crate::package::{Choices, Package, Rpath, TorchSys};

/// Where the libraries are when the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Where they are installed now. A pinned dependent records each one's full path, and so needs no rpath.
    Installed { pinned: bool },
    /// Beside the program, or in `lib` beside it.
    Bundle,
    /// In the Python environment that an extension is installed in. Pins are for the package's programs and its dependents.
    Wheel { pinned: bool },
    /// Where the loader looks by itself.
    System,
}

/// Which programs must get the libraries. Link arguments reach only the package's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    OwnTargets,
    /// Only the targets that link torch-sys, which is a dev-dependency.
    TorchUsers,
    /// The package's own targets, and every program that depends on it.
    Dependents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deployment {
    pub place: Place,
    pub audience: Audience,
    /// `LD_LIBRARY_PATH` may swap the libraries: the folders go in `DT_RUNPATH`.
    pub swappable: bool,
    /// The user asked for pins, which then hold in a shared library too.
    pub pins_all: bool,
}

impl Deployment {
    pub fn choose(package: &Package, choices: &Choices) -> Deployment {
        let asks_for_libraries = choices.libtorch.is_some() || !choices.cuda_libs.is_empty();
        let audience = if package.torch_sys == TorchSys::TestsOnly && !asks_for_libraries {
            Audience::TorchUsers
        } else if package.has_library || choices.pin == Some(true) {
            Audience::Dependents
        } else {
            Audience::OwnTargets
        };
        let pinned =
            audience == Audience::Dependents && choices.pin.unwrap_or(!package.is_application);
        let place = match choices.rpath.unwrap_or_default() {
            Rpath::Absolute => Place::Installed { pinned },
            Rpath::Origin => Place::Bundle,
            Rpath::Wheel => Place::Wheel {
                pinned: choices.pin != Some(false),
            },
            Rpath::None => Place::System,
        };
        Deployment {
            place,
            audience,
            swappable: choices.runpath == Some(true),
            pins_all: choices.pin == Some(true),
        }
    }

    pub fn is_pinned(self) -> bool {
        self.place == Place::Installed { pinned: true }
    }

    pub fn is_wheel(self) -> bool {
        matches!(self.place, Place::Wheel { .. })
    }

    pub fn has_pins(self) -> bool {
        self.is_pinned() || self.place == Place::Wheel { pinned: true }
    }

    /// A shared library that pinned libtorch would bring a second one into a process that has its own.
    pub fn spares_shared_libraries(self, has_libtorch: bool) -> bool {
        self.is_wheel() || (has_libtorch && !self.pins_all)
    }

    pub fn pins_only_programs(self, has_libtorch: bool) -> bool {
        self.has_pins() && self.spares_shared_libraries(has_libtorch)
    }

    /// Whether the program is to use the very files that it was linked against.
    pub fn is_in_place(self) -> bool {
        matches!(self.place, Place::Installed { .. })
    }

    /// Whether the libraries have to travel as link libraries, because link arguments will not do.
    pub fn needs_carrier(self) -> bool {
        if self.is_wheel() {
            self.has_pins()
        } else {
            self.audience != Audience::OwnTargets
        }
    }
}
