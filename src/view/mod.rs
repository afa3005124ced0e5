//! A toolkit as other tools expect it: in the installer's layout, and named by their variables.

pub(crate) mod changes;
mod compilers;
mod contents;
mod folder;
mod provide;
mod sources;
mod variable;
pub(crate) mod variables;

pub(crate) use provide::provide;
pub(crate) use variable::{Kind, Variable};
