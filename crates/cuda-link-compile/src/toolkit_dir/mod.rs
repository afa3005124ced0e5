//! A toolkit as other build tools expect it: in the layout of NVIDIA's installer, and named by
//! their variables. Where it is installed in another layout, a folder of links stands in for it.
//! The user's docs call that folder a view.

mod changes;
mod compilers;
mod contents;
mod folder;
pub mod machine_check;
mod provide;
mod sources;
mod variable;
mod variables;
pub mod wrappers;

pub use changes::warn_of_changes;
pub use compilers::{ARCHITECTURE_VARIABLES, CMAKE_ARCHITECTURES, SINGLE_ARCHITECTURE};
pub use provide::{ToolkitDir, provide, provide_for_libtorch, provide_wrapped};
pub use variable::{Kind, Variable};
pub use variables::{
    LISTS, LOADER_PATH, SHELL_LISTS, compiler_path, for_compiler, forget_earlier, variables,
    with_derived, without_views,
};
