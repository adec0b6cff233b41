//! A k-means fit.

use std::sync::Arc;

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use postclust_core::explore::selection::Clustering;
use postclust_core::kmeans::{Init, KMeans, Options};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use crate::data::{Matrix, PyData};
use crate::engine::Engine;
use crate::runtime::run;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<KMeansEngine>()
}

/// The checked `(n_clusters, init, n_init, max_iter, seed)`. `init` is a method's name, a list of
/// rows or a matrix of centres.
pub fn options(values: &Bound<'_, PyTuple>) -> PyResult<Options> {
    let (clusters, init, restarts, max_iter, seed): (_, Bound<PyAny>, _, _, _) =
        values.extract()?;
    let init = if let Ok(name) = init.cast::<PyString>() {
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
    };
    Ok(Options {
        clusters,
        init,
        restarts,
        max_iter,
        seed,
    })
}

/// A fit is a function of its data and options, so it is pickled as those.
#[pyclass(frozen, extends = Engine, module = "postclust._core")]
pub struct KMeansEngine {
    fit: Arc<KMeans>,
    arguments: (Py<PyData>, Py<PyTuple>, Option<usize>),
}

#[pymethods]
impl KMeansEngine {
    #[new]
    fn new(
        data: Bound<'_, PyData>,
        values: Bound<'_, PyTuple>,
        threads: Option<usize>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (rows, options) = (Arc::clone(&data.get().0), options(&values)?);
        let fit = Arc::new(run(data.py(), threads, |exec| {
            KMeans::fit(rows, options, exec)
        })?);
        let arguments = (data.unbind(), values.unbind(), threads);
        Ok(PyClassInitializer::from(Engine(fit.clone())).add_subclass(Self { fit, arguments }))
    }

    fn __getnewargs__(&self) -> &(Py<PyData>, Py<PyTuple>, Option<usize>) {
        &self.arguments
    }

    /// The centres, the inertia, the number of moves, and whether it converged.
    fn summary<'py>(&self, py: Python<'py>) -> (Bound<'py, PyArray2<f64>>, f64, usize, bool) {
        let fit = &self.fit;
        let shape = (fit.options().clusters, fit.data().features());
        let centres = Array2::from_shape_vec(shape, fit.centres()).expect("one row per cluster");
        (
            centres.into_pyarray(py),
            fit.inertia(),
            fit.iterations(),
            fit.converged(),
        )
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        matrix: Matrix<'py>,
        threads: Option<usize>,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let labels = crate::with_view!(matrix, view => run(py, threads, |exec| self.fit.predict(view, exec)));
        Ok(labels?.into_pyarray(py))
    }
}
