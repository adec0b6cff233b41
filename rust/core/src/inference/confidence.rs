//! Confidence intervals, by inverting the test of one feature.

use crate::Result;
use crate::explore::selection::{Explorer, Truncation};
use crate::inference::law::Law;
use crate::line::intervals::Interval;

/// A distance from the estimate past which an interval counts as unbounded.
const UNBOUNDED: f64 = 1e18;
/// In standard errors: just past the end of an interval that is not truncated.
const FIRST_DISTANCE: f64 = 4.0;
const END_TOLERANCE: f64 = 1e-10;
const MAX_ROOT_STEPS: usize = 100;
/// Far from the true end, it is enough to learn that the p-value is this far below α, in logs.
const CLEARLY_REJECTED: f64 = 0.5;
/// Each round brings an end much closer; the interval is valid after any number of them.
const MAX_ROUNDS: usize = 50;

/// Explores until both ends of the interval at level 1 − `alpha` are as sharp as the p-value, and
/// returns it in the statistic's units.
pub fn sharpen(explorer: &mut dyn Explorer, law: &Law, alpha: f64) -> Result<Interval> {
    let mut ends = [0.0; 2];
    for (end, sign) in ends.iter_mut().zip([1.0, -1.0]) {
        let mut distance = reach(explorer.truncation(), law, alpha, sign);
        // Work outwards: what is learnt near the statistic usually brings the end much closer.
        let mut limit = FIRST_DISTANCE;
        for _ in 0..MAX_ROUNDS {
            let at_end = law.seen_from(sign * distance.min(limit));
            if explorer.refine(&at_end, alpha.ln() - CLEARLY_REJECTED)? {
                distance = reach(explorer.truncation(), law, alpha, sign);
            } else if distance <= limit || limit > UNBOUNDED.sqrt() {
                break;
            }
            if distance > limit {
                limit *= 8.0;
            }
        }
        *end = law.statistic() - sign * distance;
    }
    Ok(Interval::new(ends[0], ends[1]))
}

/// The interval for the mean of the statistic, from what is known of the set.
pub fn interval(truncation: &Truncation, law: &Law, alpha: f64) -> Interval {
    let [below, above] = [1.0, -1.0].map(|sign| reach(truncation, law, alpha, sign));
    Interval::new(-below, above).shifted(law.statistic())
}

/// The distance to the farthest mean that is not rejected, below the statistic for `sign` 1.
fn reach(truncation: &Truncation, law: &Law, alpha: f64, sign: f64) -> f64 {
    let possible = truncation.possible();
    let excess = |distance: f64| {
        let law = law.seen_from(sign * distance);
        law.log_pvalue(&possible, &truncation.inside) - alpha.ln()
    };
    // The p-value falls with distance, except that it peaks wherever the statistic's mirror image
    // reaches another part of the set. So the outermost peak above α brackets the end.
    let near_ends = possible.parts().iter().map(|part| {
        let [low, high] = [part.low, part.high].map(|end| -0.5 * sign * end);
        low.min(high)
    });
    let mut peaks: Vec<_> = near_ends.filter(|distance| *distance > 0.0).collect();
    peaks.sort_by(|a, b| b.total_cmp(a));
    let (mut accepted, mut limit) = ((0.0, -alpha.ln()), f64::INFINITY);
    for peak in peaks {
        let value = excess(peak);
        if value > 0.0 {
            accepted = (peak, value);
            break;
        }
        limit = peak;
    }
    while accepted.0 < UNBOUNDED {
        let next = (4.0 * accepted.0).max(3.0).min(limit);
        let value = excess(next);
        if value <= 0.0 {
            return crossing(accepted, (next, value), excess);
        }
        accepted = (next, value);
    }
    f64::INFINITY
}

/// The root between a point with a positive value and a farther one without, by the Illinois rule.
fn crossing(mut near: (f64, f64), mut far: (f64, f64), value_at: impl Fn(f64) -> f64) -> f64 {
    let mut moved_near = None;
    for _ in 0..MAX_ROOT_STEPS {
        let secant = near.0 + (far.0 - near.0) * near.1 / (near.1 - far.1);
        let inside = near.0 < secant && secant < far.0;
        let point = if inside {
            secant
        } else {
            0.5 * (near.0 + far.0)
        };
        let value = value_at(point);
        if value.abs() < END_TOLERANCE || far.0 - near.0 < END_TOLERANCE * far.0 {
            return point;
        }
        let accepted = value > 0.0;
        let (moved, kept) = if accepted {
            (&mut near, &mut far)
        } else {
            (&mut far, &mut near)
        };
        *moved = (point, value);
        if moved_near.replace(accepted) == Some(accepted) {
            kept.1 *= 0.5;
        }
    }
    far.0
}
