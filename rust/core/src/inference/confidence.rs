//! Confidence intervals, by inverting the test of one feature.

use crate::inference::Truncation;
use crate::inference::law::Law;
use crate::line::intervals::Interval;

/// A distance from the estimate past which an interval counts as unbounded.
pub const UNBOUNDED: f64 = 1e18;
const END_TOLERANCE: f64 = 1e-10;
const MAX_ROOT_STEPS: usize = 100;

/// The interval for the mean of the statistic, from what is known of the set.
pub fn interval(truncation: &Truncation, law: &Law, alpha: f64) -> Interval {
    let [below, above] = [1.0, -1.0].map(|sign| reach(truncation, law, alpha, sign));
    Interval::new(-below, above).shifted(law.statistic())
}

/// An interval for the statistic's mean, in the units of the feature.
pub fn in_feature_units(
    mut interval: Interval,
    standard_error: f64,
    log_pvalue: f64,
    alpha: f64,
) -> Interval {
    // Exploring for the interval can tighten the bound at 0 past the reported p-value.
    if log_pvalue.exp() >= alpha {
        interval = interval.hull(Interval::new(0.0, 0.0));
    }
    Interval::new(
        interval.low * standard_error,
        interval.high * standard_error,
    )
}

/// The distance to the farthest mean that is not rejected, below the statistic for `sign` 1.
pub fn reach(truncation: &Truncation, law: &Law, alpha: f64, sign: f64) -> f64 {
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
