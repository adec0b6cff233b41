//! The result of one test, and its law.

use numpy::{PyArray1, PyReadonlyArray1};
use postclust_core::explore::selection::Truncation;
use postclust_core::inference::law::Law;
use postclust_core::inference::{Outcome, Remark};
use postclust_core::line::intervals::{Interval, IntervalSet};
use pyo3::prelude::*;

type Ends = Vec<(f64, f64)>;
/// An outcome as plain values, for pickling.
type State = (
    [f64; 6],
    usize,
    Option<f64>,
    [Ends; 2],
    usize,
    Vec<f64>,
    Option<f64>,
);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyOutcome>()?;
    module.add_class::<PyLaw>()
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

/// One test. Its sets are in offsets from the statistic.
#[pyclass(frozen, name = "Outcome", module = "postclust._core")]
pub struct PyOutcome {
    pub outcome: Outcome,
    #[pyo3(get)]
    pub differences: Vec<f64>,
    pub holdout_df: Option<f64>,
}

#[pymethods]
impl PyOutcome {
    #[new]
    fn new(state: State) -> Self {
        let (numbers, df, relative_error, [inside, unknown], remark, differences, holdout_df) =
            state;
        let [
            statistic,
            difference,
            standard_error,
            lower,
            upper,
            log_naive_pvalue,
        ] = numbers;
        let outcome = Outcome {
            statistic,
            df,
            difference,
            standard_error,
            log_pvalue_bounds: (lower, upper),
            log_naive_pvalue,
            relative_error,
            interval: None,
            truncation: Truncation {
                unknown: from_ends(unknown),
                ..from_ends(inside).into()
            },
            remark: [
                Remark::None,
                Remark::Constant,
                Remark::Tie,
                Remark::Exhausted,
            ][remark],
        };
        Self {
            outcome,
            differences,
            holdout_df,
        }
    }

    fn __getnewargs__(&self) -> (State,) {
        let (o, (lower, upper)) = (&self.outcome, self.outcome.log_pvalue_bounds);
        let numbers = [
            o.statistic,
            o.difference,
            o.standard_error,
            lower,
            upper,
            o.log_naive_pvalue,
        ];
        let (sets, differences) = ([self.inside(), self.unknown()], self.differences.clone());
        ((
            numbers,
            o.df,
            o.relative_error,
            sets,
            self.remark(),
            differences,
            self.holdout_df,
        ),)
    }

    #[getter]
    fn statistic(&self) -> f64 {
        self.outcome.statistic
    }

    #[getter]
    fn df(&self) -> usize {
        self.outcome.df
    }

    #[getter]
    fn log_pvalue_bounds(&self) -> (f64, f64) {
        self.outcome.log_pvalue_bounds
    }

    #[getter]
    fn log_naive_pvalue(&self) -> f64 {
        self.outcome.log_naive_pvalue
    }

    #[getter]
    fn relative_error(&self) -> Option<f64> {
        self.outcome.relative_error
    }

    #[getter]
    fn inside(&self) -> Ends {
        to_ends(&self.outcome.truncation.inside)
    }

    #[getter]
    fn unknown(&self) -> Ends {
        to_ends(&self.outcome.truncation.unknown)
    }

    #[getter]
    fn remark(&self) -> usize {
        self.outcome.remark as usize
    }

    #[getter]
    fn law(&self) -> PyLaw {
        PyLaw::new(self.outcome.statistic, self.outcome.df, self.holdout_df)
    }

    fn confidence_interval(&self, level: f64) -> (f64, f64) {
        let interval = self.outcome.confidence_interval(self.holdout_df, level);
        (interval.low, interval.high)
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
