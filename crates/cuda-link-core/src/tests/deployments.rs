use crate::link::deployment::Audience::{Dependents, OwnTargets, TorchUsers};
use crate::link::deployment::{Deployment, Place};
use crate::package::{Choices, Package, Rpath, TorchSys};

fn package(has_library: bool, has_program: bool, torch_sys: TorchSys) -> Package {
    Package {
        has_library,
        has_program,
        is_application: has_program,
        torch_sys,
        ..Package::default()
    }
}

#[test]
fn the_package_s_targets_and_its_pin_decide_who_gets_the_libraries() {
    let [program, library, both] = [(false, true), (true, false), (true, true)]
        .map(|(lib, bin)| package(lib, bin, TorchSys::Certain));
    let tested = package(true, false, TorchSys::TestsOnly);
    let pin = |pin| Choices {
        pin,
        ..Choices::default()
    };
    for (package, choices, audience, pinned) in [
        (&program, pin(None), OwnTargets, false),
        (&program, pin(Some(false)), OwnTargets, false),
        (&program, pin(Some(true)), Dependents, true),
        (&library, pin(None), Dependents, true),
        (&library, pin(Some(false)), Dependents, false),
        (&both, pin(None), Dependents, false),
        (
            &Package {
                is_application: false,
                ..both.clone()
            },
            pin(None),
            Dependents,
            true,
        ),
        (&both, pin(Some(true)), Dependents, true),
        (&tested, pin(None), TorchUsers, false),
        (&tested, pin(Some(true)), TorchUsers, false),
        (
            &tested,
            Choices {
                libtorch: Some(true),
                ..pin(None)
            },
            Dependents,
            true,
        ),
        (
            &tested,
            Choices {
                cuda_libs: vec!["cublas".into()],
                ..pin(None)
            },
            Dependents,
            true,
        ),
    ] {
        let chosen = Deployment::choose(package, &choices);
        let expected = Deployment {
            place: Place::Installed { pinned },
            audience,
            swappable: false,
            pins_all: choices.pin == Some(true),
        };
        assert_eq!(chosen, expected, "{package:?} {choices:?}");
        assert_eq!((chosen.is_pinned(), chosen.is_in_place()), (pinned, true));
    }
}

#[test]
fn only_an_absolute_rpath_pins_and_only_runpath_lets_libraries_be_swapped() {
    let library = package(true, false, TorchSys::Certain);
    for (rpath, runpath, place, swappable, is_absolute) in [
        (
            Rpath::Absolute,
            Some(true),
            Place::Installed { pinned: true },
            true,
            true,
        ),
        (Rpath::Origin, Some(false), Place::Bundle, false, false),
        (Rpath::None, None, Place::System, false, false),
    ] {
        let chosen = Deployment::choose(
            &library,
            &Choices {
                rpath: Some(rpath),
                runpath,
                ..Choices::default()
            },
        );
        assert_eq!(
            chosen,
            Deployment {
                place,
                audience: Dependents,
                swappable,
                pins_all: false
            }
        );
        assert_eq!(
            (chosen.is_pinned(), chosen.is_in_place()),
            (is_absolute, is_absolute)
        );
    }
}
