//! Which driver and which PTX go with which release of CUDA. No file states these.

use semver::Version;

/// The first driver branch of each release.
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

/// What a driver of this branch supports. Nothing is known of one that is newer than the table.
pub(super) fn cuda_of_branch(branch: u64) -> Option<Version> {
    let (_, (major, minor)) = BRANCHES
        .iter()
        .rev()
        .find(|(first, _)| (*first..620).contains(&branch))?;
    Some(Version::new(*major, *minor, 0))
}

/// `driver 580 or later`
pub(super) fn driver_for(cuda: &Version) -> String {
    match BRANCHES
        .iter()
        .find(|(_, release)| *release == (cuda.major, cuda.minor))
    {
        Some((branch, _)) => format!("driver {branch} or later"),
        None => format!("a driver for CUDA {}.{}", cuda.major, cuda.minor),
    }
}

/// The first release that compiles this version of PTX. CUDA 12.6 brought no new one.
pub(super) fn cuda_of_ptx((major, minor): (u16, u16)) -> Version {
    Version::new(
        u64::from(major) + 4,
        u64::from(minor) + u64::from(major == 8 && minor > 5),
        0,
    )
}

pub(super) fn ptx_of_cuda(cuda: &Version) -> (u16, u16) {
    let minor = cuda.minor - u64::from(cuda.major == 12 && cuda.minor > 5);
    (cuda.major.saturating_sub(4) as u16, minor as u16)
}
