//! The tests that Python asks for.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use postclust_core::explore::driver;
use postclust_core::explore::selection::{Clustering, Conditioning, Settings};
use postclust_core::inference::shape::{Blend, Shape, Shapes};
use postclust_core::inference::{self, Outcome, RowCovariance, Scale};
use postclust_core::line::{Contrast, Sides};
use pyo3::prelude::*;

use crate::covariance::{PyCensus, PyFactor};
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
    parts: PyReadonlyArray3<'py, f64>,
    projections: Option<PyReadonlyArray3<'py, f64>>,
    shapes: Vec<PyShape<'py>>,
    shape_of: Vec<usize>,
    blends: Vec<PyBlend>,
    #[pyo3(from_py_with = to_scale)]
    scale: PyScale<'py>,
}

enum PyScale<'py> {
    Given(Given<'py>),
    Compared(Bound<'py, PyCensus>),
}

#[derive(FromPyObject)]
struct Given<'py> {
    variances: PyReadonlyArray1<'py, f64>,
    factor: Option<Bound<'py, PyFactor>>,
    holdout_df: Option<f64>,
}

#[derive(FromPyObject)]
struct PyShape<'py> {
    parts: Vec<usize>,
    gaps: PyReadonlyArray2<'py, f64>,
    df: Option<usize>,
    whitened: bool,
}

#[derive(FromPyObject)]
struct PyBlend {
    parts: Vec<(usize, f64)>,
    df: f64,
}

#[derive(FromPyObject)]
struct RowCov<'py> {
    scale: f64,
    products: Option<PyReadonlyArray2<'py, f64>>,
    traces: Vec<f64>,
}

fn to_conditioning(name: &Bound<'_, PyAny>) -> PyResult<Conditioning> {
    Ok(match name.eq("path")? {
        true => Conditioning::Path,
        false => Conditioning::Labels,
    })
}

/// A derived conversion would format an error for each variant that it passes over.
fn to_scale<'py>(scale: &Bound<'py, PyAny>) -> PyResult<PyScale<'py>> {
    Ok(match scale.cast() {
        Ok(census) => PyScale::Compared(census.clone()),
        Err(_) => PyScale::Given(scale.extract()?),
    })
}

impl Request<'_> {
    pub fn holdout_df(&self) -> Option<f64> {
        match &self.cov.scale {
            PyScale::Given(given) => given.holdout_df,
            PyScale::Compared(_) => None,
        }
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
        let cov = &self.cov;
        let distinct = cov.shapes.iter().map(|shape| Shape {
            parts: shape.parts.clone(),
            gaps: shape.gaps.as_array().to_owned(),
            df: shape.df,
            whitened: shape.whitened,
        });
        let distinct: Vec<_> = distinct.collect();
        let blends = cov.blends.iter().map(|blend| Blend {
            parts: blend.parts.clone(),
            df: blend.df,
        });
        let blends: Vec<_> = blends.collect();
        let request = inference::Request {
            comparisons: &comparisons,
            tested: &tested,
            separately: self.separately,
            shapes: Shapes {
                parts: cov.parts.as_array(),
                projections: cov.projections.as_ref().map(|all| all.as_array()),
                distinct: &distinct,
                of_comparison: &cov.shape_of,
                blends: &blends,
            },
            scale: match &cov.scale {
                PyScale::Given(given) => Scale::Given {
                    variances: given.variances.as_slice()?,
                    factor: given.factor.as_ref().map(|factor| &factor.get().0),
                    holdout_df: given.holdout_df,
                },
                PyScale::Compared(census) => Scale::Compared(&census.get().0),
            },
            row_covariance: match &self.row_cov.products {
                Some(products) => RowCovariance::General {
                    products: products.as_array(),
                    traces: &self.row_cov.traces,
                },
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
