//! The tests that every fitted clustering shares.

use std::sync::Arc;

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use postclust_core::compute::partition::NOISE;
use postclust_core::explore::selection::{Clustering, Conditioning, Settings};
use postclust_core::inference::{
    self, Covariance, Features, Outcome, Request, RowCovariance, Source,
};
use postclust_core::line::{Contrast, Sides};
use pyo3::prelude::*;

use crate::outcome::PyOutcome;
use crate::runtime::run_with_progress;

/// The columns of `Engine.table`.
const TABLE_WIDTH: usize = 9;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Engine>()
}

/// A fitted clustering. Each method's class extends it.
#[pyclass(frozen, subclass, module = "postclust._core")]
pub struct Engine(pub Arc<dyn Clustering>);

/// The comparisons, the tested features, Σ, its source, U, the search's settings and the threads,
/// all checked by `_inference.py`.
#[derive(FromPyObject)]
struct Tests<'py>(
    Vec<(Vec<usize>, Vec<usize>)>,
    Option<Vec<usize>>,
    Bound<'py, PyAny>,
    (Option<usize>, bool),
    Bound<'py, PyAny>,
    (bool, f64, Option<usize>),
    Option<usize>,
);

impl Engine {
    fn run<T: Send>(
        &self,
        tests: Tests<'_>,
        (separately, levels): (bool, &[f64]),
        progress: Option<&Py<PyAny>>,
        keep: impl Fn(Outcome, &Contrast, &[usize], Source) -> T + Sync,
    ) -> PyResult<Vec<T>> {
        let Tests(comparisons, tested, cov, source, row_cov, (path, rtol, budget), threads) = tests;
        let comparisons: Vec<_> = comparisons
            .into_iter()
            .map(|(a, b)| Sides { a, b })
            .collect();
        let tested = tested.unwrap_or_else(|| (0..self.0.data().features()).collect());
        let (variances, rows, products): (
            PyReadonlyArray1<f64>,
            PyReadonlyArray2<f64>,
            PyReadonlyArray2<f64>,
        );
        let covariance = if let Ok(variance) = cov.cast::<pyo3::types::PyFloat>() {
            Covariance::Scalar(variance.value())
        } else if cov.is_instance_of::<PyArray1<f64>>() {
            variances = cov.extract()?;
            Covariance::Diagonal(variances.as_array())
        } else {
            rows = cov.extract()?;
            Covariance::Rows(rows.as_array())
        };
        let row_covariance = if let Ok(scale) = row_cov.cast::<pyo3::types::PyFloat>() {
            RowCovariance::Scaled(scale.value())
        } else {
            products = row_cov.extract()?;
            RowCovariance::Products(products.as_array())
        };
        let request = Request {
            comparisons: &comparisons,
            features: Features {
                tested: &tested,
                covariance,
            },
            separately,
            source: Source::new(source.0, source.1),
            row_covariance,
            levels,
            settings: Settings {
                conditioning: if path {
                    Conditioning::Path
                } else {
                    Conditioning::Labels
                },
                rtol,
                budget,
            },
        };
        run_with_progress(cov.py(), threads, progress, |exec| {
            inference::run(self.0.as_ref(), &request, exec, |outcome, contrast| {
                keep(outcome, contrast, &tested, request.source)
            })
        })
    }
}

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

    /// One test, with the set explored far enough for intervals at `levels`.
    fn test(&self, tests: Tests<'_>, levels: Vec<f64>) -> PyResult<PyOutcome> {
        let mut outcomes = self.run(
            tests,
            (false, &levels),
            None,
            |outcome, contrast, tested, source| PyOutcome {
                outcome,
                differences: tested.iter().map(|j| contrast.difference[*j]).collect(),
                holdout_df: source.holdout_df(),
            },
        )?;
        Ok(outcomes.swap_remove(0))
    }

    /// Many tests, as the rows statistic, df, difference, log p, log naive p, relative error,
    /// the interval's two ends, and the remark.
    fn table<'py>(
        &self,
        py: Python<'py>,
        tests: Tests<'py>,
        separately: bool,
        level: Option<f64>,
        progress: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let kind = (separately, level.as_slice());
        let rows = self.run(tests, kind, Some(&progress), |outcome, _, _, _| {
            let (low, high) = outcome
                .interval
                .map_or((f64::NAN, f64::NAN), |i| (i.low, i.high));
            [
                outcome.statistic,
                outcome.df as f64,
                outcome.difference,
                outcome.log_pvalue_bounds.1,
                outcome.log_naive_pvalue,
                outcome.relative_error.unwrap_or(f64::NAN),
                low,
                high,
                f64::from(outcome.remark as u8),
            ]
        })?;
        let columns = Array2::from_shape_fn((TABLE_WIDTH, rows.len()), |(j, i)| rows[i][j]);
        Ok(columns.into_pyarray(py))
    }
}
