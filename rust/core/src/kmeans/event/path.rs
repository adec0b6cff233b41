//! The path event: the same starting rows, the same assignments at every step, the same best run.

use super::endings::{self, Ending};
use super::recorded::Recorded;
use crate::Result;
use crate::line::allowed::Allowed;

/// Where every step of every run is the same, and so is the best run, given the starting rows.
pub fn same_steps(runs: &[Recorded]) -> Result<Allowed> {
    let slide = &runs[0].slide;
    let (mut allowed, mut open) = (slide.everywhere(), Vec::new());
    // The near rows nearly always narrow the set so far that no other row matters.
    for recorded in runs {
        // The first step is the likeliest to rule out distant parts, which slow the others.
        for step in 0..recorded.run.steps.len() {
            let reach = recorded.restrict(step, recorded.settled_reach(step), &mut allowed)?;
            open.push((recorded, step, reach));
            if open.len() % 16 == 0 {
                slide.exec.check()?;
            }
        }
    }
    for (recorded, step, reach) in open {
        if reach < allowed.hull().reach() {
            recorded.restrict(step, f64::INFINITY, &mut allowed)?;
        }
    }
    if runs.len() > 1 {
        let ending = |run| Ending::new(run, run.centres(usize::MAX)?);
        let endings = runs.iter().map(ending).collect::<Result<Vec<_>>>()?;
        endings::leads(&endings, slide.fit.best).for_each(|lead| allowed.require(lead));
    }
    Ok(allowed)
}
