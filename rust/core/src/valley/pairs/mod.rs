//! The valley test of pairs of clusters.

mod binomial;
mod bridge;
mod contacts;
mod histogram;
mod sweep;
mod tube;
mod windows;

use ndarray::Array2;

pub use histogram::{BIN_WIDTH, BINS, FIRST_EDGE, Histogram};

use self::contacts::{Contacts, Slopes};
use self::tube::Tube;
use self::windows::Windows;
use super::discriminant::Discriminant;
use super::points::Points;
use super::split::{Fold, Labels};
use crate::Result;
use crate::compute::exec::Exec;

/// The pairs whose tubes and histograms are held at a time.
const BATCH: usize = 2048;

/// What one fold counted for a pair.
#[derive(Clone)]
pub struct View {
    /// The bins of the first peak, the valley and the second peak.
    pub windows: Windows,
    /// The counted rows in each of those.
    pub counts: [u32; 3],
    /// All the counted rows of the tube, if they were asked for.
    pub histogram: Option<Box<Histogram>>,
}

/// The test of one pair.
pub struct Valley {
    /// The logarithm of the p-value.
    pub log_pvalue: f64,
    /// The valley's density over the lower peak's, at most 1.
    pub depth: f64,
    /// The folds of the split that gave the p-value.
    pub views: Vec<View>,
}

/// Tests each pair. One with a cluster that is too small to judge has no views, and p = 1.
pub fn test(
    points: Points,
    labels: &Labels,
    pairs: &[[usize; 2]],
    with_histograms: bool,
    exec: &Exec,
) -> Result<Vec<Valley>> {
    let (splits, slopes) = (
        labels.splits(),
        Contacts::count(points, labels, exec)?.slopes(),
    );
    let folds: Vec<&Fold> = splits.iter().flatten().collect();
    // Many small folds share out well. A large one is shared out by rows instead.
    let work = labels.codes.len() * (pairs.len() + points.dims) * points.dims * (splits.len() - 1);
    let views = exec.map(folds.into_iter(), 4 * work, |fold| {
        look(points, fold, &slopes, pairs, with_histograms, exec)
    })?;
    let counts =
        |views: &Vec<Option<View>>| views.iter().flatten().map(|view| view.counts[1]).max();
    let work = pairs.len() * 100 * views.iter().filter_map(counts).sum::<u32>().isqrt() as usize;
    exec.map(0..pairs.len(), work, |pair| {
        let of_split = |folds: &[Vec<Option<View>>]| {
            Valley::new(
                folds
                    .iter()
                    .filter_map(|views| views[pair].clone())
                    .collect(),
            )
        };
        let mut valleys: Vec<_> = views.chunks(splits[0].len()).map(of_split).collect();
        valleys.sort_by(|x, y| x.log_pvalue.total_cmp(&y.log_pvalue));
        Ok(valleys.swap_remove(valleys.len() / 2))
    })
}

/// How each two clusters lie, by all the rows that have labels.
pub struct Closeness {
    /// The density halfway, over that at the denser centre.
    pub ridge: Array2<f64>,
    /// The squared distance between the centres.
    pub distance: Array2<f64>,
    /// Whether both climb to one place, through any clusters.
    pub meet: Array2<bool>,
}

/// See [`Closeness`].
pub fn closeness(points: Points, labels: &Labels, exec: &Exec) -> Result<Closeness> {
    let contacts = Contacts::count(points, labels, exec)?;
    let (slopes, shape) = (contacts.slopes(), contacts.distances.shape());
    Ok(Closeness {
        ridge: Array2::from_shape_fn(shape, |(a, b)| contacts.ridge(a, b)),
        distance: Array2::from_shape_fn(shape, |pair| contacts.distances[pair]),
        meet: Array2::from_shape_fn(shape, |(a, b)| slopes.hops_to_meet([a, b]).is_some()),
    })
}

/// Chooses tubes and windows on a fold's training rows, and counts its other rows in them.
fn look(
    points: Points,
    fold: &Fold,
    slopes: &Slopes,
    pairs: &[[usize; 2]],
    with_histograms: bool,
    exec: &Exec,
) -> Result<Vec<Option<View>>> {
    let fit = Discriminant::fit(points, fold, exec)?;
    let mut views = vec![None; pairs.len()];
    let judged = |&index: &usize| pairs[index].iter().all(|&cluster| fold.judged[cluster]);
    for batch in (0..pairs.len())
        .filter(judged)
        .collect::<Vec<_>>()
        .chunks(BATCH)
    {
        let work = batch.len() * (points.dims + fold.judged.len()) * points.dims.pow(2);
        let mut tubes = exec.map(batch.iter(), work, |&index| {
            Tube::new(&fit, pairs[index], &fold.judged, slopes)
        })?;
        let trained = sweep::histograms(points, &fit, &fold.training, &tubes, exec)?;
        let chosen = exec.map(tubes.iter_mut().zip(&trained), work, |(tube, histogram)| {
            let sides = tube.pair.map(|cluster| &fold.training[cluster]);
            let windows = windows::choose(histogram, sides, points.dims);
            tube.bridge = bridge::wall(points, fold, &fit, tube, histogram, &windows)?;
            Ok(windows)
        })?;
        let counted = sweep::histograms(points, &fit, &fold.counted, &tubes, exec)?;
        for ((&index, windows), histogram) in batch.iter().zip(chosen).zip(counted) {
            let count = |bins| {
                histogram
                    .iter()
                    .flat_map(|class| &class[Clone::clone(&bins)])
                    .sum()
            };
            let counts = windows
                .clone()
                .map(|bins: std::ops::Range<usize>| count(bins));
            views[index] = Some(View {
                windows,
                counts,
                histogram: with_histograms.then(|| Box::new(histogram)),
            });
        }
    }
    Ok(views)
}

impl Valley {
    /// With one peak along the axis, the middle is at least as dense as one of its two sides.
    fn new(views: Vec<View>) -> Self {
        let in_valley: u32 = views.iter().map(|view| view.counts[1]).sum();
        let (mut log_pvalue, mut depth) = (f64::NEG_INFINITY, 0.0_f64);
        for peak in [0, 2] {
            let (mut trials, mut at_peak_density) = (Vec::new(), 0.0);
            for View {
                windows, counts, ..
            } in &views
            {
                let (valley, side) = (windows[1].len() as f64, windows[peak].len() as f64);
                trials.push((counts[1] + counts[peak], valley / (valley + side)));
                at_peak_density += f64::from(counts[peak]) * valley / side;
            }
            log_pvalue = log_pvalue.max(binomial::log_lower_tail(&trials, in_valley));
            // NaN, where no row was counted, also becomes 1.
            depth = depth.max((f64::from(in_valley) / at_peak_density).min(1.0));
        }
        Self {
            log_pvalue,
            depth,
            views,
        }
    }
}
