//! An agglomerative fit.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use postclust_core::hierarchy::{Hierarchy, Linkage, Merge};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::data::PyData;
use crate::engine::Engine;
use crate::runtime::run;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<HierarchyEngine>()
}

/// The checked `(n_clusters, linkage, squared)`.
type Options = (usize, String, bool);
type Merges = Vec<([usize; 2], f64)>;

/// It is pickled with its merges, which take quadratic time to find again.
#[pyclass(frozen, extends = Engine, module = "postclust._core")]
pub struct HierarchyEngine {
    fit: Arc<Hierarchy>,
    data: Py<PyData>,
    options: Options,
}

#[pymethods]
impl HierarchyEngine {
    #[new]
    #[pyo3(signature = (data, options, threads, merges = None))]
    fn new(
        data: Bound<'_, PyData>,
        options: Options,
        threads: Option<usize>,
        merges: Option<Merges>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (rows, clusters) = (Arc::clone(&data.get().0), options.0);
        let linkage = Linkage::named(&options.1, options.2)
            .ok_or_else(|| PyValueError::new_err("unknown linkage"))?;
        let fit = Arc::new(run(data.py(), threads, |exec| match merges {
            None => Hierarchy::fit(rows, linkage, clusters, exec),
            Some(merges) => {
                let merges = merges
                    .into_iter()
                    .map(|(parts, height)| Merge { parts, height });
                Hierarchy::from_merges(rows, linkage, merges.collect(), clusters, exec)
            }
        })?);
        let data = data.unbind();
        Ok(PyClassInitializer::from(Engine(fit.clone())).add_subclass(Self { fit, data, options }))
    }

    fn __getnewargs__(&self) -> (&Py<PyData>, &Options, Option<usize>, Merges) {
        let merges = self
            .fit
            .merges()
            .iter()
            .map(|merge| (merge.parts, merge.height));
        (&self.data, &self.options, None, merges.collect())
    }

    fn linkage_matrix<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let rows = self.fit.linkage_matrix(self.options.2);
        let shape = [rows.len(), 4];
        rows.into_flattened().into_pyarray(py).reshape(shape)
    }
}
