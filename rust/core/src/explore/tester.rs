//! One test: hypothesis → line → truncation set → law.

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView1, Axis as Along, aview1};

use crate::compute::data::Data;
use crate::compute::exec::{Exec, cached};
use crate::compute::products;
use crate::explore::ends;
use crate::explore::selection::{Clustering, Goal, Selection, Settings};
use crate::inference::census::Moments;
use crate::inference::law::Law;
use crate::inference::population::Cuts;
use crate::inference::shape::{self, Axes, Axis, Matrix};
use crate::inference::spread::{Spread, Variance};
use crate::inference::ties::Ties;
use crate::inference::{Outcome, Remark, Request, Scale, coarse, confidence};
use crate::line::{Cloud, Contrast, Line};
use crate::{Error, Result};

/// Copied rows get a remark once they raise the variance by this factor.
const NOTABLE_COPIES: f64 = 1.1;

/// What the tests of one request share.
pub struct Tester<'a, 'r> {
    pub clustering: &'a dyn Clustering,
    pub data: &'a Data,
    pub request: &'a Request<'r>,
    pub exec: &'a Exec<'a>,
    ties: Ties,
}

/// One comparison, ready for any line.
pub struct Comparison<'a> {
    pub contrast: &'a Contrast<'a>,
    pub selection: Box<dyn Selection + 'a>,
    /// Its place among the request's distinct shapes.
    pub shape: usize,
    pub matrix: Matrix<'a>,
    /// For the default covariance.
    spread: Option<Spread<'a>>,
    /// The cuts that may bend it, and the rows' projections on their normal.
    cuts: Option<Cuts>,
    on_normal: OnceLock<Array2<f64>>,
    /// The size of log p that coarse data could explain.
    coarse: f64,
}

impl Comparison<'_> {
    /// Whether its axes serve every comparison with the same shape.
    pub fn shares_axes(&self) -> bool {
        self.cuts.is_none() && self.matrix.blend.parts.is_empty()
    }
}

/// What a hypothesis and a covariance make of the data.
struct Statistic<'a> {
    value: f64,
    df: usize,
    /// For one feature.
    standard_error: Option<f64>,
    shape_factor: f64,
    /// The multiple of ggᵀ in Σ.
    bend: f64,
    variance: Variance,
    direction: &'a [f64],
    /// The rows' projections on `direction`, and their summary.
    rows: (&'a [f64], Cloud),
    speed: f64,
}

impl<'a, 'r> Tester<'a, 'r> {
    pub fn new(
        clustering: &'a dyn Clustering,
        request: &'a Request<'r>,
        exec: &'a Exec,
    ) -> Result<Self> {
        let data = clustering.data();
        Ok(Self {
            clustering,
            data,
            request,
            exec,
            ties: Ties::of(data, exec)?,
        })
    }

    pub fn comparison<'c>(
        &'c self,
        contrast: &'c Contrast,
        index: usize,
        settings: Settings,
    ) -> Result<Comparison<'c>> {
        let partition = self.clustering.partition();
        let (mut spread, mut cuts) = (None, None);
        if let Scale::Compared(census) = self.request.scale {
            let own = Spread::new(contrast, partition, census, self.request.row_covariance);
            let populations = census.populations(self.data, partition, self.exec)?;
            cuts =
                populations.cuts(self.data, partition, (contrast.sides, own.level), self.exec)?;
            spread = Some(own);
        }
        let copies = spread.as_ref().map_or(1.0, |spread| spread.copies);
        Ok(Comparison {
            contrast,
            selection: self.clustering.selection(contrast, settings, self.exec)?,
            shape: self.request.shapes.of_comparison[index],
            matrix: self.request.shapes.matrix(index, self.request.tested),
            spread,
            cuts,
            on_normal: OnceLock::new(),
            coarse: coarse::explained(
                self.data,
                partition,
                contrast.sides,
                self.ties.repeats,
                copies,
            ),
        })
    }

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

    fn along(
        &self,
        comparison: &Comparison,
        selection: &dyn Selection,
        statistic: Statistic,
    ) -> Result<Outcome> {
        let Statistic {
            value,
            df,
            speed,
            direction,
            rows: (projection, cloud),
            ..
        } = statistic;
        let unit = self.data.radius() / (speed * comparison.contrast.spread);
        if !(value.abs() < 1e100 && (1e-100..1e100).contains(&unit)) {
            return Err(Error::Invalid(format!(
                "cov and row_cov are out of all proportion to the data: the statistic is {value:e}"
            )));
        }
        let start = if df == 1 { f64::NEG_INFINITY } else { -value };
        let line = Line {
            direction,
            projection,
            cloud,
            speed,
            start,
            unit,
        };
        let law = Law::new(value, df, self.request.scale.holdout_df());
        let levels = statistic
            .standard_error
            .map_or(&[][..], |_| self.request.levels);
        let standard_error = statistic.standard_error.unwrap_or(f64::NAN);
        let mut explorer = selection.explorer(line)?;
        explorer.refine(&law, Goal::Pvalue)?;
        let found = explorer.truncation();
        let tie = self.ties.on_edge(found, line).then_some(Remark::Tie);
        let coarse =
            comparison.coarse > 0.0 && -found.log_pvalue_bounds(&law).1 < comparison.coarse;
        let void = coarse.then_some(Remark::Coarse).or(tie);
        let mut outcome = Outcome::new(&law, found, standard_error, void);
        if !outcome.is_void() {
            // One direction cannot suit two cut populations.
            let several = comparison.matrix.blend.parts.len() > 1;
            if (statistic.variance.in_tail || several) && df == 1 {
                outcome.allow_for_misfit(&law, found, statistic.variance.lopsided || several);
            }
            for alpha in levels.iter().map(|level| 1.0 - level) {
                let interval = ends::sharpen(explorer.as_mut(), &law, alpha)?;
                let log_pvalue = outcome.log_pvalue_bounds.1;
                let interval =
                    confidence::in_feature_units(interval, standard_error, log_pvalue, alpha);
                outcome.interval.get_or_insert(interval);
            }
        }
        if comparison
            .spread
            .as_ref()
            .is_some_and(|spread| spread.copies > NOTABLE_COPIES)
        {
            outcome.remarks.insert(Remark::Copies);
        }
        outcome.shape_factor = statistic.shape_factor;
        if let Some(cuts) = comparison.cuts.as_ref().filter(|_| statistic.bend > 0.0) {
            outcome.bend = (&cuts.normal * statistic.bend.sqrt()).to_vec();
        }
        outcome.truncation = explorer.truncation().clone();
        Ok(outcome)
    }
}
