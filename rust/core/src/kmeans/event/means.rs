//! The means of clusters after some rows have changed sides.

use std::sync::Arc;

use fearless_simd::{prelude::*, u32x16};

use super::slide::Slide;
use crate::compute::kernels;
use crate::kmeans::centre::{self, Centre, Centres};
use crate::kmeans::fit::blocks::Rows;
use crate::kmeans::fit::record::{Members, Move};
use crate::{Result, vectorized};

/// The rows whose labels differ from their `old` ones.
pub fn moves(rows: &Rows, old: &[u32], new: &[u32]) -> Vec<Move> {
    let mut moves = Vec::new();
    let mut compare = |at: usize| {
        let (row, from, to) = (rows.get(at), old[at], new[at]);
        moves.extend((from != to).then_some(Move { row, from, to }));
    };
    let whole = old.as_chunks().0.iter().zip(new.as_chunks().0);
    vectorized!(simd => for (index, (old, new)) in whole.enumerate() {
        let changed = !u32x16::load_array_ref(simd, old).simd_eq(*new);
        kernels::ones(changed.to_bitmask()).for_each(|lane| compare(16 * index + lane));
    });
    (old.len() / 16 * 16..old.len()).for_each(compare);
    moves
}

/// The means after some moves, or `None` if those empty a cluster. A cluster that is as
/// `recorded` gets the recorded mean, so that the replay at the data rounds as the fit did.
pub fn after<'a>(
    slide: &Slide,
    before: &Centres<'a>,
    moves: &[Move],
    recorded: &Centres<'a>,
) -> Result<Option<Centres<'a>>> {
    let mut members: Vec<_> = centre::members(before).collect();
    moves.iter().for_each(|moved| moved.apply(&mut members));
    if members.iter().any(|members| members.size == 0) {
        return Ok(None);
    }
    let mut means = Vec::with_capacity(members.len());
    for (k, members) in members.into_iter().enumerate() {
        let mut known = [&recorded[k], &before[k]].into_iter();
        means.push(match known.find(|known| known.members == members) {
            Some(known) => Arc::clone(known),
            None => mean(slide, (k, &before[k]), members, moves)?,
        });
    }
    Ok(Some(means.into()))
}

/// The mean of one cluster, which the moves bring to these `members`.
fn mean<'a>(
    slide: &Slide,
    (cluster, before): (usize, &Centre),
    members: Members,
    moves: &[Move],
) -> Result<Arc<Centre<'a>>> {
    let (size, share) = (before.members.size as f64, 1.0 / members.size as f64);
    let changes = moves.iter().filter_map(|moved| {
        let own = moved.changes().into_iter().find(|(k, _)| *k == cluster);
        own.map(|(_, sign)| (moved.row as usize, sign))
    });
    let (mut course, kept) = (before.course, size * share);
    vectorized!(simd => {
        let mut point: Vec<_> = before.point.iter().map(|value| value * kept).collect();
        for (row, sign) in changes.clone() {
            course.position += sign * share * (slide.course(row).position - before.course.position);
            course.rate += sign * share * (slide.course(row).rate - before.course.rate);
            kernels::add_scaled(simd, &mut point, &slide.point(row)?, sign * share);
        }
        // A row's squared distances to a cluster's rows add up to the cluster's size times its
        // squared distance to the mean, plus a constant.
        if slide.plan.pairs {
            let term = |(row, sign): (usize, f64)| sign * (point[row] + kept * before.point[row]);
            let constant = 0.5 * share * changes.map(term).sum::<f64>();
            point.iter_mut().for_each(|value| *value -= constant);
        }
        Ok(Centre::new(members, course, point))
    })
}
