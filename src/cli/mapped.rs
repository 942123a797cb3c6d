//! Ends the command with a message if another program changes an input that is mapped from disk.
//!
//! Such a change shows in one of three ways: as a bus error where the file was cut, as a panic at an index
//! that is out of range, or not at all.

use std::sync::{Mutex, PoisonError};

use polyad::MappedFile;

use super::console::Console;

static FILES: Mutex<Vec<MappedFile>> = Mutex::new(Vec::new());

pub fn watch(file: Option<&MappedFile>) {
    FILES.lock().unwrap_or_else(PoisonError::into_inner).extend(file.cloned());
}

pub fn check() -> polyad::Result<()> {
    FILES.lock().unwrap_or_else(PoisonError::into_inner).iter().try_for_each(MappedFile::check)
}

pub fn catch_crashes(console: Console) {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match check() {
        Ok(()) => usual(panic),
        Err(error) => std::process::exit(super::report(&error.into(), &console).into()),
    }));
    #[cfg(unix)]
    // SAFETY: the handler only uses an atomic, `write`, `pause` and `_exit`, all of which a handler may.
    unsafe {
        libc::signal(libc::SIGBUS, on_bus_error as *const () as libc::sighandler_t);
    }
}

#[cfg(unix)]
extern "C" fn on_bus_error(_: libc::c_int) {
    use std::sync::atomic::{AtomicBool, Ordering};

    const MESSAGE: &str = "error: an input file was cut, or could no longer be read, while it was in use\n";
    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    // SAFETY: these calls take no memory but the message, which lives for good.
    unsafe {
        // Several threads meet the error at once, and only the first speaks.
        while IS_ENDING.swap(true, Ordering::Relaxed) {
            libc::pause();
        }
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1);
    }
}
