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

type Merges = Vec<([usize; 2], f64)>;

/// It is pickled with its merges, which take quadratic time to find again.
#[pyclass(frozen, extends = Engine, module = "postclust._core")]
pub struct HierarchyEngine {
    fit: Arc<Hierarchy>,
    data: Py<PyData>,
    n_clusters: usize,
    linkage_name: String,
    squared: bool,
}

#[pymethods]
impl HierarchyEngine {
    #[new]
    #[pyo3(signature = (data, n_clusters, linkage_name, squared, threads, merges = None))]
    fn new(
        data: Bound<'_, PyData>,
        n_clusters: usize,
        linkage_name: String,
        squared: bool,
        threads: Option<usize>,
        merges: Option<Merges>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let rows = Arc::clone(&data.get().0);
        let linkage = Linkage::named(&linkage_name, squared)
            .ok_or_else(|| PyValueError::new_err("unknown linkage"))?;
        let fit = Arc::new(run(data.py(), threads, |exec| match merges {
            None => Hierarchy::fit(rows, linkage, n_clusters, exec),
            Some(merges) => {
                let merges = merges
                    .into_iter()
                    .map(|(parts, height)| Merge { parts, height });
                Hierarchy::from_merges(rows, linkage, merges.collect(), n_clusters, exec)
            }
        })?);
        let data = data.unbind();
        Ok(
            PyClassInitializer::from(Engine(fit.clone())).add_subclass(Self {
                fit,
                data,
                n_clusters,
                linkage_name,
                squared,
            }),
        )
    }

    fn __getnewargs__(&self) -> (&Py<PyData>, usize, &str, bool, Option<usize>, Merges) {
        let merges = self
            .fit
            .merges()
            .iter()
            .map(|merge| (merge.parts, merge.height));
        (
            &self.data,
            self.n_clusters,
            &self.linkage_name,
            self.squared,
            None,
            merges.collect(),
        )
    }

    fn linkage_matrix<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let rows = self.fit.linkage_matrix(self.squared);
        let shape = [rows.len(), 4];
        rows.into_flattened().into_pyarray(py).reshape(shape)
    }
}
