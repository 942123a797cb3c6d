//! Calls the library without the GIL, and turns its failures into Python's.

use std::ffi::CString;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use polyad::cli::DeviceArgs;
use polyad::{Device, ErrorKind};
use pyo3::exceptions::{
    PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError, PyRuntimeWarning, PyTypeError,
    PyValueError,
};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// What a call and the Python thread that waits for it tell each other.
#[derive(Default)]
pub struct Caller {
    has_left: AtomicBool,
    /// Why `auto` took the CPU for a job that was meant for the GPU.
    fallback: Arc<OnceLock<String>>,
}

impl Caller {
    pub fn onward(&self) -> ControlFlow<()> {
        if self.has_left.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Opens a device whose fallback to the CPU becomes a warning.
    pub fn device(&self, options: &DeviceArgs) -> polyad::Result<Device> {
        let fallback = self.fallback.clone();
        Ok(options.named(None)?.on_fallback(move |reason| drop(fallback.set(reason.to_string()))))
    }

    fn warn(&self, py: Python) -> PyResult<()> {
        let Some(reason) = self.fallback.get() else { return Ok(()) };
        let message = CString::new(format!("polyad used the CPU, because {reason}"))?;
        PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &message, 2)
    }
}

/// The library's messages name the command's options. Python's are the same, but for their spelling.
fn in_python_terms(message: &str) -> String {
    let word =
        |word: &str| word.strip_prefix("--").map_or(word.to_owned(), |option| option.replace('-', "_"));
    message.replace("'--", "' --").split(' ').map(word).collect::<Vec<_>>().join(" ").replace("' ", "'")
}

pub fn exception(error: polyad::Error) -> PyErr {
    let message = format!(
        "{error}{}",
        error.help().map(|help| format!("; {}", in_python_terms(help))).unwrap_or_default()
    );
    match error.kind() {
        ErrorKind::Io | ErrorKind::ClosedPipe => PyOSError::new_err(message),
        ErrorKind::Options => PyValueError::new_err(in_python_terms(&message)),
        ErrorKind::TooLarge if message.contains("memory") => PyMemoryError::new_err(message),
        ErrorKind::Device => PyRuntimeError::new_err(message),
        ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

pub fn parse<A: clap::Args>(words: Vec<String>) -> PyResult<A> {
    let command = A::augment_args(clap::Command::new("polyad").no_binary_name(true).disable_help_flag(true));
    command.try_get_matches_from(words).and_then(|matches| A::from_arg_matches(&matches)).map_err(|error| {
        let text = error.to_string();
        let lines = text
            .lines()
            .map(str::trim)
            .take_while(|line| !line.starts_with("Usage"))
            .filter(|line| !line.is_empty());
        let message = lines
            .collect::<Vec<_>>()
            .join("; ")
            .trim_start_matches("error: ")
            .replace("'--", "'")
            .replace("argument", "option");
        if error.kind() == clap::error::ErrorKind::UnknownArgument {
            PyTypeError::new_err(message)
        } else {
            PyValueError::new_err(message)
        }
    })
}

/// One value of an option that has a fixed set.
pub fn choice<V: clap::ValueEnum>(name: &str) -> PyResult<V> {
    V::from_str(&name.replace('_', "-"), true).map_err(|_| {
        let names: Vec<String> = V::value_variants()
            .iter()
            .filter_map(V::to_possible_value)
            .map(|value| value.get_name().to_owned())
            .collect();
        PyValueError::new_err(format!("{name:?} is none of {}", names.join(", ")))
    })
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

/// Runs work while this thread listens for Ctrl-C. That raises at once, and the work ends at its next look.
pub fn run<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(&Caller) -> polyad::Result<T> + Send + 'static,
) -> PyResult<T> {
    let (caller, (sender, receiver)) = (Arc::new(Caller::default()), mpsc::channel());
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
