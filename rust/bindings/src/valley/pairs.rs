//! The valleys between pairs of clusters.

use ndarray::{Array1, aview2};
use numpy::{IntoPyArray, PyArray1, PyArray2, ToPyArray};
use postclust_core::valley::pairs::{self, BIN_WIDTH, BINS, FIRST_EDGE};
use pyo3::prelude::*;

use super::{Embedded, Labelling};
use crate::runtime::run;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(test_valleys, module)?)?;
    module.add_function(wrap_pyfunction!(closeness, module)?)
}

#[derive(IntoPyObject)]
struct Valleys<'py> {
    log_pvalue: Vec<f64>,
    depth: Vec<f64>,
    /// Those of the first pair, if they were asked for.
    views: Vec<View<'py>>,
}

#[derive(IntoPyObject)]
struct View<'py> {
    edges: Bound<'py, PyArray1<f64>>,
    counts: Bound<'py, PyArray2<u32>>,
    windows: [[usize; 2]; 3],
}

#[pyfunction]
fn test_valleys<'py>(
    py: Python<'py>,
    points: Embedded,
    labels: Labelling,
    pairs: Vec<[usize; 2]>,
    with_views: bool,
    threads: Option<usize>,
) -> PyResult<Valleys<'py>> {
    let (points, labels) = (points.borrow()?, labels.borrow()?);
    let valleys = run(py, threads, |exec| {
        pairs::test(points, &labels, &pairs, with_views, exec)
    })?;
    let views = valleys
        .iter()
        .take(1)
        .flat_map(|valley| &valley.views)
        .filter_map(|view| {
            let counts = aview2(&view.histogram.as_ref()?[..]).to_pyarray(py);
            let edges =
                Array1::from_shape_fn(BINS + 1, |edge| FIRST_EDGE + edge as f64 * BIN_WIDTH);
            Some(View {
                edges: edges.into_pyarray(py),
                windows: view.windows.clone().map(|bins| [bins.start, bins.end]),
                counts,
            })
        });
    Ok(Valleys {
        log_pvalue: valleys.iter().map(|valley| valley.log_pvalue).collect(),
        depth: valleys.iter().map(|valley| valley.depth).collect(),
        views: views.collect(),
    })
}

#[derive(IntoPyObject)]
struct Closeness<'py> {
    ridge: Bound<'py, PyArray2<f64>>,
    distance: Bound<'py, PyArray2<f64>>,
    meet: Bound<'py, PyArray2<bool>>,
}

#[pyfunction]
fn closeness<'py>(
    py: Python<'py>,
    points: Embedded,
    labels: Labelling,
    threads: Option<usize>,
) -> PyResult<Closeness<'py>> {
    let (points, labels) = (points.borrow()?, labels.borrow()?);
    let found = run(py, threads, |exec| pairs::closeness(points, &labels, exec))?;
    Ok(Closeness {
        ridge: found.ridge.into_pyarray(py),
        distance: found.distance.into_pyarray(py),
        meet: found.meet.into_pyarray(py),
    })
}
