//! The calls that read a block of the user's table.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use postclust_core::valley::embed::{self, Embedding, Jitter};
use postclust_core::valley::features::Weights;
use postclust_core::valley::table::{self, Indices, Table, Values, Weigher};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Labelling;
use crate::data::Matrix;
use crate::runtime::run;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(embedding_sample, module)?)?;
    module.add_function(wrap_pyfunction!(fit_embedding, module)?)?;
    module.add_function(wrap_pyfunction!(apply_embedding, module)?)?;
    module.add_function(wrap_pyfunction!(group_sums, module)?)
}

#[derive(FromPyObject)]
enum Stored<'py> {
    Double(PyReadonlyArray1<'py, f64>),
    Single(PyReadonlyArray1<'py, f32>),
}

#[derive(FromPyObject)]
enum Positions<'py> {
    Short(PyReadonlyArray1<'py, i32>),
    Long(PyReadonlyArray1<'py, i64>),
}

/// An array, or SciPy's compressed sparse rows.
#[derive(FromPyObject)]
enum Block<'py> {
    Dense(Matrix<'py>),
    Sparse {
        data: Stored<'py>,
        indices: Positions<'py>,
        indptr: Positions<'py>,
        shape: (usize, usize),
    },
}

impl Positions<'_> {
    fn borrow(&self) -> PyResult<Indices<'_>> {
        Ok(match self {
            Self::Short(array) => Indices::Short(array.as_slice()?),
            Self::Long(array) => Indices::Long(array.as_slice()?),
        })
    }
}

impl Block<'_> {
    fn borrow(&self) -> PyResult<Table<'_>> {
        Ok(match self {
            Self::Dense(Matrix::Double(array)) => Table::Double(array.as_array()),
            Self::Dense(Matrix::Single(array)) => Table::Single(array.as_array()),
            Self::Sparse {
                data,
                indices,
                indptr,
                shape,
            } => Table::Sparse {
                values: match data {
                    Stored::Double(array) => Values::Double(array.as_slice()?),
                    Stored::Single(array) => Values::Single(array.as_slice()?),
                },
                columns: indices.borrow()?,
                starts: indptr.borrow()?,
                features: shape.1,
            },
        })
    }
}

#[pyfunction]
fn embedding_sample<'py>(
    py: Python<'py>,
    labels: Labelling,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let labels = labels.borrow()?;
    Ok(py.detach(|| embed::sample(&labels)).into_pyarray(py))
}

#[pyfunction]
fn fit_embedding<'py>(
    py: Python<'py>,
    block: Block,
    origin: PyReadonlyArray1<f64>,
    sample: PyReadonlyArray1<u32>,
    allowed: Option<PyReadonlyArray1<u32>>,
    labels: Labelling,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyDict>> {
    let (table, origin, sample) = (block.borrow()?, origin.as_slice()?, sample.as_slice()?);
    let (allowed, labels) = (
        allowed.as_ref().map(|c| c.as_slice()).transpose()?,
        labels.borrow()?,
    );
    let fit = run(py, threads, |exec| {
        Embedding::fit(table, origin, sample, allowed, &labels, exec)
    })?;
    let jitter: Vec<_> = fit
        .jitter
        .iter()
        .map(|noise| (noise.slot, noise.step, noise.blur))
        .collect();
    let fields = PyDict::new(py);
    fields.set_item("columns", fit.columns.into_pyarray(py))?;
    fields.set_item("loadings", fit.loadings.into_pyarray(py))?;
    fields.set_item("centre", fit.centre)?;
    fields.set_item("shrinkage", fit.shrinkage)?;
    fields.set_item("jitter", jitter)?;
    Ok(fields)
}

/// What [`fit_embedding`] returned.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Fitted<'py> {
    columns: PyReadonlyArray1<'py, u32>,
    loadings: PyReadonlyArray2<'py, f64>,
    centre: Vec<f64>,
    shrinkage: Vec<f64>,
    jitter: Vec<(u32, f64, f64)>,
}

#[pyfunction]
fn apply_embedding<'py>(
    py: Python<'py>,
    block: Block,
    embedding: Fitted,
    first_row: usize,
    seed: u64,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let jitter = embedding
        .jitter
        .into_iter()
        .map(|(slot, step, blur)| Jitter { slot, step, blur });
    let embedding = Embedding {
        columns: embedding.columns.as_array().to_vec(),
        loadings: embedding.loadings.as_array().to_owned(),
        centre: embedding.centre,
        shrinkage: embedding.shrinkage,
        jitter: jitter.collect(),
    };
    let table = block.borrow()?;
    let points = run(py, threads, |exec| {
        embedding.apply(table, first_row, seed, exec)
    })?;
    Ok(points.into_pyarray(py))
}

/// Python's `RowWeights`.
#[derive(FromPyObject)]
struct RowWeights<'py> {
    scores: PyReadonlyArray2<'py, f32>,
    slopes: PyReadonlyArray2<'py, f64>,
    intercepts: PyReadonlyArray2<'py, f64>,
}

#[pyfunction]
fn group_sums<'py>(
    py: Python<'py>,
    block: Block,
    origin: PyReadonlyArray1<f64>,
    groups: PyReadonlyArray1<i32>,
    n_groups: usize,
    weights: Option<RowWeights>,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (table, origin, groups) = (block.borrow()?, origin.as_slice()?, groups.as_slice()?);
    let weights = match &weights {
        Some(RowWeights {
            scores,
            slopes,
            intercepts,
        }) => Some(Weights::new(
            scores.as_slice()?,
            slopes.as_array(),
            intercepts.as_array(),
        )),
        None => None,
    };
    let sums = run(py, threads, |exec| {
        let rows = (0..)
            .zip(groups)
            .filter_map(|(row, &k)| Some((row, k.try_into().ok()?)));
        let weigher = weights.as_ref().map(|weights| weights as &dyn Weigher);
        table::group_sums(
            table,
            origin,
            &Vec::from_iter(rows),
            n_groups,
            weigher,
            exec,
        )
    })?;
    Ok(sums.into_pyarray(py))
}
