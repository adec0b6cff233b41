//! The heavy parts of estimating and checking covariances.

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2};
use postclust_core::compute::products;
use postclust_core::inference;
use pyo3::prelude::*;

use crate::runtime::run;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(scatter, module)?)?;
    module.add_function(wrap_pyfunction!(check_covariance, module)?)?;
    module.add_function(wrap_pyfunction!(check_span, module)?)?;
    module.add_function(wrap_pyfunction!(autoregress, module)?)
}

/// Rows `chosen` of the sums of products of a C-ordered matrix, about its mean if `centre`.
#[pyfunction]
fn scatter<'py>(
    matrix: PyReadonlyArray2<'py, f64>,
    centre: bool,
    chosen: Option<Vec<usize>>,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (values, features) = (matrix.as_slice()?, matrix.as_array().ncols());
    let sums = run(matrix.py(), threads, |exec| {
        let centre = match centre {
            true => products::column_means(values, features, exec)?,
            false => vec![0.0; features],
        };
        products::scatter(values, &centre, chosen.as_deref(), exec)
    })?;
    Ok(sums.into_pyarray(matrix.py()))
}

#[pyfunction]
fn check_covariance(
    matrix: PyReadonlyArray2<'_, f64>,
    name: &str,
    threads: Option<usize>,
) -> PyResult<()> {
    let view = matrix.as_array();
    run(matrix.py(), threads, |exec| {
        inference::check_covariance(view, name, exec)
    })
}

#[pyfunction]
fn check_span(
    matrix: PyReadonlyArray2<'_, f64>,
    source: (Option<usize>, bool),
    threads: Option<usize>,
) -> PyResult<()> {
    let (view, source) = (
        matrix.as_array(),
        inference::Source::new(source.0, source.1),
    );
    run(matrix.py(), threads, |exec| {
        inference::check_span(view, source, exec)
    })
}

#[pyfunction]
fn autoregress<'py>(
    matrix: PyReadonlyArray2<'py, f64>,
    rho: f64,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let view = matrix.as_array();
    let filtered = run(matrix.py(), None, |exec| {
        products::autoregress(view, rho, exec)
    })?;
    Ok(filtered.into_pyarray(matrix.py()))
}
