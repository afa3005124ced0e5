//! Asks Windows how much memory is available.

use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// Returns the bytes that can be allocated. Windows refuses memory that its page file cannot back,
/// however much RAM is free.
pub fn available() -> Option<u64> {
    let mut status = MEMORYSTATUSEX {
        dwLength: size_of::<MEMORYSTATUSEX>() as u32,
        ..Default::default()
    };
    // SAFETY: the structure outlives the call, and states its own size.
    let is_known = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
    is_known.then(|| status.ullAvailPhys.min(status.ullAvailPageFile))
}
