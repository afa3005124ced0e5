//! Recognises our own views of toolkits. A build uses the toolkit behind one, so that no program depends on the view.

use std::path::{Path, PathBuf};

use crate::base::files;

/// The folder that views are in, below one whose name starts with `cuda-link`.
pub const VIEWS: &str = "toolkit-views";
/// The file in a view that holds the root of its toolkit.
pub const ORIGIN: &str = "toolkit-root";

/// The view that `path` is or lies in, whether or not it is still there.
pub fn view_of(path: &Path) -> Option<&Path> {
    let holds_views = |dir: &Path| {
        dir.ends_with(VIEWS) && files::name(files::parent(dir)).starts_with("cuda-link")
    };
    path.ancestors()
        .find(|dir| dir.parent().is_some_and(holds_views))
}

/// The root of the toolkit behind the view that `path` is or lies in.
pub fn origin(path: &Path) -> Option<PathBuf> {
    files::read_text(&view_of(path)?.join(ORIGIN))
        .ok()
        .map(PathBuf::from)
}

/// Whether `path` lies in a view that has been deleted, or whose toolkit has.
pub fn is_gone(path: &Path) -> bool {
    view_of(path).is_some() && !origin(path).is_some_and(|root| root.is_dir())
}
