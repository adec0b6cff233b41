//! The two peaks and the valley that promise the most evidence, by the training rows.

use std::ops::Range;

use super::histogram::{BINS, Histogram};
use crate::valley::split::Part;

/// The bins of the first peak, the valley and the second peak.
pub type Windows = [Range<usize>; 3];

/// How far a peak reaches from its cluster's median, outwards and inwards, in spreads.
const PEAKS: [(f64, f64); 5] = [(0.5, 0.5), (0.9, 0.9), (1.4, 1.4), (2.0, 2.0), (0.2, 1.2)];
/// Where the valley may start: in spreads from a median, and in shares of the way to the other.
const VALLEY_SPREADS: [f64; 6] = [0.5, 0.9, 1.4, 2.0, 2.8, 4.0];
const VALLEY_SHARES: [f64; 4] = [0.3, 0.42, 0.55, 0.7];
/// A cluster's expected histogram is its own and a bell's, which counts as this many rows.
const BELL_ROWS: f64 = 300.0;
/// Its spread is its own and the pair's, which counts as this many rows.
const POOLED_ROWS: f64 = 8.0;
/// No valley is expected to be emptier than this.
const STRAY_ROWS: f64 = 0.1;

/// Where the medians are out of order: equal windows on the two centres and between them.
const FALLBACK: Windows = [61..95, 111..145, 161..195];

/// The rows below each edge of the bins.
type Cumulative = [f64; BINS + 1];

/// One cluster along the axis, in bins.
pub struct Side {
    below: Cumulative,
    median: f64,
    pub spread: f64,
    /// The share of a smooth bell in the cluster's expected histogram.
    smoothing: f64,
}

/// A window's bins, and the rows expected in it.
#[derive(Clone)]
struct Window(Range<usize>, f64);

pub fn choose(histogram: &Histogram, parts: [&Part; 2], dims: usize) -> Windows {
    let sides = sides(histogram, parts, dims);
    let (others, mut known) = (cumulative(&histogram[2]), [f64::NAN; BINS + 1]);
    let mut window = |bins: Range<usize>| {
        let [start, end] = [bins.start, bins.end].map(|edge| {
            if known[edge].is_nan() {
                known[edge] = others[edge] + sides[0].expected(edge) + sides[1].expected(edge);
            }
            known[edge]
        });
        Window(bins, end - start)
    };
    let edge = |position: f64| (position.round() as usize).clamp(1, BINS - 1);
    let distance = sides[1].median - sides[0].median;
    // For each side, the valley's possible edges, each with the peaks that fit beside it.
    let [left, right] = [(&sides[0], 1.0), (&sides[1], -1.0)].map(|(side, inwards)| {
        let at = |offset: f64| edge(side.median + inwards * offset);
        let offsets = VALLEY_SPREADS.iter().map(|spreads| spreads * side.spread);
        let offsets = offsets.chain(VALLEY_SHARES.iter().map(|share| share * distance));
        let options = offsets
            .filter(|&offset| 0.0 < offset && offset < distance)
            .map(|offset| {
                let peaks = PEAKS.map(|(outer, inner)| {
                    let ends = [
                        at(-outer * side.spread),
                        at(offset.min(inner * side.spread)),
                    ];
                    window(ends[0].min(ends[1])..ends[0].max(ends[1]))
                });
                (at(offset), peaks)
            });
        options.collect::<Vec<_>>()
    });
    let mut best = (f64::NEG_INFINITY, FALLBACK);
    for (start, left) in &left {
        for (end, right) in right.iter().filter(|(end, _)| end > start) {
            let valley = window(*start..*end);
            let (first, first_peak) = best_peak(left, &valley);
            if first > best.0 {
                let (second, second_peak) = best_peak(right, &valley);
                if second > best.0 {
                    best = (first.min(second), [first_peak, valley.0, second_peak]);
                }
            }
        }
    }
    best.1
}

fn best_peak(peaks: &[Window], valley: &Window) -> (f64, Range<usize>) {
    let mut best = (f64::NEG_INFINITY, 0..0);
    for peak in peaks.iter().filter(|peak| !peak.0.is_empty()) {
        let evidence = evidence(peak, valley);
        if evidence > best.0 {
            best = (evidence, peak.0.clone());
        }
    }
    best
}

/// The log likelihood ratio against equal densities; negative if the valley is the denser.
fn evidence(peak: &Window, valley: &Window) -> f64 {
    let (on, off) = (peak.1.max(1e-9), valley.1.max(0.0) + STRAY_ROWS);
    let density = (on + off) / (peak.0.len() + valley.0.len()) as f64;
    let ratios = [
        on / peak.0.len() as f64 / density,
        off / valley.0.len() as f64 / density,
    ];
    (on * ratios[0].ln() + off * ratios[1].ln()).copysign(ratios[0] - 1.0)
}

fn cumulative(counts: &[u32; BINS]) -> Cumulative {
    let (mut below, mut total) = ([0.0; BINS + 1], 0);
    for (below, count) in below[1..].iter_mut().zip(counts) {
        total += count;
        *below = f64::from(total);
    }
    below
}

/// Both clusters, as new rows of theirs would lie: the axis was fitted to these ones.
pub fn sides(histogram: &Histogram, parts: [&Part; 2], dims: usize) -> [Side; 2] {
    let mut sides = [0, 1].map(|side| Side::new(cumulative(&histogram[side])));
    let sizes = parts.map(|part| part.rows.len() as f64);
    let (total, dims) = (sizes[0] + sizes[1], dims as f64);
    let pooled = (sizes[0] * sides[0].spread.powi(2) + sizes[1] * sides[1].spread.powi(2)) / total;
    let overfit = 1.0 + dims / (total + dims);
    let distance = (sides[1].median - sides[0].median).max(1.0);
    for ((side, size), inwards) in sides.iter_mut().zip(sizes).zip([1.0, -1.0]) {
        let variance = (size * side.spread.powi(2) + POOLED_ROWS * pooled) / (size + POOLED_ROWS);
        side.spread = (variance.sqrt() * overfit).max(1.0);
        // Each row pulled the axis towards itself, and so lies too far from the other cluster.
        let pull = (dims - 1.0) * variance / (size * distance);
        side.median += inwards * pull.min(0.2 * distance);
        side.smoothing = BELL_ROWS / (BELL_ROWS + size);
    }
    sides
}

impl Side {
    fn new(below: Cumulative) -> Self {
        let quantile = |share: f64| {
            let rows = share * below[BINS];
            let edge = below.partition_point(|&count| count < rows).max(1);
            let within = (below[edge] - rows) / (below[edge] - below[edge - 1]).max(1.0);
            edge as f64 - within
        };
        // Shares that no small count hits exactly, where a quantile would jump over a gap.
        let (low, high) = (quantile(0.2501), quantile(0.7499));
        Self {
            median: 0.5 * (quantile(0.4999) + quantile(0.5001)),
            spread: (high - low) / 1.349,
            smoothing: 0.0,
            below,
        }
    }

    pub fn rows(&self) -> f64 {
        self.below[BINS]
    }

    /// The rows expected below an edge. The bell is logistic, for tails a little on the safe side.
    fn expected(&self, edge: usize) -> f64 {
        let bell = self.rows() / (1.0 + (1.7 * (self.median - edge as f64) / self.spread).exp());
        self.smoothing * bell + (1.0 - self.smoothing) * self.below[edge]
    }
}
