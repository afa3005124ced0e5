//! Shared libraries and Python extensions. The matrix tier has the other linkers, and the real maturin.

use crate::support::extensions::*;

#[test]
fn only_programs_are_pinned() {
    ["lld", "bfd"]
        .into_iter()
        .for_each(|linker| check_pins(&with_linker(linker)));
}

#[test]
fn an_extension_uses_the_torch_beside_it() {
    ["lld", "bfd"]
        .into_iter()
        .for_each(|linker| check_wheel(&with_linker(linker), true));
}
