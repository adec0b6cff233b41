//! The fit's own copy of the data.

use std::sync::Arc;

use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use postclust_core::compute::data::Data;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::runtime::{run, to_python};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyData>()?;
    module.add_function(wrap_pyfunction!(copy_data, module)?)
}

/// A matrix in either of the precisions that are read without conversion.
#[derive(FromPyObject)]
pub enum Matrix<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
}

/// Evaluates an expression on the view of a [`Matrix`], in whichever precision it has.
#[macro_export]
macro_rules! with_view {
    ($matrix:expr, $view:ident => $body:expr) => {
        match &$matrix {
            Matrix::Double(array) => {
                let $view = array.as_array();
                $body
            }
            Matrix::Single(array) => {
                let $view = array.as_array();
                $body
            }
        }
    };
}

/// Rows held relative to an origin.
#[pyclass(frozen, name = "Data", module = "postclust._core")]
pub struct PyData(pub Arc<Data>);

#[pyfunction]
fn copy_data(py: Python<'_>, matrix: Matrix<'_>, threads: Option<usize>) -> PyResult<PyData> {
    let data = with_view!(matrix, view => run(py, threads, |exec| Data::copy(view, exec)));
    Ok(PyData(Arc::new(data?)))
}

#[pymethods]
impl PyData {
    #[new]
    fn new(values: PyReadonlyArray2<'_, f64>, origin: PyReadonlyArray1<'_, f64>) -> PyResult<Self> {
        let values = values.as_array().iter().copied().collect();
        let data = Data::from_parts(values, origin.as_array().to_vec()).map_err(to_python)?;
        Ok(Self(Arc::new(data)))
    }

    fn __getnewargs__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        (Self::values(this)?, this.get().origin(this.py())).into_pyobject(this.py())
    }

    /// A read-only view of the rows, relative to `origin`.
    #[getter]
    fn values<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let view = this.get().0.view();
        // SAFETY: the array keeps `this` alive, and a `Data` is never changed or reallocated.
        let array = unsafe { PyArray2::borrow_from_array(&view, this.clone().into_any()) };
        // rust-numpy's own way takes an exclusive borrow, which fails while another thread reads.
        array.getattr("flags")?.setattr("writeable", false)?;
        Ok(array)
    }

    #[getter]
    fn origin<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.origin())
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.0.rows(), self.0.features())
    }
}
