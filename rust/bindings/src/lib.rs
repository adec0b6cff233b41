//! `postclust._core`: array conversion, the GIL and error mapping. The mathematics is in the core.

use pyo3::prelude::*;

mod covariance;
mod custom;
mod data;
mod engine;
mod hierarchy;
mod hpd;
mod kmeans;
mod request;
mod result;
mod runtime;
mod valley;

/// Large buffers get huge pages and are reused, where the system allocator faults them in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    runtime::register(module)?;
    covariance::register(module)?;
    engine::register(module)?;
    result::register(module)?;
    hierarchy::register(module)?;
    kmeans::register(module)?;
    custom::register(module)?;
    hpd::register(module)?;
    valley::register(module)?;
    data::register(module)
}
