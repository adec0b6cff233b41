//! The shifts of one team against another at which some two of their groups would merge.

use fearless_simd::{f64x8, prelude::*};

use crate::line::intervals::{Interval, IntervalSet};

/// A growing set of shifts, in the data's units along the line's direction.
///
/// Nearly all pairs of groups remove nothing new, so the point is to dismiss them eight at a time.
#[derive(Clone)]
pub struct Removed {
    set: IntervalSet,
    /// The part of the set that last held an interval.
    recent: Interval,
}

impl Removed {
    pub fn new() -> Self {
        Self {
            set: IntervalSet::default(),
            recent: Interval::new(0.0, 0.0),
        }
    }

    /// Finds the next of `lanes` whose interval is not all in the set, and clears those it passes.
    #[inline(always)]
    pub fn next_uncovered<S: Simd>(
        &mut self,
        lanes: &mut u64,
        low: f64x8<S>,
        high: f64x8<S>,
    ) -> Option<(usize, Interval)> {
        loop {
            *lanes &= (low.simd_lt(self.recent.low) | high.simd_gt(self.recent.high)).to_bitmask();
            let lane = lanes.checked_ilog2()? as usize;
            *lanes ^= 1 << lane;
            let interval = Interval::new(low[lane], high[lane]);
            match self.set.part_at(interval.low) {
                Some(part) if interval.high <= part.high => self.recent = part,
                _ => return Some((lane, interval)),
            }
        }
    }

    /// The interval without its ends that are in the set.
    pub fn trim(&self, interval: Interval) -> Interval {
        let Interval { low, high } = interval;
        Interval::new(
            self.set.part_at(low).map_or(low, |part| part.high),
            self.set.part_at(high).map_or(high, |part| part.low),
        )
    }

    /// Adds an interval. The data themselves did not merge, so only rounding can put 0 inside it.
    pub fn insert(&mut self, mut interval: Interval) {
        if interval.low + interval.high > 0.0 {
            interval.low = interval.low.max(0.0);
        } else {
            interval.high = interval.high.min(0.0);
        }
        self.set.insert(interval);
    }

    pub fn extend(&mut self, other: &Self) {
        other
            .set
            .parts()
            .iter()
            .for_each(|part| self.set.insert(*part));
    }

    /// Takes the shifts out of a set of offsets, given the shift per unit of offset.
    pub fn cut(&self, offsets: &mut IntervalSet, rate: f64) {
        for part in self.set.parts() {
            let (a, b) = (part.low / rate, part.high / rate);
            offsets.remove(Interval::new(a.min(b), a.max(b)));
        }
    }
}
