//! The tests that Python asks for.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use postclust_core::explore::driver;
use postclust_core::explore::selection::{Clustering, Conditioning, Settings};
use postclust_core::inference::{self, Covariance, Features, Outcome, RowCovariance, Source};
use postclust_core::line::{Contrast, Sides};
use pyo3::prelude::*;

use crate::covariance::PyFactor;
use crate::runtime::run_with_progress;

/// The attributes of `postclust._inference.request.Request`, which has checked them.
#[derive(FromPyObject)]
pub struct Request<'py> {
    comparisons: Vec<(Vec<usize>, Vec<usize>)>,
    pub features: Option<Vec<usize>>,
    separately: bool,
    levels: Vec<f64>,
    cov: Cov<'py>,
    row_cov: RowCov<'py>,
    pub options: Options,
}

#[derive(FromPyObject)]
pub struct Options {
    #[pyo3(from_py_with = to_conditioning)]
    pub conditioning: Conditioning,
    rtol: f64,
    budget: Option<usize>,
    threads: Option<usize>,
}

#[derive(FromPyObject)]
struct Cov<'py> {
    variance: Option<f64>,
    variances: Option<PyReadonlyArray1<'py, f64>>,
    rows: Option<PyReadonlyArray2<'py, f64>>,
    factor: Option<Bound<'py, PyFactor>>,
    df: Option<usize>,
    held_out: bool,
}

#[derive(FromPyObject)]
struct RowCov<'py> {
    scale: f64,
    products: Option<PyReadonlyArray2<'py, f64>>,
}

fn to_conditioning(name: &Bound<'_, PyAny>) -> PyResult<Conditioning> {
    Ok(match name.eq("path")? {
        true => Conditioning::Path,
        false => Conditioning::Labels,
    })
}

impl Request<'_> {
    pub fn source(&self) -> Source {
        Source::new(self.cov.df, self.cov.held_out)
    }

    /// Runs the tests. `progress` hears of the reruns of a `lone` test, and otherwise of tests.
    pub fn run<T: Send>(
        &self,
        clustering: &dyn Clustering,
        progress: &Bound<'_, PyAny>,
        lone: bool,
        keep: impl Fn(Outcome, &Contrast) -> T + Send + Sync,
    ) -> PyResult<Vec<T>> {
        let comparisons = self.comparisons.iter().cloned();
        let comparisons: Vec<_> = comparisons.map(|(a, b)| Sides { a, b }).collect();
        let all = || (0..clustering.data().features()).collect();
        let tested = self.features.clone().unwrap_or_else(all);
        let Cov {
            variance,
            variances,
            rows,
            factor,
            ..
        } = &self.cov;
        let covariance = (variance.map(Covariance::Scalar))
            .or(variances
                .as_ref()
                .map(|v| Covariance::Diagonal(v.as_array())))
            .or(rows.as_ref().map(|rows| Covariance::Rows(rows.as_array())))
            .expect("one form is given");
        let request = inference::Request {
            comparisons: &comparisons,
            features: Features {
                tested: &tested,
                covariance,
                factor: factor.as_ref().map(|factor| &factor.get().0),
            },
            separately: self.separately,
            source: self.source(),
            row_covariance: match &self.row_cov.products {
                Some(products) => RowCovariance::Products(products.as_array()),
                None => RowCovariance::Scaled(self.row_cov.scale),
            },
            levels: &self.levels,
        };
        let settings = Settings {
            conditioning: self.options.conditioning,
            rtol: self.options.rtol,
            budget: self.options.budget,
            counts_reruns: lone,
        };
        run_with_progress(
            progress.py(),
            self.options.threads,
            Some(progress.as_unbound()),
            |exec| driver::run(clustering, &request, settings, exec, keep),
        )
    }
}
