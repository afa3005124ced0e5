//! Kernels whose inputs have changed in a way that cargo does not see.

use crate::base::{Code, Finding, Target, files};
use crate::cli::built::Builds;
use crate::cli::project::Project;
use crate::kernels::cache::watchlist::{self, LIST, Unseen};

pub(super) fn check(project: &Project, builds: &Builds<'_>, host: &Target) -> Vec<Finding> {
    let out_dirs = builds.out_dirs(&project.package.name);
    let lists = out_dirs.iter().flat_map(|dir| files::matching(dir, &format!("cuda-link/kernels/*/{LIST}")));
    let finding = |Unseen { changed, watched }| {
        Finding::fault(Code::StaleKernel, format!("kernels were built before {} came or changed", changed.display()))
            .why("cargo does not see a file that kept an old time, or a new one in a folder that cannot be watched")
            .fix(format!("run `{}`, and build again", host.touch_command(&watched.to_string_lossy())))
    };
    lists.filter_map(|list| watchlist::unseen_change(&list, &project.dir)).map(finding).collect()
}
