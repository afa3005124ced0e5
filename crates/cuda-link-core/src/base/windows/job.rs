//! A job object, which holds a process and all that it starts, also those that outlive their parents.

use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::process::Child;
use std::ptr::{null, null_mut};

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION as Limits,
    JobObjectExtendedLimitInformation as LIMITS, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};

const SIZE: u32 = size_of::<Limits>() as u32;

pub struct Job(OwnedHandle);

impl Job {
    /// Nothing where a sandbox forbids it.
    pub fn around(child: &Child) -> Option<Job> {
        Job::with(child.as_raw_handle())
    }

    /// It holds all that this process starts from now on.
    pub fn around_us() -> Option<Job> {
        // SAFETY: the call only returns a constant.
        Job::with(unsafe { windows_sys::Win32::System::Threading::GetCurrentProcess() })
    }

    fn with(process: RawHandle) -> Option<Job> {
        // SAFETY: both arguments may be null, and the new handle is nobody else's.
        let job = Job(
            unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) }
                .try_into()
                .ok()?,
        );
        job.end_with_us(false);
        // SAFETY: both handles are open.
        (unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), process) } != 0).then_some(job)
    }

    /// Whether its processes end when this one does, however that ends.
    pub fn end_with_us(&self, ends: bool) {
        let mut limits = Limits::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK
            | if ends {
                JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            } else {
                0
            };
        // SAFETY: the handle is open, and the structure is of the class and the size that the call is told.
        unsafe {
            SetInformationJobObject(
                self.0.as_raw_handle(),
                LIMITS,
                (&raw const limits).cast(),
                SIZE,
            )
        };
    }

    pub fn end(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }

    /// The most bytes of memory that any one of its processes held.
    pub fn peak(&self) -> Option<u64> {
        let mut limits = Limits::default();
        // SAFETY: as above, and the last pointer may be null.
        unsafe {
            QueryInformationJobObject(
                self.0.as_raw_handle(),
                LIMITS,
                (&raw mut limits).cast(),
                SIZE,
                null_mut(),
            )
        };
        Some(limits.PeakProcessMemoryUsed as u64).filter(|&peak| peak > 0)
    }
}
