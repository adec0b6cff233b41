//! What recent reruns found. A search goes back and forth, and most of a rerun is as it was before.

use crate::Result;
use crate::line::intervals::Interval;

/// An outcome is forgotten after this many reruns without it, or after one if room is short.
const LIFE: usize = 32;
/// The bytes for the outcomes, and again for the sheets, of all runs on one line.
pub const ROOM: usize = 1 << 25;

/// Outcomes, each with a digest of what it was given, where it holds, and the reruns since its use.
pub struct Memo<T>(Vec<(u64, (T, Interval), usize)>);

impl<T: Clone> Memo<T> {
    pub const EMPTY: Self = Self(Vec::new());

    /// Starts a rerun. One outcome for every run takes so many bytes.
    pub fn age(&mut self, bytes: usize) {
        let life = if self.0.len() * bytes > ROOM { 1 } else { LIFE };
        self.0.iter_mut().for_each(|(.., idle)| *idle += 1);
        self.0.retain(|(.., idle)| *idle <= life);
    }

    /// The outcome at an offset, which is found only if none is kept.
    pub fn recall(
        &mut self,
        given: u64,
        offset: f64,
        find: impl FnOnce() -> Result<(T, Interval)>,
    ) -> Result<(T, Interval)> {
        let mut alike = self.0.iter_mut().filter(|kept| kept.0 == given);
        let holds = |stretch: Interval| stretch.contains(offset) && !stretch.is_empty();
        if let Some((_, outcome, idle)) = alike.find(|(_, (_, stretch), _)| holds(*stretch)) {
            *idle = 0;
            return Ok(outcome.clone());
        }
        find().inspect(|outcome| self.0.push((given, outcome.clone(), 0)))
    }
}
