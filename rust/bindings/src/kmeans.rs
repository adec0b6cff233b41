//! A k-means fit.

use std::sync::Arc;

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use postclust_core::explore::selection::Clustering;
use postclust_core::kmeans::{Init, KMeans, Options};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use crate::data::{Matrix, PyData};
use crate::engine::Engine;
use crate::runtime::run;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<KMeansEngine>()
}

/// The attributes of `postclust._clustering.runs.Runs`.
#[derive(FromPyObject)]
pub struct Runs {
    n_clusters: usize,
    #[pyo3(from_py_with = to_init)]
    init: Init,
    n_init: usize,
    max_iter: usize,
    seed: u64,
}

/// From a method's name, a list of rows or a matrix of centres.
fn to_init(init: &Bound<'_, PyAny>) -> PyResult<Init> {
    Ok(if let Ok(name) = init.cast::<PyString>() {
        if name == "random" {
            Init::Random
        } else {
            Init::PlusPlus
        }
    } else if init.is_instance_of::<PyList>() {
        Init::Rows(init.extract()?)
    } else {
        let centres: PyReadonlyArray2<f64> = init.extract()?;
        Init::Centres(centres.as_array().iter().copied().collect())
    })
}

impl From<Runs> for Options {
    fn from(runs: Runs) -> Self {
        Self {
            clusters: runs.n_clusters,
            init: runs.init,
            restarts: runs.n_init,
            max_iter: runs.max_iter,
            seed: runs.seed,
        }
    }
}

/// A fit is a function of its data and options, so it is pickled as those.
#[pyclass(frozen, extends = Engine, module = "postclust._core")]
pub struct KMeansEngine {
    kmeans: Arc<KMeans>,
    arguments: (Py<PyData>, Py<PyAny>, Option<usize>),
}

#[pymethods]
impl KMeansEngine {
    #[new]
    fn new(
        data: Bound<'_, PyData>,
        runs: Bound<'_, PyAny>,
        threads: Option<usize>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (rows, options) = (Arc::clone(&data.get().0), runs.extract::<Runs>()?.into());
        let kmeans = Arc::new(run(data.py(), threads, |exec| {
            KMeans::new(rows, options, exec)
        })?);
        let arguments = (data.unbind(), runs.unbind(), threads);
        Ok(PyClassInitializer::from(Engine(kmeans.clone()))
            .add_subclass(Self { kmeans, arguments }))
    }

    fn __getnewargs__(&self) -> &(Py<PyData>, Py<PyAny>, Option<usize>) {
        &self.arguments
    }

    #[getter]
    fn centres<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        let shape = (
            self.kmeans.fit.options().clusters,
            self.kmeans.data().features(),
        );
        let centres = Array2::from_shape_vec(shape, self.kmeans.fit.centres());
        centres.expect("one row per cluster").into_pyarray(py)
    }

    #[getter]
    fn inertia(&self) -> f64 {
        self.kmeans.fit.inertia()
    }

    #[getter]
    fn n_iter(&self) -> usize {
        self.kmeans.fit.iterations()
    }

    #[getter]
    fn converged(&self) -> bool {
        self.kmeans.fit.converged()
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        matrix: Matrix<'py>,
        threads: Option<usize>,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let fit = &self.kmeans.fit;
        let labels =
            crate::with_view!(matrix, view => run(py, threads, |exec| fit.predict(view, exec)));
        Ok(labels?.into_pyarray(py))
    }
}
