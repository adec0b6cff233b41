//! Tests on any clustering: hypothesis → line → truncation set → law.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::products;
use crate::explore::ends;
use crate::explore::selection::{Clustering, Conditioning, Goal, Selection, Settings};
use crate::inference::hypothesis::{self, Joint};
use crate::inference::law::Law;
use crate::inference::{Covariance, Features, Outcome, Remark, Remarks, Request, confidence, ties};
use crate::line::{Cloud, Contrast, Line};
use crate::{Error, Result};

/// The numbers held at once for a batch of comparisons, and for a batch of features.
const BATCH_VALUES: usize = 1 << 23;
/// A test is worth a thread even on few rows.
const WORK_PER_TEST: usize = 100_000;

/// A unit direction, the rows' projections on it, and their summary.
type Axis<'a> = (&'a [f64], &'a [f64], Cloud);

/// One comparison, ready for any line.
struct Prepared<'a> {
    contrast: &'a Contrast<'a>,
    selection: Box<dyn Selection + 'a>,
}

/// Runs the tests, and returns what `keep` makes of each, by comparison and then by feature.
pub fn run<T: Send>(
    clustering: &dyn Clustering,
    request: &Request,
    asked: Settings,
    exec: &Exec,
    keep: impl Fn(Outcome, &Contrast) -> T + Sync,
) -> Result<Vec<T>> {
    let settings = Settings {
        conditioning: conditioning(clustering, asked.conditioning)?,
        ..asked
    };
    let tester = Tester {
        data: clustering.data(),
        ties: ties::Ties::of(clustering.data(), exec)?,
        request,
        exec,
    };
    let joint = (!request.separately && request.features.tested.len() > 1)
        .then(|| Joint::new(request.features, request.source))
        .transpose()?;
    let mut remarks = Remarks::new();
    if settings.conditioning != asked.conditioning {
        remarks.insert(Remark::NotConverged);
    }
    let tested = joint.as_ref().map_or(1, |_| request.features.tested.len());
    if request.source.holdout_df().is_some_and(|df| df < 50.0) && tested < tester.data.features() {
        remarks.insert(Remark::SmallHoldout);
    }
    let keep = |mut outcome: Outcome, prepared: &Prepared| {
        exec.advance();
        outcome.remarks.extend(&remarks);
        if (1..tested).contains(&outcome.df) {
            outcome.remarks.insert(Remark::Collinear {
                df: outcome.df,
                tested,
            });
        }
        keep(outcome, prepared.contrast)
    };
    let mut kept = Vec::new();
    for batch in request.comparisons.chunks(tester.batch()) {
        let work = tester.work(batch.len());
        let contrasts = exec.map(batch.iter(), work, |sides| {
            Ok(hypothesis::contrast(
                clustering.partition(),
                sides,
                request.row_covariance,
            ))
        })?;
        let prepared = exec.map(contrasts.iter(), work, |contrast| {
            let selection = clustering.selection(contrast, settings, exec)?;
            Ok(Prepared {
                contrast,
                selection,
            })
        })?;
        kept.extend(match &joint {
            Some(joint) => exec.map(prepared.iter(), work, |prepared| {
                Ok(keep(tester.together(prepared, joint)?, prepared))
            })?,
            None => tester.separately(&prepared, &keep)?,
        });
    }
    Ok(kept)
}

struct Tester<'a, 'r> {
    data: &'a Data,
    ties: ties::Ties,
    request: &'a Request<'r>,
    exec: &'a Exec<'a>,
}

impl Tester<'_, '_> {
    fn batch(&self) -> usize {
        (BATCH_VALUES / (self.data.rows() + self.data.features())).max(8)
    }

    fn work(&self, tests: usize) -> usize {
        tests.saturating_mul(self.data.values().len() + WORK_PER_TEST)
    }

    /// Tests several features at once.
    fn together(&self, prepared: &Prepared, joint: &Joint) -> Result<Outcome> {
        let (contrast, df) = (prepared.contrast, joint.independent.len());
        let (length, mut direction) = joint.solve(&contrast.difference);
        if df == 0 {
            return Ok(Outcome::constant(f64::NAN));
        } else if length == 0.0 {
            return Ok(Outcome::no_difference(df));
        }
        let statistic = length / contrast.scale;
        let speed = normalize(&mut direction) / statistic;
        let projection = products::project(self.data, row_vector(&direction), self.exec)?;
        let projection = projection.as_slice().expect("one row");
        let axis = (&direction[..], projection, Cloud::of(projection));
        self.along(prepared, axis, speed, (statistic, df), None)
    }

    /// Tests each feature by itself. A feature's direction serves every comparison.
    fn separately<T: Send>(
        &self,
        prepared: &[Prepared],
        keep: &(impl Fn(Outcome, &Prepared) -> T + Sync),
    ) -> Result<Vec<T>> {
        let (features, (n, q)) = (self.request.features, self.data.view().dim());
        self.request.source.check_rank(1, 1)?;
        let mut kept: Vec<Vec<T>> = prepared.iter().map(|_| Vec::new()).collect();
        for first in (0..features.tested.len()).step_by(self.batch()) {
            let positions = first..features.tested.len().min(first + self.batch());
            let mut directions = vec![0.0; positions.len() * q];
            let columns = directions.chunks_mut(q).zip(positions.clone());
            let lengths: Vec<_> = columns
                .map(|(direction, position)| {
                    features.add_column(position, 1.0, direction);
                    normalize(direction)
                })
                .collect();
            let projections = self.project_features(positions.clone(), &directions)?;
            let projections = projections.as_slice().expect("a new array");
            let lines: Vec<&[f64]> = projections.chunks(n).collect();
            let clouds: Vec<_> = lines.iter().map(|line| Cloud::of(line)).collect();
            let on_lines =
                self.exec
                    .map(prepared.iter(), self.work(prepared.len()), |prepared| {
                        let contrast = prepared.contrast;
                        let selections = prepared.selection.on_lines(&lines)?.into_iter();
                        Ok(selections
                            .map(|selection| Prepared {
                                contrast,
                                selection,
                            })
                            .collect::<Vec<_>>())
                    })?;
            let tests = 0..positions.len() * prepared.len();
            let results = self
                .exec
                .map(tests.clone(), self.work(tests.len()), |test| {
                    let (index, comparison) = (test / prepared.len(), test % prepared.len());
                    let prepared = on_lines[comparison]
                        .get(index)
                        .unwrap_or(&prepared[comparison]);
                    let axis = (&directions[index * q..][..q], lines[index], clouds[index]);
                    let outcome =
                        self.one_feature(prepared, first + index, axis, lengths[index])?;
                    Ok(keep(outcome, prepared))
                })?;
            for (test, result) in results.into_iter().enumerate() {
                kept[test % prepared.len()].push(result);
            }
        }
        Ok(kept.into_iter().flatten().collect())
    }

    fn project_features(&self, positions: Range<usize>, directions: &[f64]) -> Result<Array2<f64>> {
        let Features {
            tested, covariance, ..
        } = self.request.features;
        let shape = (positions.len(), self.data.features());
        if let Covariance::Rows(_) = covariance {
            let directions = ArrayView2::from_shape(shape, directions).expect("whole rows");
            return products::project(self.data, directions, self.exec);
        }
        let value = |(index, row)| self.data.row(row)[tested[positions.start + index]];
        Ok(Array2::from_shape_fn((shape.0, self.data.rows()), value))
    }

    fn one_feature(
        &self,
        prepared: &Prepared,
        position: usize,
        axis: Axis,
        column_length: f64,
    ) -> Result<Outcome> {
        let (contrast, features) = (prepared.contrast, self.request.features);
        let (feature, deviation) = (
            features.tested[position],
            features.variance(position).sqrt(),
        );
        let difference = contrast.difference[feature];
        if deviation == 0.0 || self.data.view().column(feature).iter().all(|x| *x == 0.0) {
            return Ok(Outcome::constant(difference));
        }
        let standard_error = contrast.scale * deviation;
        let speed = contrast.scale * column_length / deviation;
        let statistic = (difference / standard_error, 1);
        self.along(prepared, axis, speed, statistic, Some(standard_error))
    }

    fn along(
        &self,
        prepared: &Prepared,
        (direction, projection, cloud): Axis,
        speed: f64,
        (statistic, df): (f64, usize),
        standard_error: Option<f64>,
    ) -> Result<Outcome> {
        let unit = self.data.radius() / (speed * prepared.contrast.spread);
        if !(statistic.abs() < 1e100 && (1e-100..1e100).contains(&unit)) {
            return Err(Error::Invalid(format!(
                "cov and row_cov are out of all proportion to the data: the statistic is {statistic:e}"
            )));
        }
        let line = Line {
            direction,
            projection,
            cloud,
            speed,
            start: if df == 1 {
                f64::NEG_INFINITY
            } else {
                -statistic
            },
            unit,
            grain: self.ties.grain / (speed * prepared.contrast.fastest),
        };
        let law = Law::new(statistic, df, self.request.source.holdout_df());
        let levels = standard_error.map_or(&[][..], |_| self.request.levels);
        let standard_error = standard_error.unwrap_or(f64::NAN);
        let mut explorer = prepared.selection.explorer(line)?;
        explorer.refine(&law, Goal::Pvalue)?;
        let found = explorer.truncation();
        let tie = self.ties.on_edge(found, line).then_some(Remark::Tie);
        let mut outcome = Outcome::new(&law, found, standard_error, tie);
        if !outcome.is_void() {
            for alpha in levels.iter().map(|level| 1.0 - level) {
                let interval = ends::sharpen(explorer.as_mut(), &law, alpha)?;
                let log_pvalue = outcome.log_pvalue_bounds.1;
                let interval =
                    confidence::in_feature_units(interval, standard_error, log_pvalue, alpha);
                outcome.interval.get_or_insert(interval);
            }
        }
        outcome.truncation = explorer.truncation().clone();
        Ok(outcome)
    }
}

/// The event that a test conditions on, when `asked` for one.
pub fn conditioning(clustering: &dyn Clustering, asked: Conditioning) -> Result<Conditioning> {
    match (clustering.conditionings().contains(&asked), asked) {
        (true, _) => Ok(asked),
        (false, Conditioning::Labels) => Ok(Conditioning::Path),
        (false, Conditioning::Path) => Err(Error::Invalid(
            "conditioning must be 'labels' here, got 'path': only KMeans has one, and hard \
             HPDKMeans under a flat metric"
                .into(),
        )),
    }
}

/// Scales a vector to length 1, unless it is 0, and returns the length it had.
fn normalize(vector: &mut [f64]) -> f64 {
    let length = vector.iter().map(|x| x * x).sum::<f64>().sqrt();
    if length > 0.0 {
        vector.iter_mut().for_each(|x| *x /= length);
    }
    length
}

fn row_vector(values: &[f64]) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((1, values.len()), values).expect("one row")
}
