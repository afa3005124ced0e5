//! Recognises a view: a folder of symlinks that cuda-link makes to give a toolkit the standard
//! layout. A build uses the real toolkit behind a view, so that no program depends on the view.

use std::path::{Path, PathBuf};

use crate::base::files;
use crate::context::Context;

/// The folder that holds the views. The name of its parent starts with `cuda-link`.
pub const VIEWS: &str = "toolkit-views";
/// The file in a view that holds the path of the real toolkit's root.
pub const ORIGIN: &str = "toolkit-root";
/// In a view whose `bin/nvcc` is a wrapper, the symlink to the nvcc that the wrapper runs.
pub const REAL_NVCC: &str = "real-nvcc";

/// Returns the view that `path` is or lies in, judging by the path alone.
pub fn view_of(path: &Path) -> Option<&Path> {
    let holds_views = |dir: &Path| {
        dir.ends_with(VIEWS) && files::name(files::parent(dir)).starts_with("cuda-link")
    };
    path.ancestors()
        .find(|dir| dir.parent().is_some_and(holds_views))
}

/// Whether `path` lies in a view in the user's own folder. Only such a one is safe in an rpath:
/// anyone could put libraries where a view among the temporary files once was.
pub fn is_lasting(context: &Context, path: &Path) -> bool {
    let data_dir = context.machine.data_dir(&context.env);
    data_dir.is_some_and(|dir| path.starts_with(dir.join(VIEWS)))
}

/// Returns the root of the real toolkit, if `path` is or lies in a view.
pub fn origin(path: &Path) -> Option<PathBuf> {
    let root = files::read_text(&view_of(path)?.join(ORIGIN)).ok()?;
    Some(root.into())
}

/// Whether `path` lies in a view that has been deleted, or whose toolkit has.
pub fn is_gone(path: &Path) -> bool {
    view_of(path).is_some() && !origin(path).is_some_and(|root| root.is_dir())
}

/// Returns the nvcc behind a view's wrapper, or `nvcc` itself if it is no wrapper.
pub fn unwrapped(nvcc: &Path) -> PathBuf {
    let behind = view_of(nvcc).and_then(|view| view.join(REAL_NVCC).read_link().ok());
    behind.unwrap_or_else(|| nvcc.to_owned())
}
