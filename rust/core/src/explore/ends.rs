//! Exploring for the ends of a confidence interval.

use crate::Result;
use crate::explore::selection::{Explorer, Goal, Truncation};
use crate::inference::confidence::{UNBOUNDED, reach};
use crate::inference::law::Law;
use crate::line::intervals::Interval;

/// In standard errors: just past the end of an interval that is not truncated.
const FIRST_DISTANCE: f64 = 4.0;
/// Far from the true end, it is enough to learn that the p-value is this far below α, in logs.
const CLEARLY_REJECTED: f64 = 0.5;
/// Each round brings an end much closer; the interval is valid after any number of them.
const MAX_ROUNDS: usize = 50;

/// Explores until both ends of the interval at level 1 − `alpha` are as sharp as the p-value, and
/// returns it in the statistic's units.
pub fn sharpen(explorer: &mut dyn Explorer, law: &Law, alpha: f64) -> Result<Interval> {
    let mut ends = [0.0; 2];
    for (end, sign) in ends.iter_mut().zip([1.0, -1.0]) {
        let goal = Goal::End {
            lower: sign > 0.0,
            log_floor: alpha.ln() - CLEARLY_REJECTED,
        };
        let mut distance = reach(explorer.truncation(), law, alpha, sign);
        // Work outwards: what is learnt near the statistic usually brings the end much closer.
        let mut limit = FIRST_DISTANCE;
        for _ in 0..MAX_ROUNDS {
            let at_end = law.seen_from(sign * distance.min(limit));
            let learnt = explorer.refine(&at_end, goal)?;
            if learnt {
                distance = reach(explorer.truncation(), law, alpha, sign);
            }
            let is_settled = !learnt && (distance <= limit || limit > UNBOUNDED.sqrt());
            if is_settled || (limit > FIRST_DISTANCE && is_last_tooth(explorer.truncation(), sign))
            {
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

/// Whether a comb has no tooth in the set past the statistic's own, below it for `sign` 1. Only that
/// tooth's own width could then bound the end, which is not worth the distant reruns.
fn is_last_tooth(truncation: &Truncation, sign: f64) -> bool {
    let is_past = |part: &Interval| !part.contains(0.0) && sign * part.low < 0.0;
    truncation.uncombed.is_some() && !truncation.inside.parts().iter().any(is_past)
}
