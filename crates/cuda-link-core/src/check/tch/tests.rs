use semver::Version;

use super::BYPASS;
use crate::base::{Code, Severity, text};
use crate::check::tch;
use crate::discover::{Libtorch, Source};
use crate::package::{Package, TorchSys};
use crate::testing::checks::{fix, torch, version};
use crate::testing::{LINUX, Root, context};

#[test]
fn tch_and_torch_are_matched_in_both_directions() {
    let future = Version::new(0, tch::NEWEST_TCH.minor + 1, 0).to_string();
    for (release, torch) in [
        ("0.6.1", None),
        ("0.13.0", Some("2.0.0")),
        ("0.18.0", Some("2.5.0")),
        ("0.18.2", Some("2.5.1")),
        ("0.27.9", Some("2.15.0")),
        (&future, None),
        ("1.0.0", None),
    ] {
        assert_eq!(
            tch::torch_for(&version(release)),
            torch.map(version).as_ref(),
            "tch {release}"
        );
    }
    for (torch, expected) in [
        ("2.5.0", Some(("0.18.0", "2.5.0"))),
        ("2.5.1", Some(("0.18.1", "2.5.1"))),
        ("2.5.2", Some(("0.18.1", "2.5.1"))),
        ("2.14.0", None),
    ] {
        let expected = expected.map(|(release, torch)| (version(release), version(torch)));
        assert_eq!(
            tch::tch_for(&version(torch)),
            expected.as_ref(),
            "torch {torch}"
        );
    }
}

fn with_tch(release: &str, torch_sys: TorchSys) -> Package {
    Package {
        tch_version: text::version(release),
        torch_sys,
        ..Package::default()
    }
}

#[test]
fn another_torch_than_tch_s_own_comes_with_the_ways_out() {
    let root = Root::new();
    root.write("build-version", b"2.9.1");
    let patch = format!(", or set {BYPASS}=1, since only the patch level differs");
    for (libtorch, other_way) in [
        (torch("2.9.0"), None),
        (torch("unknown"), None),
        // torch-sys checks the patch level only where it can read a version.
        (torch("2.9.1"), None),
        (
            Libtorch {
                source: Source::Python,
                ..torch("2.9.1")
            },
            Some(patch.clone()),
        ),
        (
            Libtorch {
                root: root.path(""),
                ..torch("2.9.1")
            },
            Some(patch),
        ),
        (
            torch("2.8.0"),
            Some(", or use tch 0.21 if none of your dependencies needs tch 0.22".into()),
        ),
        (
            torch("2.7.1"),
            Some(format!(
                ", or use tch 0.20 with {BYPASS}=1 for the patch level, \
                 if none of your dependencies needs tch 0.22"
            )),
        ),
        (
            torch("2.14.0"),
            Some(format!(
                ". No known tch is made for torch 2.14; {BYPASS}=1 tries it anyway"
            )),
        ),
    ] {
        let found = tch::version(
            &context(LINUX, &[]).env,
            &with_tch("0.22.0", TorchSys::Certain),
            &libtorch,
        );
        assert_eq!(
            fix(found, Code::TchVersion),
            other_way.map(|rest| format!("install torch 2.9.0{rest}"))
        );
    }
}

#[test]
fn another_torch_is_a_fault_only_where_torch_sys_is_certain_and_not_bypassed() {
    for (release, torch_sys, variables, severity) in [
        ("0.22.0", TorchSys::Certain, &[][..], Some(Severity::Fault)),
        ("0.22.0", TorchSys::Possible, &[], Some(Severity::Warning)),
        ("0.22.0", TorchSys::TestsOnly, &[], Some(Severity::Warning)),
        ("0.22.0", TorchSys::Certain, &[(BYPASS, "")], None),
        ("unknown", TorchSys::Certain, &[], None),
    ] {
        let found = tch::version(
            &context(LINUX, variables).env,
            &with_tch(release, torch_sys),
            &torch("2.8.0"),
        );
        let expected =
            severity.map(|severity| (severity, "tch 0.22 needs torch 2.9.0, not 2.8.0".to_owned()));
        assert_eq!(found.map(|found| (found.severity, found.what)), expected);
    }
}

#[test]
fn the_abi_variable_must_say_what_libtorch_has() {
    for (cxx11_abi, source, set, wanted) in [
        (Some(true), Source::Variable, None, None),
        (Some(true), Source::Variable, Some(" true "), None),
        (Some(true), Source::Variable, Some("0"), Some(1)),
        (Some(true), Source::Variable, Some(""), Some(1)),
        (Some(false), Source::Variable, None, Some(0)),
        (Some(false), Source::Variable, Some("0"), None),
        (Some(false), Source::Variable, Some("false"), None),
        (Some(false), Source::Python, None, None),
        (None, Source::Variable, Some("0"), None),
    ] {
        let context = context(
            LINUX,
            set.map(|value| ("LIBTORCH_CXX11_ABI", value)).as_slice(),
        );
        let found = tch::abi(
            &context.env,
            &context.machine.host,
            &Libtorch {
                cxx11_abi,
                source,
                ..torch("2.5.0")
            },
        );
        let expected = wanted.map(|value| format!("export LIBTORCH_CXX11_ABI={value}"));
        assert_eq!(
            fix(found, Code::CxxAbi),
            expected,
            "{cxx11_abi:?} {source:?} {set:?}"
        );
    }
}

#[test]
fn a_stale_torch_sys_names_both_libtorchs() {
    let why = "it was built against /old, and does not notice the change to /new";
    assert_eq!(tch::stale("/old", "/new").why, why);
}
