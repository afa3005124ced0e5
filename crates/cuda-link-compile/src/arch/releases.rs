//! Maps CUDA releases to driver branches and to PTX versions. No installed file states these.

use semver::Version;

/// The first driver branch that supports each CUDA release.
const BRANCHES: [(u64, (u64, u64)); 24] = [
    (450, (11, 0)),
    (455, (11, 1)),
    (460, (11, 2)),
    (465, (11, 3)),
    (470, (11, 4)),
    (495, (11, 5)),
    (510, (11, 6)),
    (515, (11, 7)),
    (520, (11, 8)),
    (525, (12, 0)),
    (530, (12, 1)),
    (535, (12, 2)),
    (545, (12, 3)),
    (550, (12, 4)),
    (555, (12, 5)),
    (560, (12, 6)),
    (565, (12, 7)),
    (570, (12, 8)),
    (575, (12, 9)),
    (580, (13, 0)),
    (590, (13, 1)),
    (595, (13, 2)),
    (610, (13, 3)),
    (615, (13, 4)),
];

/// The table says nothing of this branch or of later ones.
const FIRST_UNKNOWN_BRANCH: u64 = 620;

/// Only drivers have this number, and no toolkit.
const WITHOUT_TOOLKIT: (u64, u64) = (12, 7);

/// The toolkits from CUDA 11 on, the oldest first.
pub fn toolkits() -> impl DoubleEndedIterator<Item = Version> {
    let releases = BRANCHES
        .iter()
        .filter(|(_, release)| *release != WITHOUT_TOOLKIT);
    releases.map(|(_, (major, minor))| Version::new(*major, *minor, 0))
}

/// The oldest GPU that a major version of CUDA compiles for.
pub fn oldest_gpu(cuda_major: u64) -> u32 {
    match cuda_major {
        ..=11 => 35,
        12 => 50,
        _ => 75,
    }
}

/// Returns the newest CUDA that a driver branch supports, or `None` outside the table.
pub fn cuda_of_branch(branch: u64) -> Option<Version> {
    if branch >= FIRST_UNKNOWN_BRANCH {
        return None;
    }
    let (_, (major, minor)) = BRANCHES.iter().rfind(|(first, _)| *first <= branch)?;
    Some(Version::new(*major, *minor, 0))
}

/// Names the driver that a CUDA release needs, such as `driver 580 or later`.
pub fn driver_for(cuda: &Version) -> String {
    let wanted = (cuda.major, cuda.minor);
    match BRANCHES.iter().find(|(_, release)| *release == wanted) {
        Some((branch, _)) => format!("driver {branch} or later"),
        None => format!("a driver for CUDA {}.{}", cuda.major, cuda.minor),
    }
}

/// Returns the first CUDA release that can compile this version of PTX.
///
/// PTX X.Y came with CUDA (X+4).Y. CUDA 12.6 had no new PTX, so 8.6 and up came one release later.
pub fn cuda_of_ptx((major, minor): (u16, u16)) -> Version {
    let shift = if major == 8 && minor > 5 { 1 } else { 0 };
    Version::new(u64::from(major) + 4, u64::from(minor) + shift, 0)
}

/// Returns the version of the PTX that a CUDA release writes.
pub fn ptx_of_cuda(cuda: &Version) -> (u16, u16) {
    let Version { major, minor, .. } = *cuda;
    let shift = if major == 12 && minor > 5 { 1 } else { 0 };
    (major.saturating_sub(4) as u16, (minor - shift) as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptx_versions_skip_cuda_12_6() {
        for (major, minor, ptx) in [(12, 5, (8, 5)), (12, 8, (8, 7)), (13, 2, (9, 2))] {
            let cuda = Version::new(major, minor, 0);
            assert_eq!(ptx_of_cuda(&cuda), ptx);
            assert_eq!(cuda_of_ptx(ptx), cuda);
        }
        assert_eq!(ptx_of_cuda(&Version::new(12, 6, 0)), (8, 5));
    }

    #[test]
    fn a_branch_outside_the_table_is_unknown() {
        assert_eq!(cuda_of_branch(585), Some(Version::new(13, 0, 0)));
        assert_eq!(cuda_of_branch(440), None);
        assert_eq!(cuda_of_branch(FIRST_UNKNOWN_BRANCH), None);
    }
}
