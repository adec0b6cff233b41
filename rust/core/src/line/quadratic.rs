//! Quadratics in the position on the line, and the sets on which they are negative.

use std::ops::{Add, Mul, Sub};

use crate::line::intervals::{Interval, IntervalSet};

/// `constant + linear·τ + square·τ²`, or one in each lane of a vector.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quadratic<T = f64> {
    /// The value at 0.
    pub constant: T,
    /// The slope at 0.
    pub linear: T,
    /// The coefficient of τ².
    pub square: T,
}

impl<T: Copy> Quadratic<T> {
    /// Applies a function to each coefficient.
    #[inline(always)]
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Quadratic<U> {
        self.zip(self, |own, _| change(own))
    }

    /// Applies a function to each coefficient of two.
    #[inline(always)]
    pub fn zip<U>(self, other: Self, join: impl Fn(T, T) -> U) -> Quadratic<U> {
        Quadratic {
            constant: join(self.constant, other.constant),
            linear: join(self.linear, other.linear),
            square: join(self.square, other.square),
        }
    }
}

impl Quadratic {
    /// The squared distance between two points that are `squared_distance` apart at 0, of which
    /// `gap` (signed) lies along the line's direction, while that gap grows at `rate`.
    pub fn distance(squared_distance: f64, gap: f64, rate: f64) -> Self {
        Self {
            constant: squared_distance,
            linear: 2.0 * gap * rate,
            square: rate * rate,
        }
    }

    /// The value at an offset.
    pub fn at(self, offset: f64) -> f64 {
        self.constant + offset * (self.linear + offset * self.square)
    }

    /// Where the value is below 0: two intervals, of which either may be empty.
    pub fn negative(self) -> [Interval; 2] {
        const NONE: Interval = Interval::new(0.0, 0.0);
        let discriminant = self.linear * self.linear - 4.0 * self.square * self.constant;
        if discriminant <= 0.0 {
            let always = self.square < 0.0 || self.constant < 0.0;
            return [if always { Interval::ALL } else { NONE }, NONE];
        }
        // This form of the roots never cancels, and puts one at infinity when `square` is 0.
        let pivot = -0.5 * (self.linear + discriminant.sqrt().copysign(self.linear));
        let (near, far) = (self.constant / pivot, pivot / self.square);
        let (low, high) = (near.min(far), near.max(far));
        if self.square.is_sign_positive() {
            return [Interval::new(low, high), NONE];
        }
        [
            Interval::new(f64::NEG_INFINITY, low),
            Interval::new(high, f64::INFINITY),
        ]
    }

    /// Takes the offsets at which the value is below 0 out of a set.
    pub fn cut(self, set: &mut IntervalSet) {
        self.negative()
            .into_iter()
            .for_each(|part| set.remove(part));
    }

    /// The stretch around `offset` on which the value stays at or above 0, as it is there.
    pub fn holds_around(self, offset: f64) -> Interval {
        let mut stretch = Interval::ALL;
        for part in self.negative().into_iter().filter(|part| !part.is_empty()) {
            // Rounding can put `offset` just inside a part, so go by the nearer end.
            if offset - part.low <= part.high - offset {
                stretch.high = stretch.high.min(part.low.max(offset));
            }
            if offset - part.low >= part.high - offset {
                stretch.low = stretch.low.max(part.high.min(offset));
            }
        }
        stretch
    }
}

impl Add for Quadratic {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.zip(other, f64::add)
    }
}

impl Mul<f64> for Quadratic {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        self.map(|own| own * factor)
    }
}

impl<T: Copy + Sub<Output = T>> Sub for Quadratic<T> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, T::sub)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negative_sets_agree_with_evaluation() {
        let values = [-2.0, -1.0, -0.0, 0.0, 1.0, 3.0];
        for index in 0..216 {
            let [constant, linear, square] = [1, 6, 36].map(|place| values[index / place % 6]);
            let quadratic = Quadratic {
                constant,
                linear,
                square,
            };
            let mut set = IntervalSet::from(Interval::ALL);
            quadratic.cut(&mut set);
            for offset in (-40..40).map(|step| f64::from(step) * 0.13 + 0.011) {
                let holds = quadratic.at(offset) >= 0.0;
                assert_eq!(set.part_at(offset).is_some(), holds, "{quadratic:?}");
                if holds {
                    assert_eq!(set.part_at(offset), Some(quadratic.holds_around(offset)));
                }
            }
        }
    }
}
