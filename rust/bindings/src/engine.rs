//! The tests that every fitted clustering shares.

use std::sync::Arc;

use numpy::PyArray1;
use postclust_core::compute::partition::NOISE;
use postclust_core::explore::driver;
use postclust_core::explore::selection::Clustering;
use pyo3::prelude::*;

use crate::request::Request;
use crate::result::{Columns, Fields, Row};
use crate::runtime::to_python;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Engine>()
}

/// A fitted clustering. Each method's class extends it.
#[pyclass(frozen, subclass, module = "postclust._core")]
pub struct Engine(pub Arc<dyn Clustering>);

#[pymethods]
impl Engine {
    /// The cluster of each row, with −1 for noise.
    #[getter]
    fn labels<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<isize>> {
        let labels = self.0.partition().labels.iter();
        PyArray1::from_iter(
            py,
            labels.map(|k| if *k == NOISE { -1 } else { *k as isize }),
        )
    }

    #[getter]
    fn n_clusters(&self) -> usize {
        self.0.partition().clusters()
    }

    #[getter]
    fn sizes(&self) -> Vec<usize> {
        self.0.partition().sizes.clone()
    }

    /// One test, with its set.
    fn test(&self, request: Request<'_>, progress: Bound<'_, PyAny>) -> PyResult<Fields> {
        let fit = self.0.as_ref();
        let conditioning =
            driver::conditioning(fit, request.options.conditioning).map_err(to_python)?;
        let (features, holdout_df) = (&request.features, request.holdout_df());
        let mut found = request.run(fit, &progress, true, |outcome, contrast| {
            let differences = match features {
                Some(tested) => tested.iter().map(|j| contrast.difference[*j]).collect(),
                None => contrast.difference.clone(),
            };
            Fields::new(&outcome, differences, holdout_df, conditioning)
        })?;
        Ok(found.swap_remove(0))
    }

    /// Many tests, by comparison and then by feature.
    fn table<'py>(
        &self,
        request: Request<'py>,
        progress: Bound<'py, PyAny>,
    ) -> PyResult<Columns<'py>> {
        let rows = request.run(self.0.as_ref(), &progress, false, |outcome, _| {
            Row::from(outcome)
        })?;
        Ok(Columns::new(progress.py(), &rows))
    }
}
