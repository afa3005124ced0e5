//! Kernels whose inputs have changed in a way that cargo does not see.

use crate::base::{Code, Finding, files, text};
use crate::cli::project::Project;
use crate::kernels::cache::watchlist::{self, LIST, Unseen};

pub(super) fn check(project: &Project) -> Vec<Finding> {
    let name = glob::Pattern::escape(&project.package.name);
    let mut lists = Vec::new();
    // With and without a target's folder, in both of cargo's layouts.
    for build in ["*/build", "*/*/build"].iter().flat_map(|pattern| files::matching(&project.build_dir, pattern)) {
        for own in [format!("{name}-*"), format!("{name}/*")] {
            lists.extend(files::matching(&build, &format!("{own}/out/cuda-link/kernels/*/{LIST}")));
        }
    }
    let finding = |Unseen { changed, watched }| {
        Finding::fault(Code::StaleKernel, format!("kernels were built before {} came or changed", changed.display()))
            .why("cargo does not see a file that kept an old time, or a new one in a folder that cannot be watched")
            .fix(format!("run `touch {}`, and build again", text::shell_quote(&watched.to_string_lossy())))
    };
    lists.iter().filter_map(|list| watchlist::unseen_change(list, &project.dir)).map(finding).collect()
}
