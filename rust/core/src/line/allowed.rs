//! Where on a line many quadratics all stay at or above 0.

use fearless_simd::{f64x8, prelude::*};

use crate::compute::kernels;
use crate::line::intervals::{Interval, IntervalSet};
use crate::line::quadratic::Quadratic;

/// The positions at which the constraints met so far hold.
#[derive(Clone)]
pub enum Allowed {
    /// Only the stretch around 0.
    Stretch(Interval),
    /// All of them.
    Set(IntervalSet),
}

impl Allowed {
    /// For when the positions are of no interest.
    pub const NOWHERE: Self = Self::Stretch(Interval::symmetric(0.0));

    /// In increasing order.
    #[inline(always)]
    pub fn parts(&self) -> &[Interval] {
        match self {
            Self::Stretch(stretch) => std::slice::from_ref(stretch),
            Self::Set(set) => set.parts(),
        }
    }

    /// The least interval that holds them.
    pub fn hull(&self) -> Interval {
        match self {
            Self::Stretch(stretch) => *stretch,
            Self::Set(set) => set.hull(),
        }
    }

    /// The positions that both allow.
    pub fn intersect(self, other: Self) -> Self {
        match (self, other) {
            (Self::Set(set), Self::Set(other)) => Self::Set(set.intersect(&other)),
            (this, other) => Self::Stretch(this.hull().intersect(other.hull())),
        }
    }

    /// Requires a quadratic to stay at or above 0.
    pub fn require(&mut self, margin: Quadratic) {
        match self {
            Self::Stretch(stretch) => *stretch = stretch.intersect(margin.holds_around(0.0)),
            Self::Set(set) => margin.cut(set),
        }
    }

    /// The same for the quadratic in each lane.
    #[inline(always)]
    pub fn require_each<S: Simd>(&mut self, margins: &Quadratic<f64x8<S>>) {
        let mut suspects = self.suspects(margins);
        while let Some(lane) = kernels::ones(suspects).next() {
            self.require(margins.map(|lanes| lanes[lane]));
            suspects ^= 1 << lane;
            if suspects != 0 {
                suspects &= self.suspects(margins);
            }
        }
    }

    /// The lanes that may be negative at one of the positions. Few are, once those are narrow.
    #[inline(always)]
    fn suspects<S: Simd>(&self, margins: &Quadratic<f64x8<S>>) -> u64 {
        let (down, up) = (margins.square.min(0.0), margins.square.max(0.0));
        let mut suspects = 0;
        for &Interval { low, high } in self.parts() {
            // Bounding an upward bend by its tangent leaves a concave function, least at an end.
            let touch = 0.0_f64.max(low).min(high);
            let slope = up.mul_add(2.0 * touch, margins.linear);
            let value = (up * -touch).mul_add(touch, margins.constant);
            let at_low = down.mul_add(low, slope).mul_add(low, value);
            let at_high = down.mul_add(high, slope).mul_add(high, value);
            suspects |= at_low.min(at_high).simd_lt(0.0).to_bitmask();
        }
        if suspects == 0 {
            return 0;
        }
        let product = margins.constant * margins.square * 4.0;
        suspects
            & (margins.linear * margins.linear)
                .simd_ge(product)
                .to_bitmask()
    }
}
