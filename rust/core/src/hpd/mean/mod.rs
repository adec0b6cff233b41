//! Weighted means, and the descent to the Riemannian (Karcher) mean.
//!
//! At a centre F Fᴴ the gradient is G = Σ w log(F⁻¹ A F⁻ᴴ) / Σ w, and a step X leads to
//! F exp(X) Fᴴ. The objective is 1-strongly convex, so the centre is within ‖G‖ of the mean.

mod centre;
mod pull;

pub use self::centre::Centre;
pub use self::pull::Members;
use self::pull::measure;
use super::distance::riemannian_squares;
use super::solver::rows;
use super::{Form, Metric, Stack};
use crate::Result;
use crate::compute::exec::Exec;

/// The most steps that L-BFGS remembers.
const MAX_MEMORY: usize = 8;
/// The histories of all centres hold no more numbers than the input has, or than this.
const FREE_HISTORY: usize = 1 << 20;

/// A centre's new members, and perhaps how they differ from the old: weights to add.
pub type Regrouping = (Members, Option<Members>);

/// Gives new members to each centre for which there are any.
pub fn regroup(
    stack: &Stack,
    centres: &mut [Centre],
    groups: Vec<Option<Regrouping>>,
    exec: &Exec,
) -> Result<()> {
    let mut changed = Vec::new();
    for (centre, group) in centres.iter_mut().zip(groups) {
        let Some((members, changes)) = group else {
            continue;
        };
        let changes = changes.filter(|changes| {
            !centre.members.subjects.is_empty() && changes.subjects.len() < members.subjects.len()
        });
        centre.adopt(members);
        changed.push((centre, changes));
    }
    let views = changed.iter().map(|(centre, changes)| {
        (
            &centre.factors[..],
            changes.as_ref().unwrap_or(&centre.members),
        )
    });
    let measured = measure(stack, views.collect(), exec)?;
    for ((centre, changes), (pull, squares)) in changed.into_iter().zip(measured) {
        match changes {
            Some(_) => centre.pull.add(pull),
            None => (centre.pull, centre.squares) = (pull, squares),
        }
    }
    Ok(())
}

/// Moves each centre that is about to get its first members to the average of their factors. That is
/// much nearer to their mean than the subject at which it started, and saves some steps.
pub fn jump(
    stack: &Stack,
    centres: &mut [Centre],
    groups: &[Option<Regrouping>],
    exec: &Exec,
) -> Result<()> {
    let (mut fresh, mut ends) = (Vec::new(), stack.with_values(Vec::new()));
    for (centre, group) in centres.iter_mut().zip(groups) {
        if let (Some((members, _)), true) = (group, centre.members.subjects.is_empty()) {
            ends.values.extend(members.average(stack));
            fresh.push(centre);
        }
    }
    let starts = positions_of(stack, fresh.iter().map(|centre| &**centre));
    let squares = riemannian_squares([&starts, &ends], fresh.len(), |k| (k, k), exec)?;
    for (k, (centre, square)) in fresh.into_iter().zip(squares).enumerate() {
        centre.factors.copy_from_slice(ends.subject(k));
        centre.travelled += square.sqrt();
    }
    Ok(())
}

/// Moves the centres until each [is settled](Centre::is_settled).
pub fn settle(stack: &Stack, centres: &mut [Centre], tolerance: f64, exec: &Exec) -> Result<()> {
    let room = (2 * stack.values.len()).max(FREE_HISTORY);
    let memory = (room / (2 * stack.width() * centres.len())).clamp(1, MAX_MEMORY);
    let mut moving: Vec<_> = centres.iter_mut().collect();
    loop {
        moving.retain(|centre| !centre.is_settled(tolerance));
        if moving.is_empty() {
            return Ok(());
        }
        let steps = moving.iter().flat_map(|centre| centre.propose(stack.shape));
        let steps = Stack {
            form: Form::Log,
            ..stack.with_values(steps.collect())
        };
        let starts = positions_of(stack, moving.iter().map(|centre| &**centre));
        let ends = steps.map(stack.shape.coordinates(), exec, |solver, batch, out| {
            solver.transform(&rows(&batch, |index| starts.matrix(index)))?;
            solver.store(Form::Factor, out)
        })?;
        let ends = ends.chunks(stack.width());
        let views = ends
            .clone()
            .zip(moving.iter().map(|centre| &centre.members));
        let outcomes = ends.zip(measure(stack, views.collect(), exec)?);
        for (index, (end, measured)) in outcomes.enumerate() {
            moving[index].advance(
                steps.subject(index).to_vec(),
                end,
                measured,
                stack.shape,
                memory,
            );
        }
    }
}

/// Where the centres are, as subjects like those of `stack`.
pub fn positions_of<'a>(stack: &Stack, centres: impl IntoIterator<Item = &'a Centre>) -> Stack {
    let factors = centres.into_iter().flat_map(|centre| &centre.factors);
    stack.with_values(factors.copied().collect())
}

/// The factors of all centres, and their greatest error.
pub fn summary(stack: &Stack, centres: &[Centre]) -> (Vec<f64>, f64) {
    let error = centres.iter().map(Centre::error).fold(0.0, f64::max);
    (positions_of(stack, centres).values, error)
}

/// The weighted mean of the subjects, and a bound on its distance from the true one.
pub fn mean(stack: &Stack, weights: &[f64], metric: Metric, exec: &Exec) -> Result<(Stack, f64)> {
    let mut members = Members::default();
    for (subject, weight) in weights
        .iter()
        .enumerate()
        .filter(|(_, weight)| **weight > 0.0)
    {
        members.push(subject, *weight);
    }
    let average = members.average(stack);
    if metric != Metric::Riemannian {
        return Ok((stack.with_values(average), 0.0));
    }
    let mut centres = [Centre::new(&average)];
    regroup(stack, &mut centres, vec![Some((members, None))], exec)?;
    settle(stack, &mut centres, 0.0, exec)?;
    Ok((positions_of(stack, &centres), centres[0].error()))
}
