//! Lloyd's algorithm anywhere on a line.
//!
//! A step is taken again only when its centres changed or its stretch was left. While its centres
//! are close to the recorded ones, it visits a band of near rows; otherwise all rows.

use super::means;
use super::recorded::Recorded;
use super::step::{Assigner, Query};
use crate::Result;
use crate::kmeans::cache::PAGE;
use crate::kmeans::cache::screen::{Listing, Scores};
use crate::kmeans::centre::{self, Centre, Centres};
use crate::kmeans::fit::blocks::Rows;
use crate::kmeans::fit::lloyd;
use crate::kmeans::fit::record::Members;
use crate::line::intervals::Interval;

/// An early step is closer to itself at the last offset than to the step before it, so it keeps a
/// sheet of its own. Later steps share one.
const EARLY_STEPS: usize = 12;
/// The most that the sheets of early steps take, over all runs on one line.
const MAX_SHEET_BYTES: usize = 1 << 26;
/// Small steps take less time than reading the clock for an interrupt warrants.
const STEPS_PER_CHECK: usize = 16;

/// The means after a step, and where they hold.
type Outcome<'a> = (Centres<'a>, Interval);

/// Some labels for all rows, and their means. A step finds its own as a difference from them.
struct Sheet<'a> {
    labels: Vec<u32>,
    means: Centres<'a>,
    scores: Scores,
}

/// How a run ends at an offset.
pub struct Rerun<'a> {
    pub means: Centres<'a>,
    pub converged: bool,
    /// Where every step is the same.
    pub stretch: Interval,
    /// A digest of the clusters of every step.
    pub path: u64,
}

/// One run on one line.
pub struct Replay<'a> {
    pub recorded: Recorded<'a>,
    /// Each step as it was last taken, with a digest of the centres that it was given.
    taken: Vec<(u64, Outcome<'a>)>,
    sheets: Vec<Option<Sheet<'a>>>,
}

impl<'a> Replay<'a> {
    pub fn new(recorded: Recorded<'a>) -> Self {
        let (taken, sheets) = Default::default();
        Self {
            recorded,
            taken,
            sheets,
        }
    }

    pub fn forget(&mut self) {
        (self.taken, self.sheets) = Default::default();
    }

    /// Runs from some starting rows. The stretch need not go past `wanted`.
    pub fn run(
        &mut self,
        seeds: &[usize],
        (offset, wanted): (f64, Interval),
        assigner: &mut Assigner,
    ) -> Result<Rerun<'a>> {
        let (slide, start) = (self.recorded.slide, self.starting_centres(seeds)?);
        let digest = |centres: &Centres, start| Members::digest(centre::members(centres), start);
        let (mut given, mut stretch, mut step) = (digest(&start, 0), Interval::ALL, 0);
        let mut path = given;
        loop {
            let holds = |taken: &(u64, Outcome)| taken.0 == given && taken.1.1.contains(offset);
            if !self.taken.get(step).is_some_and(holds) {
                if step % STEPS_PER_CHECK == STEPS_PER_CHECK - 1 {
                    slide.exec.check()?;
                }
                let centres = step
                    .checked_sub(1)
                    .map_or(&start, |before| &self.taken[before].1.0);
                let query = Query {
                    centres,
                    offset,
                    wanted,
                };
                let outcome = match by_band(&self.recorded, step, query, assigner)? {
                    Some(outcome) => outcome,
                    None => by_sheet(&self.recorded, &mut self.sheets, step, query, assigner)?,
                };
                (self.taken).resize(self.taken.len().max(step + 1), (0, (Vec::new(), stretch)));
                self.taken[step] = (given, outcome);
            }
            let (means, holds) = &self.taken[step].1;
            let converged = step > 0 && given == digest(means, 0);
            (given, path) = (digest(means, 0), digest(means, path));
            (stretch, assigner.work) = (stretch.intersect(*holds), assigner.work + 1);
            if converged || step == slide.fit.options().max_iter {
                return Ok(Rerun {
                    means: means.clone(),
                    converged,
                    stretch,
                    path,
                });
            }
            step += 1;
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
    let pairs = recorded.centres(step)?.iter().zip(query.centres);
    let moved = pairs.filter(|(before, now)| before.members != now.members);
    let shifted = lloyd::slack_used(moved.map(|(before, now)| (&*before.point, &*now.point)));
    let slack = |reach: f64| shifted + slide.slack_within(reach);
    let Some(band) = slide.band(recorded.index, step, slack(query.offset.abs()))? else {
        return Ok(None);
    };
    // A few more rows than this offset needs serve the next ones too.
    let ample = band.count(slack(query.offset.abs())) * 5 / 4 + PAGE;
    let count = band.count(slack(query.wanted.reach())).min(ample);
    let count = count.next_multiple_of(PAGE).min(band.rows.len());
    let reach = (band.slack_after(count) - shifted) / slide.slack_within(1.0);
    let limit = Interval::symmetric(reach.max(query.offset.abs()));
    let rows = Rows::Listed(&band.rows[..count]);
    let listing = Listing {
        rows: rows.clone(),
        pages: &band.pages,
        scores: None,
    };
    let stretch = assigner.assign(query, listing, limit)?;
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
    let (rows, scored) = (Rows::Span(0..slide.rates.len()), slide.plan.columns);
    let bytes = 4 * rows.len() * (1 + usize::from(scored) * like.len()) * slide.fit.starts.len();
    let early = EARLY_STEPS.min(MAX_SHEET_BYTES / bytes);
    sheets.resize_with(early + 1, || None);
    let sheet = match &mut sheets[step.min(early)] {
        Some(sheet) => sheet,
        empty => {
            slide.exec.claim(4 * rows.len())?;
            let labels = recorded.run.labels_after(step.min(recorded.run.last()));
            empty.insert(Sheet {
                labels,
                means: like.clone(),
                scores: Scores::default(),
            })
        }
    };
    let scores = Some(&mut sheet.scores).filter(|_| scored && step < early);
    let listing = Listing {
        rows: rows.clone(),
        pages: slide.all_rows(),
        scores,
    };
    let mut stretch = assigner.assign(query, listing, slide.extent(query.offset))?;
    loop {
        let moves = means::moves(&rows, &sheet.labels, &assigner.screen.labels);
        assigner.work += moves.len() / 4;
        if let Some(means) = means::after(slide, &sheet.means, &moves, like)? {
            (moves.iter()).for_each(|moved| sheet.labels[moved.row as usize] = moved.to);
            sheet.means.clone_from(&means);
            return Ok((means, stretch));
        }
        stretch = assigner.refill(query, stretch)?;
    }
}
