//! The heavy parts of estimating and checking covariances.

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2};
use postclust_core::compute::factor::Factor;
use postclust_core::compute::products;
use postclust_core::inference;
use pyo3::prelude::*;

use crate::runtime::{run, to_python};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(scatter, module)?)?;
    module.add_function(wrap_pyfunction!(check_covariance, module)?)?;
    module.add_class::<PyFactor>()?;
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

/// The factor of a covariance matrix, within the span of its independent columns.
#[pyclass(frozen, name = "Factor", module = "postclust._core")]
pub struct PyFactor(pub Factor);

#[pymethods]
impl PyFactor {
    #[new]
    fn new(matrix: PyReadonlyArray2<'_, f64>, threads: Option<usize>) -> PyResult<Self> {
        let view = matrix.as_array();
        run(matrix.py(), threads, |exec| {
            Factor::new(view.nrows(), |i, j| view[[i, j]], exec)
        })
        .map(Self)
    }

    /// Refuses an estimate that already uses up all its degrees of freedom.
    fn check_rank(&self, df: usize, held_out: bool) -> PyResult<()> {
        let source = inference::Source::new(Some(df), held_out);
        source
            .check_rank(self.0.pivots().len(), self.0.varying())
            .map_err(to_python)
    }
}

#[pyfunction]
fn check_covariance(
    matrix: PyReadonlyArray2<'_, f64>,
    name: &str,
    threads: Option<usize>,
) -> PyResult<PyFactor> {
    let view = matrix.as_array();
    run(matrix.py(), threads, |exec| {
        inference::check_covariance(view, name, exec)
    })
    .map(PyFactor)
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
