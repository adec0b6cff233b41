//! Centres on a line. A mean moves at the mean rate of its rows, so one description of it serves
//! every offset.

use std::borrow::Cow;
use std::sync::Arc;

use super::fit::record::Members;
use crate::line::Line;

/// Where a row or centre lies along the line's direction at offset 0, and its rate a.
#[derive(Clone, Copy, Default)]
pub struct Course {
    pub position: f64,
    pub rate: f64,
}

impl Course {
    #[inline(always)]
    pub fn of(row: usize, line: &Line, rates: &[f64]) -> Self {
        let (position, rate) = (line.projection[row], rates[row]);
        Self { position, rate }
    }
}

/// The mean of some rows.
pub struct Centre<'a> {
    pub members: Members,
    pub course: Course,
    /// At offset 0: its coordinates or, in a plan with pairs, its column.
    pub point: Cow<'a, [f64]>,
}

impl<'a> Centre<'a> {
    pub fn new(members: Members, course: Course, point: impl Into<Cow<'a, [f64]>>) -> Arc<Self> {
        Arc::new(Self {
            members,
            course,
            point: point.into(),
        })
    }
}

/// One centre for each cluster. Steps share those that they have in common.
pub type Centres<'a> = Arc<[Arc<Centre<'a>>]>;

/// The rows of each cluster.
pub fn members(centres: &[Arc<Centre>]) -> impl Iterator<Item = Members> {
    centres.iter().map(|centre| centre.members)
}
