//! Running core work from Python: threads, the GIL, Ctrl-C and errors.

use std::sync::{LazyLock, OnceLock};

use postclust_core::Error;
use postclust_core::compute::exec::Exec;
use pyo3::create_exception;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

create_exception!(
    postclust._core,
    NotFiniteError,
    PyValueError,
    "The data hold a NaN or an infinity."
);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("NotFiniteError", module.py().get_type::<NotFiniteError>())
}

/// Runs `work` without the GIL, on `threads` threads, until it ends or a signal handler raises.
pub fn run<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    work: impl FnOnce(&Exec) -> postclust_core::Result<T> + Send,
) -> PyResult<T> {
    run_with_progress(py, threads, None, work)
}

/// As [`run`], calling `progress` now and then with the units of work done.
pub fn run_with_progress<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    progress: Option<&Py<PyAny>>,
    work: impl FnOnce(&Exec) -> postclust_core::Result<T> + Send,
) -> PyResult<T> {
    let threads = threads.unwrap_or_else(default_threads);
    let raised = OnceLock::new();
    let poll = |done: usize| {
        let polled = Python::attach(|py| {
            py.check_signals()?;
            progress.map(|report| report.call1(py, (done,))).transpose()
        });
        polled.map_err(|error| raised.set(error)).is_ok()
    };
    let result = py.detach(|| work(&Exec::new(threads, &poll)));
    match raised.into_inner() {
        Some(error) => Err(error),
        None => result.map_err(to_python),
    }
}

/// Every core, unless `OMP_NUM_THREADS` asks for fewer, as joblib's and Dask's workers do.
fn default_threads() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let limit = std::env::var("OMP_NUM_THREADS").ok();
    let limit = limit.and_then(|text| text.split(',').next()?.trim().parse().ok());
    limit.map_or(*CORES, |limit: usize| limit.min(*CORES))
}

/// The exception for a core error. A Python callback's own exception passes through unchanged.
pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::NotFinite => NotFiniteError::new_err(error.to_string()),
        Error::OutOfMemory(_) => PyMemoryError::new_err(error.to_string()),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        Error::Callback(cause) => match cause.downcast::<PyErr>() {
            Ok(raised) => *raised,
            Err(cause) => PyRuntimeError::new_err(cause.to_string()),
        },
    }
}
