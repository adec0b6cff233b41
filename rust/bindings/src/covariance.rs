//! The heavy parts of estimating and checking covariances.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use postclust_core::compute::factor::{self, Factor};
use postclust_core::compute::products;
use postclust_core::explore::selection::Clustering;
use postclust_core::inference::between::Between;
use postclust_core::inference::census::Census;
use postclust_core::inference::shape;
use postclust_core::line::Sides;
use pyo3::prelude::*;

use crate::data::PyData;
use crate::engine::Engine;
use crate::runtime::{run, to_python};

type Floats<'py> = Bound<'py, PyArray2<f64>>;
type Blends = (Vec<Vec<usize>>, Vec<Vec<(usize, f64)>>);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("ASYMMETRY", factor::ASYMMETRY)?;
    module.add("COLLINEAR", factor::COLLINEAR)?;
    module.add_class::<PyCensus>()?;
    module.add_class::<PyFactor>()?;
    module.add_function(wrap_pyfunction!(scatter, module)?)?;
    module.add_function(wrap_pyfunction!(project, module)?)?;
    module.add_function(wrap_pyfunction!(autoregress, module)?)
}

/// The moments and the copied rows of a fit's clusters.
#[pyclass(frozen, name = "Census", module = "postclust._core")]
pub struct PyCensus(pub Census, Arc<dyn Clustering>);

#[pymethods]
impl PyCensus {
    #[new]
    fn new(py: Python<'_>, engine: &Engine, threads: Option<usize>) -> PyResult<Self> {
        let fit = &engine.0;
        let census = run(py, threads, |exec| {
            Census::of(fit.data(), fit.partition(), exec)
        })?;
        Ok(Self(census, Arc::clone(fit)))
    }

    /// A cluster's rows, and their mean, which is exact where they are constant.
    fn cluster<'py>(
        &self,
        py: Python<'py>,
        cluster: usize,
    ) -> (Bound<'py, PyArray1<usize>>, Bound<'py, PyArray1<f64>>) {
        let mean = (0..self.1.data().features()).map(|j| self.0.moments.within(&[cluster], j).mean);
        (
            PyArray1::from_slice(py, &self.0.members[cluster]),
            PyArray1::from_iter(py, mean),
        )
    }

    /// The clusters of each population, and for each comparison those that it cuts, with weights.
    fn blends(
        &self,
        py: Python<'_>,
        comparisons: Vec<(Vec<usize>, Vec<usize>)>,
        threads: Option<usize>,
    ) -> PyResult<Blends> {
        run(py, threads, |exec| {
            let partition = self.1.partition();
            let populations = self.0.populations(self.1.data(), partition, exec)?;
            let blend = |(a, b)| {
                exec.check()
                    .map(|()| populations.blend(partition, &Sides { a, b }))
            };
            let blends = comparisons
                .into_iter()
                .map(blend)
                .collect::<Result<_, _>>()?;
            Ok((populations.clusters(), blends))
        })
    }

    /// The gaps and the places of a `Between`.
    fn between<'py>(
        &self,
        py: Python<'py>,
        clusters: Vec<usize>,
        draw_together: bool,
        threads: Option<usize>,
    ) -> PyResult<(Floats<'py>, Floats<'py>)> {
        let Between { gaps, places } = run(py, threads, |exec| {
            Between::of(self.1.data(), &self.0, &clusters, draw_together, exec)
        })?;
        Ok((gaps.into_pyarray(py), places.into_pyarray(py)))
    }
}

/// The factor of a covariance matrix, within the span of its independent columns.
#[pyclass(frozen, name = "Factor", module = "postclust._core")]
pub struct PyFactor(pub Factor);

#[pymethods]
impl PyFactor {
    #[new]
    fn new(matrix: PyReadonlyArray2<'_, f64>, threads: Option<usize>) -> PyResult<Self> {
        let view = matrix.as_array();
        run(matrix.py(), threads, |exec| {
            Factor::new(view.nrows(), |i, j| view[[i, j]], exec)
        })
        .map(Self)
    }

    /// Refuses a matrix that is not symmetric and positive definite.
    #[staticmethod]
    fn checked(
        matrix: PyReadonlyArray2<'_, f64>,
        name: &str,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let view = matrix.as_array();
        run(matrix.py(), threads, |exec| {
            Factor::checked(view, name, exec)
        })
        .map(Self)
    }

    /// Refuses an estimate that already uses up all its degrees of freedom.
    fn check_rank(&self, df: usize, held_out: bool) -> PyResult<()> {
        shape::check_rank(&self.0, df, held_out).map_err(to_python)
    }

    fn whiten<'py>(&self, matrix: PyReadonlyArray2<'py, f64>) -> PyResult<Floats<'py>> {
        let (py, view) = (matrix.py(), matrix.as_array());
        Ok(run(py, Some(1), |exec| self.0.whiten(view, exec))?.into_pyarray(py))
    }

    fn colour<'py>(
        &self,
        matrix: PyReadonlyArray2<'py, f64>,
        threads: Option<usize>,
    ) -> PyResult<Floats<'py>> {
        let (py, view) = (matrix.py(), matrix.as_array());
        Ok(run(py, threads, |exec| self.0.colour(view, exec))?.into_pyarray(py))
    }
}

/// Rows `chosen` of the sums of products about `centre`, over the rows `members` of a C-ordered
/// matrix.
#[pyfunction]
fn scatter<'py>(
    matrix: PyReadonlyArray2<'py, f64>,
    members: Option<PyReadonlyArray1<'py, usize>>,
    centre: PyReadonlyArray1<'py, f64>,
    chosen: Option<Vec<usize>>,
    threads: Option<usize>,
) -> PyResult<Floats<'py>> {
    let (values, centre) = (matrix.as_slice()?, centre.as_slice()?);
    let members = members.as_ref().map(|rows| rows.as_slice()).transpose()?;
    let sums = run(matrix.py(), threads, |exec| {
        products::scatter(values, members, centre, chosen.as_deref(), exec)
    })?;
    Ok(sums.into_pyarray(matrix.py()))
}

/// The inner products of each vector with every row of the data.
#[pyfunction]
fn project<'py>(
    data: &PyData,
    vectors: PyReadonlyArray2<'py, f64>,
    threads: Option<usize>,
) -> PyResult<Floats<'py>> {
    let (py, view) = (vectors.py(), vectors.as_array());
    Ok(run(py, threads, |exec| products::project(&data.0, view, exec))?.into_pyarray(py))
}

#[pyfunction]
fn autoregress<'py>(
    matrix: PyReadonlyArray2<'py, f64>,
    rho: f64,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let view = matrix.as_array();
    let filtered = run(matrix.py(), None, |exec| {
        products::autoregress(view, rho, exec)
    })?;
    Ok(filtered.into_pyarray(matrix.py()))
}
