//! Assigning rows at one position on a line, and finding how far their labels hold.

use fearless_simd::{f64x8, prelude::*};

use super::slide::Slide;
use crate::compute::data::chunk_rows;
use crate::compute::exec::runs;
use crate::compute::kernels::{self, LANES};
use crate::kmeans::cache::Distances;
use crate::kmeans::centre::Course;
use crate::kmeans::fit::blocks::{self, Rows, tie_weight};
use crate::kmeans::fit::lloyd;
use crate::kmeans::fit::record::Members;
use crate::line::allowed::Allowed;
use crate::line::quadratic::Quadratic;
use crate::{Result, vectorized};

/// Some centres: the distances to them, and their courses.
pub type Targets<'a> = (Distances<'a>, Vec<Course>);

/// Some centres, at one offset on a line. What it allows is counted from there.
pub struct Judge<'a>(pub &'a Slide<'a>, pub Targets<'a>, pub f64);

/// The nearest centre of each judged row, and its squared distance about the offset, summed.
pub struct Verdict {
    pub labels: Vec<u32>,
    pub total: Quadratic,
    /// The largest coefficient of τ² in that sum.
    pub steepest: f64,
}

impl Judge<'_> {
    /// Assigns some rows, and narrows `allowed` to where their labels stay the same.
    pub fn assign(&self, rows: Rows, allowed: &mut Allowed) -> Result<Verdict> {
        let Self(slide, (distances, courses), _) = self;
        let width = (distances.width() + LANES) * courses.len().div_ceil(LANES);
        let size = chunk_rows(slide.rates.len(), width);
        if rows.len() <= size {
            return Ok(vectorized!(simd => self.assign_blocks(simd, &rows, allowed)));
        }
        slide.exec.claim(12 * rows.len())?;
        let join = |(mut all, some): (Verdict, Allowed), (part, more): (Verdict, Allowed)| {
            all.labels.extend(part.labels);
            (all.total, all.steepest) = (all.total + part.total, all.steepest.max(part.steepest));
            (all, some.intersect(more))
        };
        let (runs, work) = (runs(0..rows.len(), size), rows.len() * width * LANES);
        let (verdict, narrowed) = slide.exec.reduce(runs, work, join, |run| {
            let mut allowed = allowed.clone();
            Ok((self.assign(rows.slice(run), &mut allowed)?, allowed))
        })?;
        *allowed = narrowed;
        Ok(verdict)
    }

    /// Refills the empty clusters as the fit would, and narrows `allowed` to where it is the same.
    pub fn refill(&self, labels: &mut [u32], allowed: &mut Allowed) -> Result<()> {
        let Self(slide, (_, courses), _) = self;
        slide.exec.claim(32 * labels.len())?;
        let mut members = vec![Members::default(); courses.len()];
        let (mut owns, mut nowhere) = (Vec::new(), Allowed::NOWHERE);
        for (row, label) in labels.iter().enumerate() {
            members[*label as usize].add(Members::of(row as u32), 1);
            owns.push(self.assign(Rows::Span(row..row + 1), &mut nowhere)?.total);
        }
        let now: Vec<_> = owns.iter().map(|distance| distance.constant).collect();
        let beaten = |chosen: usize, other: usize| allowed.require(owns[chosen] - owns[other]);
        lloyd::refill(labels, &mut members, &now, beaten);
        Ok(())
    }

    #[inline(always)]
    fn assign_blocks<S: Simd>(&self, simd: S, rows: &Rows, allowed: &mut Allowed) -> Verdict {
        let &Self(slide, (ref distances, ref courses), offset) = self;
        let (zero, judging) = (f64x8::splat(simd, 0.0), !allowed.hull().is_empty());
        let mut total = Quadratic::default().map(|_: f64| zero);
        let (mut labels, mut steepest) = (Vec::with_capacity(rows.len() + LANES), zero);
        let (mut squared, mut all) = (
            vec![[0.0; LANES]; courses.len()],
            vec![total; courses.len()],
        );
        for first in (0..rows.len()).step_by(LANES) {
            let block = rows.block(first);
            distances.measure(simd, slide.data, &block, &mut squared);
            let positions = block.gather(simd, slide.line.projection);
            let rates = block.gather(simd, slide.rates);
            let (mut own, mut label, mut k) = (total.map(|_| zero + f64::INFINITY), zero, 0.0);
            for ((centre, squared), this) in courses.iter().zip(&squared).zip(&mut all) {
                let (gap, rate) = (
                    positions - centre.position,
                    (rates - centre.rate) * slide.line.speed,
                );
                let now = rate.mul_add(offset, gap);
                this.constant = (rate * offset).mul_add(gap + now, *squared) * tie_weight(k);
                (this.linear, this.square) = (rate * (now + now), rate * rate);
                let closer = this.constant.simd_lt(own.constant);
                own = this.zip(own, |this, own| closer.select(this, own));
                (label, k) = (closer.select(f64x8::splat(simd, k), label), k + 1.0);
            }
            for rival in all.iter().filter(|_| judging) {
                allowed.require_each(&(*rival - own));
            }
            labels.extend(blocks::to_labels(label));
            let real = kernels::load(simd, &[1.0; LANES][..block.count], 0.0);
            total = own.zip(total, |own, total| own.mul_add(real, total));
            steepest = steepest.max(own.square);
        }
        labels.truncate(rows.len());
        let (total, steepest) = (total.map(|sums| sums.reduce_sum()), steepest.reduce_max());
        Verdict {
            labels,
            total,
            steepest,
        }
    }
}
