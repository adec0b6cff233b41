//! Running core work from Python: threads, the GIL, Ctrl-C and errors.

use std::hint::black_box;
use std::mem;
use std::sync::{LazyLock, OnceLock};

use postclust_core::Error;
use postclust_core::compute::exec::Exec;
use pyo3::create_exception;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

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
        let polled = attach(|py| {
            py.check_signals()?;
            progress.map_or(Ok(()), |report| call(report.bind(py), done).map(drop))
        });
        polled.map_err(|error| raised.set(error)).is_ok()
    };
    let result = py.detach(|| work(&Exec::new(threads, &poll)));
    match raised.into_inner() {
        Some(error) => Err(error),
        None => result.map_err(to_python),
    }
}

/// Takes the GIL. A daemon thread that outlives the interpreter waits here for the process to end.
pub fn attach<T>(work: impl FnOnce(Python<'_>) -> T) -> T {
    Python::try_attach(work).unwrap_or_else(|| wait_for_exit())
}

/// Calls a Python function.
///
/// Before 3.14, an exiting Python ends a daemon thread by unwinding it from wherever it next wants
/// the GIL. Unwinding through PyO3's frames aborts the process, so the thread is stopped here.
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    argument: impl IntoPyObject<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    type Object = *mut ffi::PyObject;
    type Declared = unsafe extern "C" fn(Object, Object) -> Object;
    type Unwinding = unsafe extern "C-unwind" fn(Object, Object) -> Object;
    struct StopUnwinding;
    impl Drop for StopUnwinding {
        fn drop(&mut self) {
            wait_for_exit()
        }
    }
    let py = function.py();
    let arguments = PyTuple::new(py, [argument])?;
    // Hidden from the optimiser, which would go by PyO3's declaration and drop the guard.
    let declared = black_box(ffi::PyObject_CallObject as Declared);
    let guard = StopUnwinding;
    // SAFETY: the two ABIs differ only in allowing unwinding, the GIL is held, both objects are
    // alive, and the result is a new reference or null.
    unsafe {
        let unwinding = mem::transmute::<Declared, Unwinding>(declared);
        let result = unwinding(function.as_ptr(), arguments.as_ptr());
        mem::forget(guard);
        Bound::from_owned_ptr_or_err(py, result)
    }
}

fn wait_for_exit() -> ! {
    loop {
        std::thread::park();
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
