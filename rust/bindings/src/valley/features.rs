//! The weights of rows, and the statistics of features.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2};
use postclust_core::valley::features::{self, Membership, Mixture, Statistics};
use postclust_core::valley::table::Moments;
use pyo3::prelude::*;

use super::{Embedded, Labelling};
use crate::runtime::run;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(membership, module)?)?;
    module.add_function(wrap_pyfunction!(moments, module)?)?;
    module.add_function(wrap_pyfunction!(feature_statistics, module)?)
}

type Floats<'py> = Bound<'py, PyArray2<f64>>;
type Column<'py> = Bound<'py, PyArray1<f64>>;

#[derive(IntoPyObject)]
struct PyMembership<'py> {
    scores: Bound<'py, PyArray2<f32>>,
    groups: Bound<'py, PyArray1<i32>>,
    slopes: Floats<'py>,
    intercepts: Floats<'py>,
    mixture: PyMixture<'py>,
}

#[derive(IntoPyObject, FromPyObject)]
#[pyo3(from_item_all)]
struct PyMixture<'py> {
    counts: Vec<f64>,
    sizes: Vec<f64>,
    strays: Vec<f64>,
    neighbours: Vec<Vec<usize>>,
    unmixing: Floats<'py>,
    products: Vec<Floats<'py>>,
}

#[pyfunction]
fn membership<'py>(
    py: Python<'py>,
    points: Embedded,
    labels: Labelling,
    apart: PyReadonlyArray2<bool>,
    threads: Option<usize>,
) -> PyResult<PyMembership<'py>> {
    let (points, labels, apart) = (points.borrow()?, labels.borrow()?, apart.as_array());
    let found = run(py, threads, |exec| {
        Membership::new(points, &labels, apart, exec)
    })?;
    let Mixture {
        counts,
        sizes,
        strays,
        neighbours,
        unmixing,
        products,
    } = found.mixture;
    Ok(PyMembership {
        scores: found.scores.into_pyarray(py),
        groups: found.groups.into_pyarray(py),
        slopes: found.slopes.into_pyarray(py),
        intercepts: found.intercepts.into_pyarray(py),
        mixture: PyMixture {
            unmixing: unmixing.into_pyarray(py),
            products: products
                .into_iter()
                .map(|matrix| matrix.into_pyarray(py))
                .collect(),
            counts,
            sizes,
            strays,
            neighbours,
        },
    })
}

#[derive(IntoPyObject)]
struct PyMoments<'py> {
    means: Floats<'py>,
    squares: Floats<'py>,
    nonzero: Floats<'py>,
}

#[pyfunction]
fn moments<'py>(py: Python<'py>, sums: PyReadonlyArray2<f64>, sizes: Vec<f64>) -> PyMoments<'py> {
    let moments = Moments::new(sums.as_array(), &sizes);
    PyMoments {
        nonzero: moments.nonzero(sums.as_array()).into_pyarray(py),
        means: moments.means.into_pyarray(py),
        squares: moments.squares.into_pyarray(py),
    }
}

/// Python's `Sums`.
#[derive(FromPyObject)]
struct Sums<'py> {
    by_label: PyReadonlyArray2<'py, f64>,
    label_sizes: Vec<f64>,
    weighted: PyReadonlyArray2<'py, f64>,
    mixture: PyMixture<'py>,
}

#[derive(IntoPyObject)]
struct Columns<'py> {
    difference: Column<'py>,
    statistic: Column<'py>,
    log_pvalue: Column<'py>,
    log_naive_pvalue: Column<'py>,
}

#[pyfunction]
fn feature_statistics<'py>(
    py: Python<'py>,
    sums: Sums,
    comparisons: Vec<[Vec<usize>; 2]>,
    capped: bool,
    threads: Option<usize>,
) -> PyResult<Columns<'py>> {
    let PyMixture {
        counts,
        sizes,
        strays,
        neighbours,
        unmixing,
        products,
    } = sums.mixture;
    let mixture = Mixture {
        unmixing: unmixing.to_owned_array(),
        products: products
            .iter()
            .map(|matrix| matrix.to_owned_array())
            .collect(),
        counts,
        sizes,
        strays,
        neighbours,
    };
    let (by_label, weighted) = (sums.by_label.as_array(), sums.weighted.as_array());
    let tables = run(py, threads, |exec| {
        let plain = Moments::new(by_label, &sums.label_sizes);
        features::statistics(&plain, weighted, &mixture, &comparisons, capped, exec)
    })?;
    let column = |of: fn(&Statistics) -> &[f64]| {
        Vec::from_iter(tables.iter().map(of))
            .concat()
            .into_pyarray(py)
    };
    Ok(Columns {
        difference: column(|table| &table.difference),
        statistic: column(|table| &table.statistic),
        log_pvalue: column(|table| &table.log_pvalue),
        log_naive_pvalue: column(|table| &table.log_naive_pvalue),
    })
}
