//! Where a program will find its libraries, and which programs are meant. It is settled once, from the choices.

use crate::package::{Choices, Package, Rpath, TorchSys};

/// Where the libraries are when the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Where they are installed now. A pinned dependent records each one's full path, and so needs no rpath.
    Installed { pinned: bool },
    /// Beside the program, or in `lib` beside it.
    Bundle,
    /// Where the loader looks by itself.
    System,
}

/// Which programs must get the libraries. Link arguments reach only the package's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    OwnTargets,
    /// Only the targets that link torch-sys, which is a dev-dependency.
    TorchUsers,
    /// The package's own targets, and every program that depends on it.
    Dependents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deployment {
    pub place: Place,
    pub audience: Audience,
    /// `LD_LIBRARY_PATH` may swap the libraries: the folders go in `DT_RUNPATH`.
    pub swappable: bool,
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
        let pinned = audience == Audience::Dependents && choices.pin.unwrap_or(!package.has_program);
        let place = match choices.rpath.unwrap_or_default() {
            Rpath::Absolute => Place::Installed { pinned },
            Rpath::Origin => Place::Bundle,
            Rpath::None => Place::System,
        };
        Deployment { place, audience, swappable: choices.runpath == Some(true) }
    }

    pub fn is_pinned(self) -> bool {
        self.place == Place::Installed { pinned: true }
    }

    /// Whether the program is to use the very files that it was linked against.
    pub fn is_in_place(self) -> bool {
        matches!(self.place, Place::Installed { .. })
    }

    /// Whether the libraries have to travel as link libraries, because link arguments will not do.
    pub fn needs_carrier(self) -> bool {
        self.audience != Audience::OwnTargets
    }
}
