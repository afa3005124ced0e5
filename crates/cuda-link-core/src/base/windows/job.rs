//! Windows job objects. A job holds a process and all of its descendants, including orphans.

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
    /// Puts `child` in a new job. Returns `None` if that is forbidden, as in some sandboxes.
    pub(super) fn for_child(child: &Child) -> Option<Job> {
        Job::new(child.as_raw_handle())
    }

    /// Puts this process, and so every child that it starts from now on, in a new job.
    pub fn around_us() -> Option<Job> {
        // SAFETY: the call only returns a constant.
        Job::new(unsafe { windows_sys::Win32::System::Threading::GetCurrentProcess() })
    }

    fn new(process: RawHandle) -> Option<Job> {
        // SAFETY: both arguments may be null, and nothing else owns the new handle.
        let handle = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = Job(handle.try_into().ok()?);
        job.end_with_us(false);
        // SAFETY: both handles are open.
        let is_assigned = unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), process) } != 0;
        is_assigned.then_some(job)
    }

    /// Sets whether Windows kills the job's processes when this process exits or is killed.
    pub fn end_with_us(&self, kills: bool) {
        let mut limits = Limits::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        if kills {
            limits.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        }
        let pointer = (&raw const limits).cast();
        // SAFETY: the handle is open, and `limits` has the class `LIMITS` and the size `SIZE`.
        unsafe { SetInformationJobObject(self.0.as_raw_handle(), LIMITS, pointer, SIZE) };
    }

    pub(super) fn terminate(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }

    /// Returns the peak memory, in bytes, of the job's largest process.
    pub(super) fn peak(&self) -> Option<u64> {
        let handle = self.0.as_raw_handle();
        let mut limits = Limits::default();
        let pointer = (&raw mut limits).cast();
        // SAFETY: the handle is open, `limits` has the class `LIMITS` and the size `SIZE`, and the
        // last pointer may be null.
        unsafe { QueryInformationJobObject(handle, LIMITS, pointer, SIZE, null_mut()) };
        let peak = limits.PeakProcessMemoryUsed as u64;
        (peak > 0).then_some(peak)
    }
}
