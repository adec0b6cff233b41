//! Sets of real numbers made of finitely many intervals.

/// The numbers from `low` to `high`. Ends carry no probability, so they are neither open nor closed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The lower end, which may be −∞.
    pub low: f64,
    /// The upper end, which may be ∞.
    pub high: f64,
}

impl Interval {
    /// The whole real line.
    pub const ALL: Self = Self::new(f64::NEG_INFINITY, f64::INFINITY);

    /// The interval between two ends.
    pub const fn new(low: f64, high: f64) -> Self {
        Self { low, high }
    }

    /// The numbers within `reach` of 0.
    pub const fn symmetric(reach: f64) -> Self {
        Self::new(-reach, reach)
    }

    /// Whether it has no length.
    pub fn is_empty(self) -> bool {
        self.low >= self.high
    }

    /// Whether the point lies in it or on an end.
    pub fn contains(self, point: f64) -> bool {
        self.low <= point && point <= self.high
    }

    /// The part shared with `other`, which may be empty.
    pub fn intersect(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    /// The smallest interval that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// The distance from 0 to the farther end.
    pub fn reach(self) -> f64 {
        self.high.max(-self.low)
    }

    /// The interval moved by `distance`.
    pub fn shifted(self, distance: f64) -> Self {
        Self::new(self.low + distance, self.high + distance)
    }
}

/// Disjoint, non-empty intervals in increasing order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IntervalSet(Vec<Interval>);

impl From<Interval> for IntervalSet {
    fn from(interval: Interval) -> Self {
        std::iter::once(interval).collect()
    }
}

impl FromIterator<Interval> for IntervalSet {
    fn from_iter<I: IntoIterator<Item = Interval>>(intervals: I) -> Self {
        let mut set = Self::default();
        intervals.into_iter().for_each(|part| set.insert(part));
        set
    }
}

impl IntervalSet {
    /// The intervals, from left to right.
    pub fn parts(&self) -> &[Interval] {
        &self.0
    }

    /// The parts of the set that lie in `window`.
    pub fn within(&self, window: Interval) -> impl Iterator<Item = Interval> {
        let clipped = self.0.iter().map(move |part| part.intersect(window));
        clipped.filter(|part| !part.is_empty())
    }

    /// The smallest interval that holds the set; empty for the empty set.
    pub fn hull(&self) -> Interval {
        match (self.0.first(), self.0.last()) {
            (Some(first), Some(last)) => first.hull(*last),
            _ => Interval::new(0.0, 0.0),
        }
    }

    /// The part that holds the point, if any does.
    pub fn part_at(&self, point: f64) -> Option<Interval> {
        let index = self.0.partition_point(|part| part.high < point);
        self.0.get(index).copied().filter(|part| part.low <= point)
    }

    /// The stretch between two parts that holds the point, if the point is outside the set.
    pub fn gap_at(&self, point: f64) -> Option<Interval> {
        let index = self.0.partition_point(|part| part.high < point);
        let below = self.0[..index].last();
        let high = self.0.get(index).map_or(f64::INFINITY, |part| part.low);
        let low = below.map_or(f64::NEG_INFINITY, |part| part.high);
        (point < high).then_some(Interval::new(low, high))
    }

    /// Adds an interval, joining it to those that it touches.
    pub fn insert(&mut self, interval: Interval) {
        if interval.is_empty() {
            return;
        }
        let first = self.0.partition_point(|part| part.high < interval.low);
        let end = self.0.partition_point(|part| part.low <= interval.high);
        let touched = self.0[first..end].iter();
        let joined = touched.fold(interval, |all, part| all.hull(*part));
        self.0.splice(first..end, [joined]);
    }

    /// Takes an interval out.
    pub fn remove(&mut self, interval: Interval) {
        let first = self.0.partition_point(|part| part.high <= interval.low);
        let end = self.0.partition_point(|part| part.low < interval.high);
        if interval.is_empty() || first >= end {
            return;
        }
        let rest = [
            Interval::new(self.0[first].low, interval.low),
            Interval::new(interval.high, self.0[end - 1].high),
        ];
        let rest = rest.into_iter().filter(|part| !part.is_empty());
        self.0.splice(first..end, rest);
    }

    /// The numbers in both sets.
    pub fn intersect(&self, other: &Self) -> Self {
        self.0.iter().flat_map(|part| other.within(*part)).collect()
    }

    /// The numbers in either set.
    pub fn union(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::random::Stream;

    #[test]
    fn edits_agree_with_a_grid_of_flags() {
        let mut stream = Stream::new(1);
        let (mut set, mut flags) = (IntervalSet::default(), [false; 30]);
        for _ in 0..2000 {
            let (low, high) = (stream.below(31), stream.below(31));
            let (interval, add) = (Interval::new(low as f64, high as f64), stream.below(2) == 0);
            if add {
                set.insert(interval);
            } else {
                set.remove(interval);
            }
            (low..high).for_each(|cell| flags[cell] = add);
            for (cell, &flag) in flags.iter().enumerate() {
                assert_eq!(set.part_at(cell as f64 + 0.5).is_some(), flag);
            }
            assert!(set.parts().is_sorted_by(|a, b| a.high < b.low));
        }
    }
}
