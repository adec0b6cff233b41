//! Lloyd's algorithm anywhere on a line. While the centres of a step are close to the recorded
//! ones, it visits a band of near rows; otherwise all rows.

use super::means;
use super::memo::{self, Memo};
use super::recorded::Recorded;
use super::step::{Assigner, Query};
use crate::Result;
use crate::explore::search::Piece;
use crate::kmeans::cache::PAGE;
use crate::kmeans::centre::{self, Centre, Centres};
use crate::kmeans::fit::blocks::Rows;
use crate::kmeans::fit::lloyd;
use crate::kmeans::fit::record::Members;
use crate::line::intervals::Interval;

/// An early step is closer to itself at the last offset than to the step before it, so it keeps a
/// sheet of its own. Later steps share one.
const EARLY_STEPS: usize = 12;
/// Small steps take less time than reading the clock for an interrupt warrants.
const STEPS_PER_CHECK: usize = 16;

/// The means after a step, and where they hold.
type Outcome<'a> = (Centres<'a>, Interval);

/// Some labels for all rows, and their means. A step finds its own as a difference from them.
type Sheet<'a> = (Vec<u32>, Centres<'a>);

/// One run on one line.
pub struct Replay<'a> {
    pub recorded: Recorded<'a>,
    taken: Memo<Centres<'a>>,
    sheets: Vec<Option<Sheet<'a>>>,
}

impl<'a> Replay<'a> {
    pub fn new(recorded: Recorded<'a>) -> Self {
        let (taken, sheets) = (Memo::EMPTY, Vec::new());
        Self {
            recorded,
            taken,
            sheets,
        }
    }

    /// Runs from some starting rows to the last means. The piece is selected if they converge, and
    /// need not go past `wanted`.
    pub fn run(
        &mut self,
        seeds: &[usize],
        (offset, wanted): (f64, Interval),
        assigner: &mut Assigner,
    ) -> Result<(Centres<'a>, Piece)> {
        let (slide, mut centres) = (self.recorded.slide, self.starting_centres(seeds)?);
        let bytes = centres.len() * (size_of_val(&*centres[0].point) + 128);
        self.taken.age(bytes * slide.fit.starts.len());
        slide.exec.claim(bytes * self.recorded.run.steps.len())?;
        let digest = |centres: &Centres| Members::digest(centre::members(centres), 0);
        let (mut given, mut stretch, mut step) = (digest(&centres), Interval::ALL, 0);
        let mut path = given;
        loop {
            let (recorded, sheets) = (&self.recorded, &mut self.sheets);
            let query = Query {
                centres: &centres,
                offset,
                wanted,
            };
            let (means, holds) = self.taken.recall(given, offset, || {
                let near = by_band(recorded, step, query, assigner)?;
                near.map_or_else(|| by_sheet(recorded, sheets, step, query, assigner), Ok)
            })?;
            let converged = std::mem::replace(&mut given, digest(&means)) == given && step > 0;
            (centres, path) = (means, path.wrapping_mul(3).wrapping_add(given));
            (stretch, assigner.work) = (stretch.intersect(holds), assigner.work + 1);
            if converged || step == slide.fit.options().max_iter {
                return Ok((centres, Piece::new(stretch, converged, Some(path))));
            }
            step += 1;
            if step % STEPS_PER_CHECK == 0 {
                slide.exec.check()?;
            }
        }
    }

    fn starting_centres(&self, seeds: &[usize]) -> Result<Centres<'a>> {
        let slide = &self.recorded.slide;
        if seeds == slide.fit.starts[self.recorded.index].seeding.rows {
            return self.recorded.centres(0).cloned();
        }
        let centre = |&row: &usize| {
            let members = Members::of(row as u32);
            Ok(Centre::new(members, slide.course(row), slide.point(row)?))
        };
        seeds.iter().map(centre).collect()
    }
}

/// Takes a step as a difference from the recorded one, unless it is too far from that. A run that
/// outlasts the recorded one differs from its last step.
fn by_band<'a>(
    recorded: &Recorded<'a>,
    step: usize,
    query: Query,
    assigner: &mut Assigner,
) -> Result<Option<Outcome<'a>>> {
    let (slide, step) = (&recorded.slide, step.min(recorded.run.last()));
    if slide.plan.pairs {
        return Ok(None);
    }
    let known = recorded.centres(step)?;
    let pairs = known.iter().zip(&**query.centres);
    let moved = pairs.filter(|(old, new)| old.members != new.members);
    let shifted = lloyd::slack_used(moved.map(|(old, new)| (&*old.point, &*new.point)));
    let pace = slide.loss_of_slack(query.centres.iter().map(|centre| centre.course.rate));
    let slack = |reach: f64| shifted + pace * reach;
    let Some(band) = slide.band(recorded.index, step, slack(query.offset.abs()))? else {
        return Ok(None);
    };
    // A few more rows than this offset needs serve the next ones too.
    let ample = band.count(slack(query.offset.abs())) * 9 / 8 + PAGE;
    let count = band.count(slack(query.wanted.reach())).min(ample);
    let count = count.next_multiple_of(PAGE).min(band.rows.len());
    let reach = (band.slack_after(count) - shifted) / pace;
    let limit = Interval::symmetric(reach.max(query.offset.abs()));
    let rows = Rows::Listed(&band.rows[..count]);
    let stretch = assigner.assign(query, (rows.clone(), &band.pages, known, None), limit)?;
    let moves = means::moves(&rows, &band.labels[..count], &assigner.screen.labels);
    let base = recorded.centres(step + 1)?;
    Ok(means::after(slide, base, &moves, base)?.map(|means| (means, stretch)))
}

/// Takes a step over all rows, as a difference from a sheet, and leaves it there.
fn by_sheet<'a>(
    recorded: &Recorded<'a>,
    sheets: &mut Vec<Option<Sheet<'a>>>,
    step: usize,
    query: Query,
    assigner: &mut Assigner,
) -> Result<Outcome<'a>> {
    let (slide, like) = (&recorded.slide, recorded.centres(step + 1)?);
    let (rows, run) = (Rows::Span(0..slide.rates.len()), recorded.run);
    let scored = slide.plan.columns && !slide.plan.pairs;
    let bytes = 4 * rows.len() * (1 + usize::from(scored) * like.len()) * slide.fit.starts.len();
    let early = EARLY_STEPS.min(memo::ROOM / bytes);
    sheets.resize(early + 1, None);
    let (labels, before) = match &mut sheets[step.min(early)] {
        Some(sheet) => sheet,
        empty => {
            slide.exec.claim(4 * rows.len())?;
            empty.insert((run.labels_after(step.min(run.last())), like.clone()))
        }
    };
    let slot = (scored && early > 0).then_some(recorded.index * (early + 1) + step.min(early));
    let listing = (rows.clone(), &slide.cache.all_rows, &[][..], slot);
    let mut stretch = assigner.assign(query, listing, slide.extent(query.offset))?;
    loop {
        let moves = means::moves(&rows, labels, &assigner.screen.labels);
        assigner.work += moves.len() / 4;
        if let Some(means) = means::after(slide, before, &moves, like)? {
            (moves.iter()).for_each(|moved| labels[moved.row as usize] = moved.to);
            *before = means.clone();
            return Ok((means, stretch));
        }
        stretch = assigner.refill(query, stretch)?;
    }
}
