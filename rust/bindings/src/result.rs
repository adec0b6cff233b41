//! Results as Python takes them: the named fields of one test, and the named columns of many.

use std::collections::HashMap;

use numpy::{PyArray1, PyReadonlyArray1};
use postclust_core::explore::selection::Conditioning;
use postclust_core::inference::law::Law;
use postclust_core::inference::{Outcome, Remarks, Truncation, confidence};
use postclust_core::line::intervals::{Interval, IntervalSet};
use pyo3::prelude::*;
use pyo3::types::PyString;

type Ends = Vec<(f64, f64)>;
type Column<'py, T = f64> = Bound<'py, PyArray1<T>>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(confidence_interval, module)?)?;
    module.add_class::<PyLaw>()
}

fn note(remarks: &Remarks) -> String {
    let texts: Vec<_> = remarks.iter().map(ToString::to_string).collect();
    texts.join("; ")
}

fn to_ends(set: &IntervalSet) -> Ends {
    set.parts()
        .iter()
        .map(|part| (part.low, part.high))
        .collect()
}

fn from_ends(ends: Ends) -> IntervalSet {
    ends.into_iter()
        .map(|(low, high)| Interval::new(low, high))
        .collect()
}

/// One test, as in `postclust._inference.result.Outcome`. It leaves as a dictionary, and comes
/// back by its attributes.
#[derive(IntoPyObject, FromPyObject)]
pub struct Fields {
    statistic: f64,
    df: usize,
    holdout_df: Option<f64>,
    differences: Vec<f64>,
    standard_error: f64,
    shape_factor: f64,
    bend: Vec<f64>,
    log_pvalue_bounds: (f64, f64),
    log_naive_pvalue: f64,
    relative_error: Option<f64>,
    inside: Ends,
    unknown: Ends,
    is_void: bool,
    on_path: bool,
    note: String,
}

impl Fields {
    pub fn new(
        outcome: &Outcome,
        differences: Vec<f64>,
        holdout_df: Option<f64>,
        conditioning: Conditioning,
    ) -> Self {
        Self {
            statistic: outcome.statistic,
            df: outcome.df,
            holdout_df,
            differences,
            standard_error: outcome.standard_error,
            shape_factor: outcome.shape_factor,
            bend: outcome.bend.clone(),
            log_pvalue_bounds: outcome.log_pvalue_bounds,
            log_naive_pvalue: outcome.log_naive_pvalue,
            relative_error: outcome.relative_error,
            inside: to_ends(&outcome.truncation.inside),
            unknown: to_ends(&outcome.truncation.unknown),
            is_void: outcome.is_void(),
            on_path: conditioning == Conditioning::Path,
            note: note(&outcome.remarks),
        }
    }
}

/// The interval at any level, from the set as far as it was explored.
#[pyfunction]
fn confidence_interval(outcome: Fields, level: f64) -> (f64, f64) {
    if outcome.df == 0 {
        return (f64::NAN, f64::NAN);
    } else if outcome.is_void {
        return (f64::NEG_INFINITY, f64::INFINITY);
    }
    let truncation = Truncation {
        unknown: from_ends(outcome.unknown),
        ..from_ends(outcome.inside).into()
    };
    let (law, alpha) = (
        Law::new(outcome.statistic, 1, outcome.holdout_df),
        1.0 - level,
    );
    let interval = confidence::interval(&truncation, &law, alpha);
    let (scale, log_pvalue) = (outcome.standard_error, outcome.log_pvalue_bounds.1);
    let Interval { low, high } = confidence::in_feature_units(interval, scale, log_pvalue, alpha);
    (low, high)
}

/// What a table keeps of one test. What does not apply is NaN.
pub struct Row {
    statistic: f64,
    difference: f64,
    log_pvalue: f64,
    log_naive_pvalue: f64,
    relative_error: f64,
    interval: Interval,
    remarks: Remarks,
}

impl From<Outcome> for Row {
    fn from(outcome: Outcome) -> Self {
        Self {
            statistic: outcome.statistic,
            difference: outcome.difference,
            log_pvalue: outcome.log_pvalue_bounds.1,
            log_naive_pvalue: outcome.log_naive_pvalue,
            relative_error: outcome.relative_error.unwrap_or(f64::NAN),
            interval: outcome
                .interval
                .unwrap_or(Interval::new(f64::NAN, f64::NAN)),
            remarks: outcome.remarks,
        }
    }
}

/// Many tests, which leave as a dictionary of arrays.
#[derive(IntoPyObject)]
pub struct Columns<'py> {
    statistic: Column<'py>,
    difference: Column<'py>,
    log_pvalue: Column<'py>,
    log_naive_pvalue: Column<'py>,
    relative_error: Column<'py>,
    ci_low: Column<'py>,
    ci_high: Column<'py>,
    note: Column<'py, Py<PyAny>>,
}

impl<'py> Columns<'py> {
    pub fn new(py: Python<'py>, rows: &[Row]) -> Self {
        let column = |value: fn(&Row) -> f64| PyArray1::from_iter(py, rows.iter().map(value));
        // Rows with the same remarks share one string.
        let mut texts = HashMap::new();
        let notes = rows.iter().map(|row| {
            let new = || PyString::new(py, &note(&row.remarks)).into_any();
            texts
                .entry(&row.remarks)
                .or_insert_with(new)
                .clone()
                .unbind()
        });
        Self {
            statistic: column(|row| row.statistic),
            difference: column(|row| row.difference),
            log_pvalue: column(|row| row.log_pvalue),
            log_naive_pvalue: column(|row| row.log_naive_pvalue),
            relative_error: column(|row| row.relative_error),
            ci_low: column(|row| row.interval.low),
            ci_high: column(|row| row.interval.high),
            note: PyArray1::from_iter(py, notes),
        }
    }
}

/// A null law, in offsets from a statistic.
#[pyclass(frozen, name = "Law", module = "postclust._core")]
pub struct PyLaw(Law);

#[pymethods]
impl PyLaw {
    #[new]
    fn new(statistic: f64, df: usize, holdout_df: Option<f64>) -> Self {
        Self(Law::new(statistic, df, holdout_df))
    }

    /// Relative to the density at the statistic.
    fn log_density<'py>(&self, offsets: PyReadonlyArray1<'py, f64>) -> Bound<'py, PyArray1<f64>> {
        let densities = offsets.as_array().mapv(|offset| self.0.log_density(offset));
        PyArray1::from_owned_array(offsets.py(), densities)
    }

    fn log_pvalue(&self, set: Ends) -> f64 {
        let set = from_ends(set);
        self.0.log_pvalue(&set, &set)
    }
}
