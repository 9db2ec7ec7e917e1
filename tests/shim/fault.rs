//! A preloaded library that stands between one program and libc. `src/fault.rs` compiles and drives it.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::{env, fs, mem, process};

const AT_FDCWD: c_int = -100;
const ENOSPC: c_int = 28;
const RTLD_NEXT: isize = -1;
const SIGKILL: c_int = 9;

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
    safe fn kill(pid: u32, signal: c_int) -> c_int;
    fn dlsym(handle: isize, name: *const c_char) -> *const c_void;
}

/// Defines a libc function whose body can call the original as `$real`.
macro_rules! intercept {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty = |$real:ident| $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            type Original = unsafe extern "C" fn($($type),*) -> $result;
            unsafe {
                let symbol = dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
                let $real = mem::transmute::<*const c_void, Original>(symbol);
                $body
            }
        }
    )*};
}

intercept! {
    fn write(fd: c_int, data: *const c_void, size: usize) -> isize =
        |real| guard("write", || open_file(fd), |share| real(fd, data, size / share));
    fn pwrite64(fd: c_int, data: *const c_void, size: usize, at: i64) -> isize =
        |real| guard("write", || open_file(fd), |share| real(fd, data, size / share, at));
    fn writev(fd: c_int, parts: *const c_void, count: c_int) -> isize =
        |real| guard("write", || open_file(fd), |share| real(fd, parts, count / share as c_int));
    fn copy_file_range(from: c_int, from_at: *mut i64, fd: c_int, at: *mut i64, size: usize, flags: c_uint) -> isize =
        |real| guard("write", || open_file(fd), |share| real(from, from_at, fd, at, size / share, flags));
    fn fsync(fd: c_int) -> c_int = |real| guard("sync", || open_file(fd), |_| real(fd));
    fn fdatasync(fd: c_int) -> c_int = |real| guard("sync", || open_file(fd), |_| real(fd));
    fn rename(from: *const c_char, to: *const c_char) -> c_int =
        |real| guard("rename", || named_file(AT_FDCWD, to), |_| real(from, to));
    fn renameat(from_dir: c_int, from: *const c_char, dir: c_int, to: *const c_char) -> c_int =
        |real| guard("rename", || named_file(dir, to), |_| real(from_dir, from, dir, to));
    fn unlink(name: *const c_char) -> c_int = |real| {
        free_space(|| named_file(AT_FDCWD, name));
        real(name)
    };
    fn unlinkat(dir: c_int, name: *const c_char, flags: c_int) -> c_int = |real| {
        free_space(|| named_file(dir, name));
        real(dir, name, flags)
    };
}

struct Watch {
    directory: PathBuf,
    log: PathBuf,
    kind: String,
    index: Option<usize>,
    calls: usize,
    disk_full: bool,
}

static WATCH: LazyLock<Option<Mutex<Watch>>> = LazyLock::new(|| {
    let program = env::var_os("FAULT_PROGRAM")?;
    env::current_exe().ok().filter(|this| this.ends_with(program))?;
    Some(Mutex::new(Watch {
        directory: env::var_os("FAULT_DIRECTORY")?.into(),
        log: env::var_os("FAULT_LOG")?.into(),
        kind: env::var("FAULT_KIND").unwrap_or_default(),
        index: env::var("FAULT_INDEX").ok().and_then(|index| index.parse().ok()),
        calls: 0,
        disk_full: false,
    }))
});

/// Makes a call, or its fault. `call` is told by how much to divide the size of a write.
fn guard<T: From<i8>>(name: &str, file: impl Fn() -> Option<PathBuf>, call: impl Fn(usize) -> T) -> T {
    let refused = if_watched(file, |watch, file| {
        let log = fs::OpenOptions::new().append(true).open(&watch.log);
        let line = format!("{name} {}\n", file.display());
        log.and_then(|mut log| log.write_all(line.as_bytes())).unwrap();
        if watch.index == Some(watch.calls) {
            if watch.kind == "Tear" {
                call(2);
            }
            watch.disk_full = watch.kind.starts_with("DiskFull");
            if !watch.disk_full {
                kill(process::id(), SIGKILL);
            }
        }
        watch.calls += 1;
        watch.disk_full
    });
    if refused == Some(true) {
        unsafe { *__errno_location() = ENOSPC };
        return T::from(-1);
    }
    call(1)
}

fn free_space(file: impl Fn() -> Option<PathBuf>) {
    if_watched(file, |watch, file| {
        let has_content = fs::metadata(watch.directory.join(file)).is_ok_and(|file| file.len() > 0);
        if watch.kind == "DiskFullUntilUnlink" && has_content {
            watch.disk_full = false;
        }
    });
}

/// Runs `action` with the file's relative path, if this program and that file are watched.
fn if_watched<T>(file: impl Fn() -> Option<PathBuf>, action: impl FnOnce(&mut Watch, &Path) -> T) -> Option<T> {
    // Writing the log is itself a write.
    thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });
    if INSIDE.replace(true) {
        return None;
    }
    let result = WATCH.as_ref().and_then(|watch| {
        // Pipes are let through before the lock, which a signal handler or a fork must not take.
        let file = file().filter(|file| file.is_absolute())?;
        let mut watch = watch.lock().unwrap();
        let relative = file.strip_prefix(&watch.directory).ok()?;
        Some(action(&mut watch, relative))
    });
    INSIDE.set(false);
    result
}

fn open_file(fd: c_int) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{fd}")).ok()
}

unsafe fn named_file(directory: c_int, name: *const c_char) -> Option<PathBuf> {
    let base = match directory {
        AT_FDCWD => env::current_dir().ok()?,
        fd => open_file(fd)?,
    };
    Some(base.join(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes())))
}
