use super::Consumers::{Dependents, OwnTargets, TorchUsers};
use super::*;

fn package(has_library: bool, has_program: bool, torch_sys: TorchSys) -> Package {
    Package {
        has_library,
        has_program,
        is_application: has_program,
        torch_sys,
        ..Package::default()
    }
}

fn pin(pin: Option<bool>) -> Choices {
    Choices {
        pin,
        ..Choices::default()
    }
}

#[test]
fn the_package_s_targets_and_its_pin_decide_who_gets_the_libraries() {
    let program = package(false, true, TorchSys::Certain);
    let library = package(true, false, TorchSys::Certain);
    let both = package(true, true, TorchSys::Certain);
    let mut both_with_dependents = both.clone();
    both_with_dependents.is_application = false;
    let tested = package(true, false, TorchSys::TestsOnly);
    let (mut asks_for_libtorch, mut asks_for_cublas) = (pin(None), pin(None));
    asks_for_libtorch.libtorch = Some(true);
    asks_for_cublas.cuda_libs = vec!["cublas".into()];
    for (package, choices, consumers, pinned) in [
        (&program, pin(None), OwnTargets, false),
        (&program, pin(Some(false)), OwnTargets, false),
        (&program, pin(Some(true)), Dependents, true),
        (&library, pin(None), Dependents, true),
        (&library, pin(Some(false)), Dependents, false),
        (&both, pin(None), Dependents, false),
        (&both_with_dependents, pin(None), Dependents, true),
        (&both, pin(Some(true)), Dependents, true),
        (&tested, pin(None), TorchUsers, false),
        (&tested, pin(Some(true)), TorchUsers, false),
        (&tested, asks_for_libtorch, Dependents, true),
        (&tested, asks_for_cublas, Dependents, true),
    ] {
        let chosen = Deployment::choose(package, &choices, &Build::default());
        let expected = Deployment {
            place: Place::Installed,
            consumers,
            uses_runpath: false,
            pinned,
            pins_shared_libraries: choices.pin == Some(true),
            undoes_pins: false,
        };
        assert_eq!(chosen, expected, "{package:?} {choices:?}");
        assert!(chosen.is_in_place());
    }
}

#[test]
fn only_an_absolute_rpath_pins_and_only_runpath_lets_libraries_be_swapped() {
    let library = package(true, false, TorchSys::Certain);
    for (rpath, runpath, place, uses_runpath, is_absolute) in [
        (Rpath::Absolute, Some(true), Place::Installed, true, true),
        (Rpath::Origin, Some(false), Place::Bundle, false, false),
        (Rpath::None, None, Place::System, false, false),
    ] {
        let choices = Choices {
            rpath: Some(rpath),
            runpath,
            ..Choices::default()
        };
        let chosen = Deployment::choose(&library, &choices, &Build::default());
        let expected = Deployment {
            place,
            consumers: Dependents,
            uses_runpath,
            pinned: is_absolute,
            pins_shared_libraries: false,
            undoes_pins: false,
        };
        assert_eq!(chosen, expected);
        assert_eq!(chosen.is_in_place(), is_absolute);
    }
}

#[test]
fn with_zig_or_apple_s_linker_a_cdylib_is_pinned_only_on_request() {
    let mut library = package(true, false, TorchSys::Certain);
    library.has_cdylib = true;
    library.has_cuda_link_dependency = true;
    for (os, links_with_zig, choice, pinned, undoes_pins) in [
        (Os::Linux, false, None, true, false),
        (Os::Linux, true, None, false, false),
        (Os::Linux, true, Some(true), true, false),
        (Os::Apple, false, None, false, true),
        (Os::Apple, false, Some(true), true, false),
    ] {
        let build = Build {
            os,
            links_with_zig,
            has_libtorch: true,
            ..Build::default()
        };
        let chosen = Deployment::choose(&library, &pin(choice), &build);
        assert_eq!((chosen.pinned, chosen.undoes_pins), (pinned, undoes_pins));
    }
}
