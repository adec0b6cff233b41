//! From a hypothesis and a covariance to a statistic, and the direction in which it moves the rows.

use ndarray::{Array2, ArrayView1, Axis as Along, aview1};

use crate::Result;
use crate::compute::exec::cached;
use crate::compute::products;
use crate::explore::selection::Selection;
use crate::explore::tester::{Comparison, Statistic, Tester};
use crate::inference::census::Moments;
use crate::inference::law::Law;
use crate::inference::shape::{self, Axes, Axis};
use crate::inference::spread::Variance;
use crate::inference::{Outcome, Remark, Scale};
use crate::line::Cloud;

impl Tester<'_, '_> {
    /// Tests several features at once.
    pub fn together(&self, comparison: &Comparison) -> Result<Outcome> {
        let (request, contrast) = (self.request, comparison.contrast);
        let (tested, matrix) = (request.tested, comparison.matrix);
        let difference = |position: usize| contrast.difference[tested[position]];
        let estimate = matrix
            .shape
            .df
            .map(|df| matrix.factor(self.exec).map(|factor| (factor, df)))
            .transpose()?;
        let given = match request.scale {
            Scale::Given { factor, .. } => factor,
            Scale::Compared(_) => None,
        };
        let own = estimate.as_ref().map(|(factor, _)| factor);
        let df = given
            .or(own)
            .map_or(tested.len(), |factor| factor.pivots().len());
        let all: Vec<_> = (0..tested.len()).collect();
        let (pivots, (length, solution)) = match own.or(given) {
            Some(factor) => (factor.pivots(), factor.solve(difference)),
            None => (&all[..], (f64::NAN, Vec::new())),
        };
        if df == 0 && (given.is_some() || !tested.iter().any(|feature| self.varies(*feature))) {
            return Ok(Outcome::constant(f64::NAN));
        } else if pivots.is_empty() {
            return Ok(Outcome::constant_here(tested.len()));
        } else if let (None, Some((factor, df))) = (given, &estimate) {
            shape::check_rank(factor, *df, false)?;
        }
        let mut direction = matrix.regress(&contrast.difference, pivots, &solution);
        let mut distance = shape::normalize(&mut direction);
        if distance == 0.0 {
            return Ok(Outcome::no_difference(df));
        }
        // The default also needs the rows' discriminant scores, whose means differ by `length`.
        let mut vectors = Array2::zeros((
            1 + usize::from(comparison.spread.is_some()),
            direction.len(),
        ));
        vectors.row_mut(0).assign(&ndarray::aview1(&direction));
        if comparison.spread.is_some() {
            for (position, weight) in pivots.iter().zip(&solution) {
                vectors[[1, tested[*position]]] = weight / length;
            }
        }
        let mut projections = products::project(self.data, vectors.view(), self.exec)?;
        let rows = self.data.rows();
        let (mut length, variance) = match (&comparison.spread, given, request.scale) {
            (Some(spread), ..) => {
                let scores = &projections.as_slice().expect("a new array")[rows..];
                let moments = Moments::of(scores, self.clustering.partition(), self.exec)?;
                (length, spread.variance(&moments, 0, matrix.whitened(1.0)))
            }
            (_, Some(factor), _) => (factor.solve(difference).0, 1.0.into()),
            (.., scale) => {
                let squares = all
                    .iter()
                    .map(|i| difference(*i).powi(2) / scale.variances()[*i]);
                (squares.sum::<f64>().sqrt(), 1.0.into())
            }
        };
        let mut bend = 0.0;
        if let (Some(cuts), Some(factor)) = (&comparison.cuts, own) {
            let score = |vector: ArrayView1<f64>| vector.dot(&vectors.row(1));
            let covariances = (&direction[..], variance.value * distance / length);
            bend = cuts.shortfall(score, covariances, contrast.scale * variance.value.sqrt());
            if bend > 0.0 {
                let normal = &cuts.normal * (bend / variance.value).sqrt();
                (length, direction) = matrix.bent(factor, &contrast.difference, normal.view());
                distance = shape::normalize(&mut direction);
                if pivots.len() < direction.len() {
                    projections = self.project(aview1(&direction))?;
                }
            }
        }
        let projection = &projections.as_slice().expect("a new array")[..rows];
        let value = length / (contrast.scale * variance.value.sqrt());
        let statistic = Statistic {
            value,
            df,
            standard_error: None,
            shape_factor: variance.value,
            bend,
            variance,
            direction: &direction,
            rows: (projection, Cloud::of(projection)),
            speed: distance / value,
        };
        let mut outcome = self.along(comparison, comparison.selection.as_ref(), statistic)?;
        if df < tested.len() {
            outcome.remarks.insert(Remark::Collinear {
                df,
                tested: tested.len(),
            });
        }
        if let Some(spread) = comparison
            .spread
            .as_ref()
            .filter(|_| !matrix.shape.whitened)
            && Law::new(spread.largest_statistic(contrast), df, None)
                .log_naive_pvalue()
                .exp()
                > 0.01
        {
            outcome.remarks.insert(Remark::TooManyFeatures);
        }
        Ok(outcome)
    }

    /// Tests the feature at a position among those tested.
    pub fn one_feature(
        &self,
        comparison: &Comparison,
        selection: &dyn Selection,
        position: usize,
        axis: &Axis,
        rows: (&[f64], Cloud),
    ) -> Result<Outcome> {
        let (contrast, feature) = (comparison.contrast, self.request.tested[position]);
        let difference = contrast.difference[feature];
        let variance = self.variance(comparison, position, axis);
        if !self.varies(feature) || (variance.value == 0.0 && comparison.spread.is_none()) {
            return Ok(Outcome::constant(difference));
        } else if axis.scatter == 0.0 || variance.value == 0.0 {
            return Ok(Outcome::constant_here(1));
        }
        let normal = comparison
            .cuts
            .as_ref()
            .map_or(0.0, |cuts| cuts.normal[feature]);
        let (shape_factor, scatter) = (
            variance.value / axis.scatter,
            axis.scatter + axis.bend * normal * normal,
        );
        let standard_error = contrast.scale * (variance.value * (scatter / axis.scatter)).sqrt();
        let statistic = Statistic {
            value: difference / standard_error,
            df: 1,
            standard_error: Some(standard_error),
            shape_factor,
            bend: axis.bend * shape_factor,
            variance,
            direction: &axis.direction,
            rows,
            speed: standard_error * (axis.length / scatter),
        };
        self.along(comparison, selection, statistic)
    }

    /// Bends the axes of the features from a position on, where the comparison's cuts call for it.
    pub fn bend(&self, comparison: &Comparison, first: usize, axes: &mut Axes) -> Result<()> {
        let Some(cuts) = &comparison.cuts else {
            return Ok(());
        };
        let normal = cuts.normal.as_slice().expect("a new array");
        for (index, axis) in axes.axes.iter_mut().enumerate() {
            let feature = self.request.tested[first + index];
            let variance = self.variance(comparison, first + index, axis).value;
            let (factor, error) = (
                variance / axis.scatter,
                comparison.contrast.scale * variance.sqrt(),
            );
            let covariances = (&axis.direction[..], factor * axis.length);
            let bend = cuts.shortfall(|vector| vector[feature], covariances, error);
            if bend > 0.0 && factor > 0.0 {
                let on_normal = cached(&comparison.on_normal, || self.project(cuts.normal.view()))?;
                let on_normal = on_normal.as_slice().expect("a new array");
                let rows = axes
                    .projections
                    .row_mut(index)
                    .into_slice()
                    .expect("a new array");
                axis.add(feature, bend / factor, normal, (rows, on_normal));
                axes.clouds[index] = Cloud::of(rows);
            }
        }
        Ok(())
    }

    /// The variance of one feature, before any bend.
    fn variance(&self, comparison: &Comparison, position: usize, axis: &Axis) -> Variance {
        match (self.request.scale, &comparison.spread) {
            (Scale::Compared(census), Some(spread)) => {
                let feature = self.request.tested[position];
                spread.variance(
                    &census.moments,
                    feature,
                    comparison.matrix.whitened(axis.scatter),
                )
            }
            (scale, _) => scale.variances()[position].into(),
        }
    }

    fn project(&self, vector: ArrayView1<f64>) -> Result<Array2<f64>> {
        products::project(self.data, vector.insert_axis(Along(0)), self.exec)
    }

    /// The origin lies among the rows, so a constant column is 0.
    fn varies(&self, feature: usize) -> bool {
        self.data.view().column(feature).iter().any(|x| *x != 0.0)
    }
}
