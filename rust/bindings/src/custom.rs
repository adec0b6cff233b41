//! A fit by a Python callable.

use std::sync::Arc;

use ndarray::ArrayView1;
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use postclust_core::Error;
use postclust_core::compute::data::Data;
use postclust_core::compute::exec::Exec;
use postclust_core::compute::partition::NOISE;
use postclust_core::explore::sampled::BlackBox;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use crate::data::PyData;
use crate::engine::Engine;
use crate::runtime::{attach, call, run};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<CustomEngine>()
}

/// `method` takes a matrix, and returns one label for each row or `None`. Labels count from 0,
/// with −1 for noise.
#[pyclass(frozen, extends = Engine, module = "postclust._core")]
pub struct CustomEngine {
    data: Py<PyData>,
    labels: Py<PyArray1<isize>>,
    method: Arc<Py<PyAny>>,
}

#[pymethods]
impl CustomEngine {
    #[new]
    fn new(
        data: Bound<'_, PyData>,
        labels: Bound<'_, PyArray1<isize>>,
        method: Py<PyAny>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (rows, numbers) = (Arc::clone(&data.get().0), to_labels(labels.readonly()));
        let clusters = numbers.iter().filter(|label| **label != NOISE).max();
        let clusters = clusters.map_or(0, |last| *last as usize + 1);
        let method = Arc::new(method);
        let callable = Arc::clone(&method);
        let recluster = move |moved: Data, _: &Exec| {
            let matrix = &moved.view() + &ArrayView1::from(moved.origin());
            attach(|py| {
                let found = call(callable.bind(py), matrix.into_pyarray(py))?;
                Ok(found.extract::<Option<_>>()?.map(to_labels))
            })
            .map_err(|error: PyErr| Error::Callback(Box::new(error)))
        };
        let fit = run(data.py(), Some(1), |exec| {
            BlackBox::new(rows, numbers, clusters, recluster, exec)
        })?;
        let engine = Self {
            data: data.unbind(),
            labels: labels.unbind(),
            method,
        };
        Ok(PyClassInitializer::from(Engine(Arc::new(fit))).add_subclass(engine))
    }

    fn __getnewargs__(&self) -> (&Py<PyData>, &Py<PyArray1<isize>>, &Py<PyAny>) {
        (&self.data, &self.labels, &self.method)
    }

    /// The method may refer to the object that holds the fit.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&*self.method)
    }
}

fn to_labels(labels: PyReadonlyArray1<'_, isize>) -> Vec<u32> {
    let to_label = |label: &isize| u32::try_from(*label).unwrap_or(NOISE);
    labels.as_array().iter().map(to_label).collect()
}
