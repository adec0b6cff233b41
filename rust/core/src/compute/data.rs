//! The rows to be clustered.

use std::ops::Range;

use fearless_simd::Simd;
use ndarray::{ArrayView2, s};

use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::{self, LANES};
use crate::{Error, Result, vectorized};

/// Rows are indexed by `u32`, with room for marker values.
const MAX_ROWS: usize = 1 << 31;
/// The discriminants of the truncation set hold fourth powers of the data, which must fit an `f64`.
const RADIUS_LIMITS: Range<f64> = 1e-60..1e60;

/// Data of up to this many values stay in a core's own cache.
const CACHED_VALUES: usize = 1 << 17;
/// The processor finds the rest of a longer row by itself.
const PREFETCHED_FEATURES: usize = 256;
/// Eight such rows, read side by side, look to it like neither one stream nor eight.
const SIDE_BY_SIDE_FEATURES: Range<usize> = 12..128;

/// An owned, finite, row-major matrix, held relative to a point among its rows, so that a large
/// common offset costs no digits.
pub struct Data {
    values: Vec<f64>,
    origin: Vec<f64>,
    radius: f64,
}

impl Data {
    /// Copies a matrix of any layout.
    pub fn copy<T: Copy + Into<f64> + Sync>(matrix: ArrayView2<T>, exec: &Exec) -> Result<Self> {
        let (rows, features) = matrix.dim();
        let origin = choose_origin(rows, features, |row, feature| matrix[[row, feature]].into())?;
        let mut values = vec![0.0; rows * features];
        let size = chunk_rows(rows, features);
        let chunks = values.chunks_mut(size * features).enumerate();
        let squares = exec.map(chunks, 8 * rows * features, |(index, out)| {
            let source = matrix.slice(s![index * size.., ..]);
            Ok(vectorized!(simd => copy_relative(simd, source, &origin, out)))
        })?;
        Self::checked(values, origin, squares.iter().sum())
    }

    /// Copies a few rows, relative to the origin of these. Their spread may be anything finite.
    pub fn alike<T: Copy + Into<f64>>(&self, matrix: ArrayView2<T>) -> Result<Self> {
        let (mut values, origin) = (vec![0.0; matrix.len()], self.origin.clone());
        let squares = vectorized!(simd => copy_relative(simd, matrix, &origin, &mut values));
        let radius = (squares / matrix.nrows() as f64).sqrt();
        let rows = Self {
            values,
            origin,
            radius,
        };
        radius.is_finite().then_some(rows).ok_or(Error::NotFinite)
    }

    /// Takes over row-major values, without a second copy.
    pub fn from_vec(mut values: Vec<f64>, features: usize) -> Result<Self> {
        let rows = values.len().checked_div(features).unwrap_or(0);
        let origin = choose_origin(rows, features, |row, feature| {
            values[row * features + feature]
        })?;
        for row in values.chunks_exact_mut(features) {
            row.iter_mut().zip(&origin).for_each(|(x, o)| *x -= o);
        }
        Self::from_parts(values, origin)
    }

    /// Rebuilds data from its [`values`](Self::values) and [`origin`](Self::origin).
    pub fn from_parts(values: Vec<f64>, origin: Vec<f64>) -> Result<Self> {
        let features = origin.len();
        let chunks = values.chunks(chunk_rows(values.len() / features, features) * features);
        let squares = chunks.map(|chunk| vectorized!(simd => kernels::dot(simd, chunk, chunk)));
        let squares = squares.sum();
        Self::checked(values, origin, squares)
    }

    fn checked(values: Vec<f64>, origin: Vec<f64>, squares: f64) -> Result<Self> {
        let radius = (squares * origin.len() as f64 / values.len() as f64).sqrt();
        if !RADIUS_LIMITS.contains(&radius) {
            if !values.iter().all(|value| value.is_finite()) {
                return Err(Error::NotFinite);
            }
            if values.iter().any(|value| *value != 0.0) {
                return Err(Error::Invalid(format!(
                    "the spread of the data must lie between {:e} and {:e}: rescale it",
                    RADIUS_LIMITS.start, RADIUS_LIMITS.end
                )));
            }
        }
        Ok(Self {
            values,
            origin,
            radius,
        })
    }

    /// The number of rows, n.
    #[inline]
    pub fn rows(&self) -> usize {
        self.values.len() / self.features()
    }

    /// The number of columns, q.
    #[inline]
    pub fn features(&self) -> usize {
        self.origin.len()
    }

    /// One row, relative to the origin.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &[f64] {
        &self.values[index * self.features()..][..self.features()]
    }

    /// The squared distance between two rows.
    pub fn squared_distance(&self, a: usize, b: usize) -> f64 {
        vectorized!(simd => kernels::squared_distance(simd, self.row(a), self.row(b)))
    }

    /// Eight rows, relative to the origin.
    #[inline(always)]
    pub fn block(&self, indices: &[u32; LANES]) -> [&[f64]; LANES] {
        let mut rows = [&[][..]; LANES];
        for (row, index) in rows.iter_mut().zip(indices) {
            *row = self.row(*index as usize);
        }
        rows
    }

    /// Starts to fetch the first of some scattered rows, which the processor could not foresee.
    #[inline(always)]
    pub fn prefetch(&self, rows: impl Iterator<Item = usize>) {
        for row in rows.take(LANES * usize::from(self.values.len() > CACHED_VALUES)) {
            kernels::prefetch(&self.row(row)[..self.features().min(PREFETCHED_FEATURES)]);
        }
    }

    /// Starts to fetch eight rows in a row, if they are of a length at which that pays.
    #[inline(always)]
    pub fn prefetch_from(&self, first: usize) {
        if SIDE_BY_SIDE_FEATURES.contains(&self.features()) {
            self.prefetch(first..self.rows());
        }
    }

    /// All rows, relative to the origin.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// All rows as a matrix, relative to the origin.
    pub fn view(&self) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape((self.rows(), self.features()), &self.values).expect("whole rows")
    }

    /// The point that was subtracted from every row.
    pub fn origin(&self) -> &[f64] {
        &self.origin
    }

    /// The root mean square distance of the rows from the origin: the scale of all tolerances.
    pub fn radius(&self) -> f64 {
        self.radius
    }

    /// Refuses more clusters than there are distinct rows.
    pub fn check_distinct_rows(&self, clusters: usize, exec: &Exec) -> Result<()> {
        let mut distinct: Vec<&[f64]> = Vec::new();
        for chunk in self.chunks() {
            exec.check()?;
            for row in chunk.map(|row| self.row(row)) {
                let order =
                    |other: &&[f64]| (*other).partial_cmp(row).expect("the data are finite");
                if let Err(place) = distinct.binary_search_by(order) {
                    distinct.insert(place, row);
                }
                if distinct.len() >= clusters {
                    return Ok(());
                }
            }
        }
        Err(Error::Invalid(format!(
            "n_clusters={clusters} is more than the {} distinct row(s) among n_samples={}",
            distinct.len(),
            self.rows()
        )))
    }

    /// The rows in each item of a parallel pass.
    pub fn chunk_rows(&self) -> usize {
        chunk_rows(self.rows(), self.features())
    }

    /// The rows, split into the items of a parallel pass.
    pub fn chunks(
        &self,
    ) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator + Send {
        runs(0..self.rows(), self.chunk_rows())
    }
}

/// Enough items to balance threads, each long enough to hide its set-up and short enough to cancel.
pub(crate) fn chunk_rows(rows: usize, features: usize) -> usize {
    let values = (rows * features / 64).clamp(1 << 15, 1 << 20);
    (values / (features + LANES) + 1).next_multiple_of(4 * LANES)
}

/// The median of three rows: exact to subtract from whole numbers, and unmoved by one outlier.
fn choose_origin(
    rows: usize,
    features: usize,
    value: impl Fn(usize, usize) -> f64,
) -> Result<Vec<f64>> {
    if rows == 0 || features == 0 || rows > MAX_ROWS {
        return Err(Error::Invalid(format!(
            "the data must have 1 to {MAX_ROWS} rows and at least one column, got {rows} × {features}"
        )));
    }
    let median = |feature| {
        let [a, b, c] = [0, rows / 2, rows - 1].map(|row| value(row, feature));
        a.min(b).max(a.max(b).min(c))
    };
    Ok((0..features).map(median).collect())
}

/// Fills `out` with the first rows of `source` less `origin`, and returns their sum of squares.
#[inline(always)]
fn copy_relative<S: Simd, T: Copy + Into<f64>>(
    simd: S,
    source: ArrayView2<T>,
    origin: &[f64],
    out: &mut [f64],
) -> f64 {
    let features = origin.len();
    if let Some(source) = source.as_slice() {
        // Repeating the origin gives narrow data long inner loops too.
        let origin = origin.repeat(256_usize.div_ceil(features));
        for (out, source) in out
            .chunks_mut(origin.len())
            .zip(source.chunks(origin.len()))
        {
            for ((out, value), origin) in out.iter_mut().zip(source).zip(&origin) {
                *out = (*value).into() - origin;
            }
        }
    } else {
        // Short runs of a column keep both sides of a transposing copy in the cache.
        const RUN: usize = 64;
        for (index, out) in out.chunks_mut(RUN * features).enumerate() {
            let run = source.slice(s![index * RUN..index * RUN + out.len() / features, ..]);
            for (feature, column) in run.columns().into_iter().enumerate() {
                for (row, out) in out.chunks_exact_mut(features).enumerate() {
                    out[feature] = column[row].into() - origin[feature];
                }
            }
        }
    }
    kernels::dot(simd, out, out)
}
