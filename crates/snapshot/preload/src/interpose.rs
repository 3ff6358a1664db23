//! The functions of the C library that this library answers in its place.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use crate::job::{self, Job};
use crate::protocol::Access;
use crate::{checkpoint, llvm, server};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = start;

extern "C" fn start() {
    extern "C" fn at_exit(code: c_int, _: *mut c_void) {
        // SAFETY: null stands for all streams.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        job::end(code)
    }
    unsafe extern "C" {
        safe fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void)
        -> c_int;
    }
    if server::detach().is_err() || on_exit(at_exit, std::ptr::null_mut()) != 0 {
        job::leave(1);
    }
}

/// Exports a function under each of the names that releases of the C library have for it.
macro_rules! export {
    ($($name:ident)+: fn $parameters:tt -> $result:ty $body:block) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters -> $result $body
    )+};
}

// On Linux, the variadic `mode` is passed as a fixed argument would be.
export!(open open64: fn(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the tool passes a C string.
    open_file(unsafe { CStr::from_ptr(path) }, flags, mode)
});

export!(stat stat64: fn(path: *const c_char, status: *mut libc::stat) -> c_int {
    // SAFETY: the tool passes a C string, and room for the status.
    unsafe { file_status(CStr::from_ptr(path), status) }
});

export!(__xstat __xstat64: fn(_version: c_int, path: *const c_char, status: *mut libc::stat) -> c_int {
    // SAFETY: likewise.
    unsafe { file_status(CStr::from_ptr(path), status) }
});

export!(mmap mmap64: fn(at: usize, len: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> isize {
    map(at, len, access, flags, file, offset)
});

// clang calls one of these for `__DATE__`, `__TIME__` and `__TIMESTAMP__`, however it has come by those.
export!(localtime_r: fn(time: *const libc::time_t, parts: *mut libc::tm) -> *mut libc::tm {
    type Real = unsafe extern "C" fn(*const libc::time_t, *mut libc::tm) -> *mut libc::tm;
    note(Access::Clock);
    // SAFETY: that is the function's type, and these are the tool's own arguments.
    unsafe { llvm::hidden::<Real>(c"localtime_r").map_or_else(|| job::leave(1), |real| real(time, parts)) }
});
export!(localtime: fn(time: *const libc::time_t) -> *mut libc::tm {
    type Real = unsafe extern "C" fn(*const libc::time_t) -> *mut libc::tm;
    note(Access::Clock);
    // SAFETY: likewise.
    unsafe { llvm::hidden::<Real>(c"localtime").map_or_else(|| job::leave(1), |real| real(time)) }
});
export!(_exit _Exit: fn(code: c_int) -> () { job::end(code) });

/// The tool's `errno` stays as it is, since rustix calls the kernel itself.
fn note(access: Access) {
    if let Some(job) = job::current().as_mut() {
        job.note(access);
    }
}

/// What the tool has learnt of `path`. `file` makes the access to a file.
fn access_to(
    path: &[u8],
    status: Option<&libc::stat>,
    file: fn(Vec<u8>, (u64, u64)) -> Access,
) -> Access {
    let Some(status) = status else { return Access::Missed(path.into()) };
    let is_folder = status.st_mode & libc::S_IFMT == libc::S_IFDIR;
    (if is_folder { Access::Folder } else { file })(path.into(), (status.st_dev, status.st_ino))
}

/// Becomes a snapshot if `path` is the trigger. Each fork goes on from here, with its own request.
fn pause_at(path: &[u8]) {
    let is_trigger = |job: &mut Job| {
        job.request.pause.as_ref().is_some_and(|pause| path.ends_with(&pause.trigger))
    };
    while let Some(mut job) = { job::current().take_if(is_trigger) } {
        let stack_top = std::hint::black_box(&path) as *const _ as usize;
        let Some(pause) = job.request.pause.take() else { return };
        if server::serve(job, pause, stack_top).is_err() {
            job::leave(1);
        }
    }
}

fn open_file(path: &CStr, flags: c_int, mode: c_uint) -> c_int {
    let (name, reads) = (path.to_bytes(), flags & libc::O_ACCMODE == libc::O_RDONLY);
    if reads {
        pause_at(name);
        if let Some(descriptor) = job::current().as_mut().and_then(|job| job.open_own(name)) {
            return descriptor;
        }
    }
    let path = if !reads && checkpoint::wait_in_lld(name) { c"/dev/null" } else { path };
    // SAFETY: these are the tool's own arguments.
    let descriptor =
        unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags, mode) };
    if reads {
        // SAFETY: all zeros is a valid status, which the call fills in.
        let status = (descriptor >= 0).then(|| unsafe {
            let mut status = std::mem::zeroed();
            libc::syscall(libc::SYS_fstat, descriptor, &raw mut status);
            status
        });
        note(access_to(name, status.as_ref(), Access::Opened));
    }
    descriptor as c_int
}

/// # Safety
/// `status` must have room for one.
unsafe fn file_status(path: &CStr, status: *mut libc::stat) -> c_int {
    // SAFETY: the C library's `stat` is the kernel's on the 64-bit machines that compile for GPUs.
    let ask = |folder: c_int, path: &CStr| unsafe {
        libc::syscall(
            libc::SYS_newfstatat,
            folder,
            path.as_ptr(),
            status,
            libc::AT_EMPTY_PATH * c_int::from(folder >= 0),
        ) as c_int
    };
    let name = path.to_bytes();
    pause_at(name);
    let mut job = job::current();
    if let Some(descriptor) = job.as_mut().and_then(|job| job.open_own(name)) {
        let result = ask(descriptor, c"");
        // SAFETY: it was opened above.
        unsafe { libc::close(descriptor) };
        return result;
    }
    let result = ask(libc::AT_FDCWD, path);
    if result < 0
        && job.as_ref().is_some_and(|job| job.has_folder(name))
        && ask(libc::AT_FDCWD, c"/") == 0
    {
        // SAFETY: it has just been filled in. clang tells folders apart by these two numbers.
        unsafe { ((*status).st_dev, (*status).st_ino) = (!0, xxhash_rust::xxh3::xxh3_64(name)) };
        return 0;
    }
    drop(job);
    // SAFETY: after a success it is filled in.
    note(access_to(name, (result == 0).then(|| unsafe { &*status }), Access::Examined));
    result
}

/// A mapped file shows later edits, so a future snapshot maps only its stand-in, which its forks
/// overwrite. LLVM reads a file that it cannot map.
fn map(at: usize, len: usize, mut access: c_int, flags: c_int, file: c_int, offset: i64) -> isize {
    let call = |access: c_int| {
        // SAFETY: but for the right to write to a private mapping, these are the tool's own arguments.
        unsafe { libc::syscall(libc::SYS_mmap, at, len, access, flags, file, offset) as isize }
    };
    if flags & libc::MAP_ANONYMOUS != 0 {
        return call(access);
    }
    match job::current().as_mut().filter(|job| job.request.pause.is_some()) {
        None => call(access),
        Some(job) if job.main_file.descriptor == Some(file) => {
            job.main_file.descriptor = None;
            access |= libc::PROT_WRITE;
            let start = call(access);
            job.main_file.buffer = start as usize..(start as usize).wrapping_add(len);
            start
        }
        Some(_) => {
            // SAFETY: the thread's own `errno`.
            unsafe { *libc::__errno_location() = libc::ENODEV };
            -1
        }
    }
}
