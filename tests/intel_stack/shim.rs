//! An `LD_PRELOAD` library that puts the simulator behind `/dev/dri/renderD128`, so that Intel's
//! unmodified OpenCL driver runs on it. It is for tests only.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SHIM_PART` | `skylake` or `tigerlake` |
//! | `SHIM_SEED` | the seed of the interleaving (default 0) |
//! | `SHIM_COUNTS` | a file that gets `instructions sends` for each submission with a walker |
//!
//! The driver waits for a tag that a failed batch never writes, so a failure ends the process.

#![allow(unsafe_code)]

use cruller::sim::{Config, Counts, Driver, Part, Simulator};
use libc::{DIR, c_char, c_int, c_ulong, c_void};
use std::ffi::CStr;
use std::io::Write;
use std::sync::{Arc, Mutex, OnceLock};

const NODE: &CStr = c"/dev/dri/renderD128";
const REJECTED_STATUS: c_int = 70;

/// A memory file stands in for the node: the driver needs a descriptor, and nothing from it.
static DEVICE: OnceLock<(c_int, Arc<Simulator>)> = OnceLock::new();
static REPORTED: Mutex<Counts> = Mutex::new(Counts { walkers: 0, instructions: 0, sends: 0 });

fn open_device() -> (c_int, Arc<Simulator>) {
    let part = match std::env::var("SHIM_PART").as_deref() {
        Ok("skylake") => Part::Skylake,
        Ok("tigerlake") => Part::TigerLake,
        _ => fail("set SHIM_PART to skylake or tigerlake"),
    };
    let seed = std::env::var("SHIM_SEED").map_or(Ok(0), |seed| seed.parse());
    let seed = seed.unwrap_or_else(|_| fail("SHIM_SEED is not a number"));
    let simulator = Simulator::new(Config { seed, ..Config::new(part) });
    let simulator = simulator.unwrap_or_else(|error| fail(&error.to_string()));
    // SAFETY: the name is a C string.
    (unsafe { libc::memfd_create(c"i915".as_ptr(), libc::MFD_CLOEXEC) }, simulator)
}

fn fail(reason: &str) -> ! {
    eprintln!("simulator: {reason}");
    // SAFETY: `_exit` has no preconditions. It skips the driver's destructors, which would wait.
    unsafe { libc::_exit(REJECTED_STATUS) }
}

fn with_errno<T>(errno: c_int, result: T) -> T {
    // SAFETY: the pointer is this thread's `errno`.
    unsafe { *libc::__errno_location() = errno };
    result
}

/// Waits for what was just submitted, and reports it.
fn finish_submissions(simulator: &Simulator) {
    if !simulator.finish() {
        fail(&format!("a submission failed: {}", simulator.take_rejections().join("; ")));
    }
    let now = simulator.counts();
    let before = std::mem::replace(&mut *REPORTED.lock().unwrap(), now);
    if let Some(path) = std::env::var_os("SHIM_COUNTS").filter(|_| now.walkers > before.walkers) {
        let line =
            format!("{} {}\n", now.instructions - before.instructions, now.sends - before.sends);
        let file = std::fs::OpenOptions::new().create(true).append(true).open(path);
        let written = file.and_then(|mut file| file.write_all(line.as_bytes()));
        written.unwrap_or_else(|error| fail(&format!("SHIM_COUNTS: {error}")));
    }
}

/// # Safety
/// As for C's `ioctl`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let Some((_, simulator)) = DEVICE.get().filter(|device| device.0 == fd) else {
        // SAFETY: the caller's own call, passed on.
        return unsafe { libc::syscall(libc::SYS_ioctl, fd, request, argument) } as c_int;
    };
    // SAFETY: the driver passes what it would pass to the kernel.
    let result = unsafe { simulator.ioctl(request as u32, argument) };
    finish_submissions(simulator);
    if let Some(reason) = simulator.take_rejections().first() {
        fail(reason);
    }
    result.map_or_else(|errno| with_errno(errno.raw_os_error(), -1), |()| 0)
}

/// # Safety
/// As for C's `open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the caller passes a C string.
    match unsafe { CStr::from_ptr(path) } {
        name if name == NODE => DEVICE.get_or_init(open_device).0,
        name if is_graphics_device(name) => with_errno(libc::ENOENT, -1),
        // SAFETY: the caller's own call, passed on.
        _ => (unsafe { libc::syscall(libc::SYS_open, path, flags, mode) }) as c_int,
    }
}

/// What `open` becomes in a fortified build.
///
/// # Safety
/// As for C's `open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __open_2(path: *const c_char, flags: c_int) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { open(path, flags, 0) }
}

/// Hides any real GPU, so that the driver falls back to trying [`NODE`].
///
/// # Safety
/// As for C's `opendir`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: the caller passes a C string.
    if is_graphics_device(unsafe { CStr::from_ptr(path) }) {
        return with_errno(libc::ENOENT, std::ptr::null_mut());
    }
    // SAFETY: the path is a C string, and `fdopendir` takes over the new descriptor.
    unsafe {
        let fd = open(path, libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC, 0);
        if fd < 0 { std::ptr::null_mut() } else { libc::fdopendir(fd) }
    }
}

fn is_graphics_device(path: &CStr) -> bool {
    path.to_bytes().starts_with(b"/dev/dri")
}
