//! One test: line → truncation set → law.

use std::sync::OnceLock;

use ndarray::Array2;

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::explore::ends;
use crate::explore::selection::{Clustering, Goal, Selection, Settings};
use crate::inference::law::Law;
use crate::inference::population::Cuts;
use crate::inference::shape::Matrix;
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
    pub spread: Option<Spread<'a>>,
    /// The cuts that may bend it, and the rows' projections on their normal.
    pub cuts: Option<Cuts>,
    pub on_normal: OnceLock<Array2<f64>>,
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
pub struct Statistic<'a> {
    pub value: f64,
    pub df: usize,
    /// For one feature.
    pub standard_error: Option<f64>,
    pub shape_factor: f64,
    /// The multiple of ggᵀ in Σ.
    pub bend: f64,
    pub variance: Variance,
    pub direction: &'a [f64],
    /// The rows' projections on `direction`, and their summary.
    pub rows: (&'a [f64], Cloud),
    pub speed: f64,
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

    /// Explores the line of a statistic, and restricts its law to the set.
    pub fn along(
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
