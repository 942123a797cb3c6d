//! Calls the library without the GIL, and turns its failures into Python's.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once, PoisonError, mpsc};
use std::time::Duration;

use polyad::cli::DeviceArgs;
use polyad::{Device, Note};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::terms::{exception, spell};

/// What a call and the Python thread that waits for it tell each other.
#[derive(Clone, Default)]
pub struct Caller {
    has_left: Arc<AtomicBool>,
    notes: Arc<Mutex<Vec<Note>>>,
}

impl Caller {
    pub fn onward(&self) -> ControlFlow<()> {
        if self.has_left.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Keeps notes, which become warnings when the call ends.
    pub fn note(&self, notes: impl IntoIterator<Item = Note>) {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).extend(notes);
    }

    pub fn device(&self, options: &DeviceArgs) -> polyad::Result<Device> {
        let device = options.named(None)?;
        self.note(device.notes());
        // A call may run many fits.
        let (caller, once) = (self.clone(), Once::new());
        Ok(device.on_fallback(move |note| once.call_once(|| caller.note([note.clone()]))))
    }

    fn warn(&self, py: Python) -> PyResult<()> {
        let notes = std::mem::take(&mut *self.notes.lock().unwrap_or_else(PoisonError::into_inner));
        warn(py, &notes)
    }
}

pub fn warn(py: Python, notes: &[Note]) -> PyResult<()> {
    for note in notes {
        let arguments = (note.message().spell(spell), matches!(note, Note::Read { .. }));
        py.import("polyad._notes")?.call_method1("warn", arguments)?;
    }
    Ok(())
}

/// A forked process has none of its parent's threads, so it gets a pool of its own.
fn pool() -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);
    let mut known = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = known.filter(|(process, _)| *process == std::process::id()) {
        return Ok(pool);
    }
    let pool =
        ThreadPoolBuilder::new().build().map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    Ok(known.insert((std::process::id(), Box::leak(Box::new(pool)))).1)
}

fn unless_panicked<T>(outcome: std::thread::Result<polyad::Result<T>>) -> PyResult<T> {
    outcome
        .map_err(|_| PyRuntimeError::new_err("polyad failed within itself, which is a bug"))?
        .map_err(exception)
}

/// For work that is short, or borrows from Python.
pub fn briefly<T: Send>(py: Python, work: impl FnOnce() -> polyad::Result<T> + Send) -> PyResult<T> {
    let pool = pool()?;
    unless_panicked(py.detach(|| catch_unwind(AssertUnwindSafe(|| pool.install(work)))))
}

/// Runs work while this thread listens for Ctrl-C. That raises at once, and the work ends at its next check.
pub fn run<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(&Caller) -> polyad::Result<T> + Send + 'static,
) -> PyResult<T> {
    let (caller, (sender, receiver)) = (Caller::default(), mpsc::channel());
    let (theirs, receiver) = (caller.clone(), Mutex::new(receiver));
    pool()?.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(&theirs))))));
    loop {
        let wait = || {
            receiver.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(Duration::from_millis(50))
        };
        match py.detach(wait) {
            Ok(outcome) => return caller.warn(py).and(unless_panicked(outcome)),
            Err(_) => py.check_signals().inspect_err(|_| caller.has_left.store(true, Ordering::Relaxed))?,
        }
    }
}

pub fn json<T: serde::Serialize>(
    py: Python,
    work: impl FnOnce(&Caller) -> polyad::Result<T> + Send + 'static,
) -> PyResult<String> {
    run(py, |caller| work(caller).map(|report| serde_json::json!(report).to_string()))
}
