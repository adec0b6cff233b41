//! Σ up to a factor, which may differ between comparisons, and the directions that it gives.

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView1, ArrayView2, ArrayView3, CowArray, Ix3, s};

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::factor::Factor;
use crate::compute::{kernels, products};
use crate::line::Cloud;
use crate::{Error, Result, vectorized};

/// The shapes of a request. They are sums of a few parts, such as the clusters' own scatter.
#[derive(Clone, Copy)]
pub struct Shapes<'a> {
    /// For each part and tested feature, that row of the part. A diagonal Σ has no parts.
    pub parts: ArrayView3<'a, f64>,
    /// The inner products of those rows with every row of the data, if the caller has them.
    pub projections: Option<ArrayView3<'a, f64>>,
    /// The distinct shapes.
    pub distinct: &'a [Shape],
    /// The shape of each comparison.
    pub of_comparison: &'a [usize],
    /// What each comparison adds to it. It may be empty, if none adds anything.
    pub blends: &'a [Blend],
}

/// Some more parts, each with a weight: the scatter of the populations that a comparison cuts.
pub struct Blend {
    /// The parts and their weights.
    pub parts: Vec<(usize, f64)>,
    /// Their weighted degrees of freedom.
    pub df: f64,
}

/// The sum of some parts, and of the outer product of each gap with itself.
pub struct Shape {
    /// The parts.
    pub parts: Vec<usize>,
    /// One row for each, scaled so as to add the scatter between the parts' means.
    pub gaps: Array2<f64>,
    /// Its degrees of freedom, if it was estimated from the clustered rows.
    pub df: Option<usize>,
    /// Whether it is the scatter of just the rows compared, by generalised least squares.
    pub whitened: bool,
}

/// One shape, on the tested features.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    /// The shape.
    pub shape: &'a Shape,
    /// What its comparison adds to it.
    pub blend: &'a Blend,
    parts: ArrayView3<'a, f64>,
    tested: &'a [usize],
}

/// The projections of the data on the parts' rows for some features, and on one shape's gaps.
pub struct Projected<'a> {
    /// By part, feature and row.
    pub parts: ArrayView3<'a, f64>,
    /// By gap and row.
    pub gaps: ArrayView2<'a, f64>,
}

/// The direction in which the test of one feature moves rows.
pub struct Axis {
    /// A unit vector.
    pub direction: Vec<f64>,
    /// The shape's entry for the feature itself, before any bend.
    pub scatter: f64,
    /// The length of its column.
    pub length: f64,
    /// The multiple of ggᵀ that was added to the shape.
    pub bend: f64,
}

impl Axis {
    /// Adds `bend` times ggᵀ to the shape of a feature. `rows` are the projections on the axis, and
    /// `on_normal` those on g.
    pub fn add(&mut self, feature: usize, bend: f64, normal: &[f64], rows: (&mut [f64], &[f64])) {
        let weight = bend * normal[feature] / self.length;
        let add = |sum: &mut [f64], term| vectorized!(simd => kernels::add_scaled(simd, sum, term, weight));
        add(&mut self.direction, normal);
        add(rows.0, rows.1);
        let stretch = normalize(&mut self.direction);
        let shrink = stretch.recip();
        rows.0.iter_mut().for_each(|row| *row *= shrink);
        (self.length, self.bend) = (self.length * stretch, bend);
    }
}

/// The axes of some features, and how the rows lie along them.
pub struct Axes {
    /// One for each feature.
    pub axes: Vec<Axis>,
    /// By feature and row.
    pub projections: Array2<f64>,
    /// One for each feature.
    pub clouds: Vec<Cloud>,
}

impl<'a> Shapes<'a> {
    /// The shape of a comparison.
    pub fn matrix<'s>(&'s self, comparison: usize, tested: &'s [usize]) -> Matrix<'s> {
        static NONE: Blend = Blend {
            parts: Vec::new(),
            df: 0.0,
        };
        Matrix {
            shape: &self.distinct[self.of_comparison[comparison]],
            blend: self.blends.get(comparison).unwrap_or(&NONE),
            parts: self.parts.view(),
            tested,
        }
    }

    /// The projections of the data on every part's rows for some tested features.
    pub fn project(
        &self,
        data: &Data,
        positions: Range<usize>,
        exec: &Exec,
    ) -> Result<CowArray<'a, f64, Ix3>> {
        if let Some(projections) = self.projections {
            return Ok(projections.slice_move(s![.., positions, ..]).into());
        }
        let rows = self.parts.slice(s![.., positions, ..]);
        let (parts, count, features) = rows.dim();
        let rows = rows
            .to_shape((parts * count, features))
            .expect("as many values");
        let projections = products::project(data, rows.view(), exec)?;
        let by_part: Array3<f64> = projections
            .into_shape_with_order((parts, count, data.rows()))
            .expect("a new array");
        Ok(by_part.into())
    }
}

impl Matrix<'_> {
    /// The variance by generalised least squares, if there is one, from a sum of squares in the shape.
    pub fn whitened(&self, scatter: f64) -> Option<f64> {
        let df = self.shape.df.filter(|_| self.shape.whitened)?;
        Some(scatter / (df as f64 + self.blend.df))
    }

    fn weighted_parts(&self) -> impl Iterator<Item = (usize, f64)> {
        let own = self.shape.parts.iter().map(|part| (*part, 1.0));
        own.chain(self.blend.parts.iter().copied())
    }

    fn entry(&self, position: usize, feature: usize) -> f64 {
        let parts = (self.weighted_parts())
            .map(|(part, share)| share * self.parts[[part, position, feature]]);
        let (gaps, own) = (&self.shape.gaps, self.tested[position]);
        parts
            .chain((0..gaps.nrows()).map(|gap| gaps[[gap, own]] * gaps[[gap, feature]]))
            .sum()
    }

    /// Adds `weight` times a tested feature's row to `sum`. `parts` and `gaps` hold that row's
    /// terms: the vectors themselves, or their projections.
    fn add_row(
        &self,
        feature: usize,
        weight: f64,
        parts: ArrayView2<f64>,
        gaps: ArrayView2<f64>,
        sum: &mut [f64],
    ) {
        let own = (self.weighted_parts()).map(|(part, share)| (parts.row(part), share * weight));
        let between = gaps.rows().into_iter().zip(self.shape.gaps.column(feature));
        for (term, weight) in own.chain(between.map(|(gap, share)| (gap, weight * share))) {
            let term = term.as_slice().expect("rows are contiguous");
            vectorized!(simd => kernels::add_scaled(simd, sum, term, weight));
        }
    }

    fn add_column(&self, position: usize, weight: f64, sum: &mut [f64]) {
        let (feature, parts) = (
            self.tested[position],
            self.parts.slice(s![.., position, ..]),
        );
        if self.shape.parts.is_empty() {
            sum[feature] += weight;
        }
        self.add_row(feature, weight, parts, self.shape.gaps.view(), sum);
    }

    /// The factor of the tested features' own block.
    pub fn factor(&self, exec: &Exec) -> Result<Factor> {
        Factor::new(
            self.tested.len(),
            |i, j| self.entry(i, self.tested[j]),
            exec,
        )
    }

    /// The vector Σ_·J Σ_JJ⁻¹ m_J, from the `solution` Σ_JJ⁻¹ m_J on the `pivots`.
    pub fn regress(&self, difference: &[f64], pivots: &[usize], solution: &[f64]) -> Vec<f64> {
        let mut direction = vec![0.0; difference.len()];
        if pivots.len() < difference.len() {
            for (position, weight) in pivots.iter().zip(solution) {
                self.add_column(*position, *weight, &mut direction);
            }
        }
        // On the solved features it is the difference itself, free of the solution's rounding.
        for feature in pivots.iter().map(|position| self.tested[*position]) {
            direction[feature] = difference[feature];
        }
        direction
    }

    /// The length of a difference, and its `regress`, under the shape plus the outer product of
    /// `extra` with itself. `factor` is the shape's own (Sherman and Morrison).
    pub fn bent(
        &self,
        factor: &Factor,
        difference: &[f64],
        extra: ArrayView1<f64>,
    ) -> (f64, Vec<f64>) {
        let features = || {
            factor
                .pivots()
                .iter()
                .map(|position| self.tested[*position])
        };
        let (_, plain) = factor.solve(|position| difference[self.tested[position]]);
        let (reach, against) = factor.solve(|position| extra[self.tested[position]]);
        let product: f64 = features().zip(&plain).map(|(j, x)| extra[j] * x).sum();
        let share = product / (1.0 + reach * reach);
        let solution = Vec::from_iter(plain.iter().zip(against).map(|(x, y)| x - share * y));
        let mut direction = self.regress(difference, factor.pivots(), &solution);
        direction
            .iter_mut()
            .zip(extra)
            .for_each(|(x, extra)| *x += share * extra);
        features().for_each(|j| direction[j] = difference[j]);
        let squared: f64 = features()
            .zip(&solution)
            .map(|(j, x)| difference[j] * x)
            .sum();
        (squared.sqrt(), direction)
    }

    /// The axes of some tested features, from the `projected` terms if there are any.
    pub fn axes(
        &self,
        data: &Data,
        positions: Range<usize>,
        projected: Option<Projected>,
        exec: &Exec,
    ) -> Result<Axes> {
        let axis = |position| {
            let mut direction = vec![0.0; data.features()];
            self.add_column(position, 1.0, &mut direction);
            Axis {
                scatter: direction[self.tested[position]],
                length: normalize(&mut direction),
                direction,
                bend: 0.0,
            }
        };
        let axes: Vec<_> = positions.clone().map(axis).collect();
        let (tested, shape) = (&self.tested[positions], (axes.len(), data.rows()));
        let projections = if let Some(Projected { parts, gaps }) = projected {
            let mut projections = Array2::zeros(shape);
            for (index, mut sum) in projections.rows_mut().into_iter().enumerate() {
                let (parts, sum) = (
                    parts.slice(s![.., index, ..]),
                    sum.as_slice_mut().expect("a new array"),
                );
                if axes[index].length > 0.0 {
                    self.add_row(tested[index], axes[index].length.recip(), parts, gaps, sum);
                }
            }
            projections
        } else if self.shape.parts.is_empty() {
            Array2::from_shape_fn(shape, |(index, row)| data.row(row)[tested[index]])
        } else {
            let directions = Array2::from_shape_fn((axes.len(), data.features()), |(index, j)| {
                axes[index].direction[j]
            });
            products::project(data, directions.view(), exec)?
        };
        let lines = projections
            .as_slice()
            .expect("a new array")
            .chunks(data.rows());
        Ok(Axes {
            clouds: lines.map(Cloud::of).collect(),
            axes,
            projections,
        })
    }
}

/// Refuses an estimate on `df` degrees of freedom that its features use up. One that is `held_out`
/// needs none to spare.
pub fn check_rank(factor: &Factor, df: usize, held_out: bool) -> Result<()> {
    if factor.pivots().len() < df || (held_out && factor.varying() <= df) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "too few rows to estimate the covariance of the tested features: the estimate has {df} \
         degree(s) of freedom, and they leave none over. Test fewer features with features=, one \
         at a time with test_features, or give a known covariance as cov="
    )))
}

/// Scales a vector to length 1, unless it is 0, and returns the length it had.
pub fn normalize(vector: &mut [f64]) -> f64 {
    let length = vectorized!(simd => kernels::dot(simd, vector, vector)).sqrt();
    if length > 0.0 {
        let scale = length.recip();
        vector.iter_mut().for_each(|x| *x *= scale);
    }
    length
}
