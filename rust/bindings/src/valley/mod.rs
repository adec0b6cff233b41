//! Tests for any labels. All state stays in Python as arrays, which can be sent to other processes.

mod features;
mod pairs;
mod table;

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use postclust_core::valley::features::MAX_CLUSTERS;
use postclust_core::valley::points::Points;
use postclust_core::valley::split::{Labels, MIN_TRAINING_ROWS};
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_CLUSTERS", MAX_CLUSTERS)?;
    module.add("MIN_TRAINING_ROWS", MIN_TRAINING_ROWS)?;
    table::register(module)?;
    pairs::register(module)?;
    features::register(module)
}

/// Python's `Labelling`.
#[derive(FromPyObject)]
struct Labelling<'py> {
    codes: PyReadonlyArray1<'py, i32>,
    n_clusters: usize,
    held_out: Option<PyReadonlyArray1<'py, bool>>,
    seed: u64,
}

impl Labelling<'_> {
    fn borrow(&self) -> PyResult<Labels<'_>> {
        let held_out = self.held_out.as_ref().map(|mask| mask.as_slice());
        Ok(Labels {
            codes: self.codes.as_slice()?,
            clusters: self.n_clusters,
            held_out: held_out.transpose()?,
            seed: self.seed,
        })
    }
}

/// Python's `Points`.
#[derive(FromPyObject)]
struct Embedded<'py> {
    values: PyReadonlyArray2<'py, f32>,
    dims: usize,
}

impl Embedded<'_> {
    fn borrow(&self) -> PyResult<Points<'_>> {
        Ok(Points {
            values: self.values.as_slice()?,
            dims: self.dims,
        })
    }
}
