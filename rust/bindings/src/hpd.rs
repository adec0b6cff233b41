//! Hermitian positive-definite matrices.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use postclust_core::hpd::{self, Form, Input, Metric, Options, Shape, Stack, Values};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::data::PyData;
use crate::engine::Engine;
use crate::kmeans::Runs;
use crate::runtime::run;

type Floats<'py> = Bound<'py, PyArray1<f64>>;
/// The metric's name, d, whether the entries are complex, and the matrices of a subject.
type Layout = (String, usize, bool, usize);

/// A fit, which leaves as a dictionary.
#[derive(IntoPyObject)]
struct Summary<'py> {
    labels: Bound<'py, PyArray1<u32>>,
    centres: Floats<'py>,
    memberships: Option<Floats<'py>>,
    inertia: f64,
    n_iter: usize,
    converged: bool,
    mean_error: f64,
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Subjects>()?;
    module.add_function(wrap_pyfunction!(read_subjects, module)?)?;
    module.add_function(wrap_pyfunction!(read_coordinates, module)?)
}

#[derive(FromPyObject)]
enum Entries<'py> {
    Double(PyReadonlyArray1<'py, f64>),
    Single(PyReadonlyArray1<'py, f32>),
}

/// The attributes of `postclust._matrices.Matrices`.
#[derive(FromPyObject)]
struct Matrices<'py> {
    entries: Entries<'py>,
    order: usize,
    is_complex: bool,
    axes: Vec<usize>,
    positions: usize,
    shrinkage: f64,
    name: String,
}

impl Matrices<'_> {
    fn input(&self) -> PyResult<Input<'_>> {
        Ok(Input {
            values: match &self.entries {
                Entries::Double(entries) => Values::Double(entries.as_slice()?),
                Entries::Single(entries) => Values::Single(entries.as_slice()?),
            },
            shape: Shape {
                order: self.order,
                complex: self.is_complex,
            },
            positions: self.positions,
            shrinkage: self.shrinkage,
            name: &self.name,
            axes: &self.axes,
        })
    }
}

fn to_metric(name: &str) -> PyResult<Metric> {
    match name {
        "riemannian" => Ok(Metric::Riemannian),
        "log-euclidean" => Ok(Metric::Flat(Form::Log)),
        "cholesky" => Ok(Metric::Flat(Form::Factor)),
        "root-euclidean" => Ok(Metric::Flat(Form::Root)),
        "euclidean" => Ok(Metric::Flat(Form::Entries)),
        _ => Err(PyValueError::new_err(format!("unknown metric {name}"))),
    }
}

/// Checked matrices, in the form on which a metric works.
#[pyclass(frozen, module = "postclust._core")]
pub struct Subjects {
    stack: Stack,
    metric: Metric,
    metric_name: String,
}

#[pyfunction]
fn read_subjects(
    py: Python<'_>,
    matrices: Matrices<'_>,
    metric_name: String,
    threads: Option<usize>,
) -> PyResult<Subjects> {
    let (input, metric) = (matrices.input()?, to_metric(&metric_name)?);
    Ok(Subjects {
        stack: run(py, threads, |exec| input.read(metric.form(), exec))?,
        metric,
        metric_name,
    })
}

/// The coordinates under a flat metric, as rows for k-means.
#[pyfunction]
fn read_coordinates(
    py: Python<'_>,
    matrices: Matrices<'_>,
    metric_name: String,
    threads: Option<usize>,
) -> PyResult<PyData> {
    let epsilon = matrices.input()?.epsilon();
    let stack = read_subjects(py, matrices, metric_name, threads)?.stack;
    let data = run(py, threads, |_| stack.into_data(epsilon))?;
    Ok(PyData(Arc::new(data)))
}

impl Subjects {
    fn options(&self, runs: Runs, fuzziness: f64, tol: f64) -> Options {
        Options {
            runs: runs.into(),
            metric: self.metric,
            fuzziness,
            tol,
        }
    }
}

#[pymethods]
impl Subjects {
    #[new]
    fn new(values: PyReadonlyArray1<'_, f64>, layout: Layout) -> PyResult<Self> {
        let (metric_name, order, complex, positions) = layout;
        let metric = to_metric(&metric_name)?;
        let stack = Stack {
            shape: Shape { order, complex },
            positions,
            form: metric.form(),
            values: values.as_array().to_vec(),
        };
        Ok(Self {
            stack,
            metric,
            metric_name,
        })
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Floats<'py>, Layout) {
        let Shape { order, complex } = self.stack.shape;
        let layout = (
            self.metric_name.clone(),
            order,
            complex,
            self.stack.positions,
        );
        (self.coordinates(py), layout)
    }

    fn coordinates<'py>(&self, py: Python<'py>) -> Floats<'py> {
        PyArray1::from_slice(py, &self.stack.values)
    }

    fn matrices<'py>(&self, py: Python<'py>, threads: Option<usize>) -> PyResult<Floats<'py>> {
        Ok(run(py, threads, |exec| self.stack.matrices(exec))?.into_pyarray(py))
    }

    fn paired_distances<'py>(
        &self,
        py: Python<'py>,
        other: &Self,
        indices: [PyReadonlyArray1<'py, usize>; 2],
        threads: Option<usize>,
    ) -> PyResult<Floats<'py>> {
        let indices = [indices[0].as_slice()?, indices[1].as_slice()?];
        let distances = run(py, threads, |exec| {
            hpd::paired_distances([&self.stack, &other.stack], indices, self.metric, exec)
        });
        Ok(distances?.into_pyarray(py))
    }

    fn pairwise_distances<'py>(
        &self,
        py: Python<'py>,
        other: Option<&Self>,
        threads: Option<usize>,
    ) -> PyResult<Floats<'py>> {
        let other = other.map(|other| &other.stack);
        let distances = run(py, threads, |exec| {
            hpd::pairwise_distances(&self.stack, other, self.metric, exec)
        });
        Ok(distances?.into_pyarray(py))
    }

    fn memberships<'py>(
        &self,
        py: Python<'py>,
        centres: &Self,
        fuzziness: f64,
        threads: Option<usize>,
    ) -> PyResult<Floats<'py>> {
        let table = run(py, threads, |exec| {
            hpd::memberships(&self.stack, &centres.stack, self.metric, fuzziness, exec)
        });
        Ok(table?.into_pyarray(py))
    }

    /// The entries of the mean, and a bound on its error.
    fn mean<'py>(
        &self,
        py: Python<'py>,
        weights: PyReadonlyArray1<'py, f64>,
        threads: Option<usize>,
    ) -> PyResult<(Floats<'py>, f64)> {
        let weights = weights.as_slice()?;
        let (mean, error) = run(py, threads, |exec| {
            let (mean, error) = hpd::mean(&self.stack, weights, self.metric, exec)?;
            Ok((mean.matrices(exec)?, error))
        })?;
        Ok((mean.into_pyarray(py), error))
    }

    fn fit<'py>(
        &self,
        py: Python<'py>,
        runs: Runs,
        fuzziness: f64,
        tol: f64,
        threads: Option<usize>,
    ) -> PyResult<Summary<'py>> {
        let options = self.options(runs, fuzziness, tol);
        let fit = run(py, threads, |exec| hpd::fit(&self.stack, &options, exec))?;
        Ok(Summary {
            labels: fit.labels.into_pyarray(py),
            centres: fit.centres.into_pyarray(py),
            memberships: fit.memberships.map(|table| table.into_pyarray(py)),
            inertia: fit.objective,
            n_iter: fit.iterations,
            converged: fit.converged,
            mean_error: fit.mean_error,
        })
    }

    /// The tests of the fit that gave `labels`, and the coordinates that they move.
    fn tests(
        &self,
        py: Python<'_>,
        labels: PyReadonlyArray1<'_, u32>,
        runs: Runs,
        fuzziness: f64,
        tol: f64,
        threads: Option<usize>,
    ) -> PyResult<(Engine, PyData)> {
        let (labels, options) = (labels.to_vec()?, self.options(runs, fuzziness, tol));
        let (fit, data) = run(py, threads, |exec| {
            hpd::testable(&self.stack, labels, options, exec)
        })?;
        Ok((Engine(Arc::new(fit)), PyData(data)))
    }
}
