//! What recent reruns found. A search goes back and forth, and most of a rerun is as it was before.

use crate::Result;
use crate::line::intervals::Interval;

/// An outcome is forgotten after this many reruns without it, or fewer if they take too much room.
const MAX_RERUNS: usize = 32;
/// For the outcomes, and again for the sheets, of all runs on one line.
pub const ROOM: usize = 1 << 25;

/// Outcomes, each with a digest of what it was given, where it holds, and the reruns it has left.
pub struct Memo<T>(Vec<(u64, (T, Interval), usize)>, usize);

impl<T: Clone> Memo<T> {
    /// For reruns whose outcomes take about so many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Vec::new(), (ROOM / bytes.max(1)).clamp(2, MAX_RERUNS))
    }

    /// Starts a rerun.
    pub fn age(&mut self) {
        self.0.iter_mut().for_each(|(.., life)| *life -= 1);
        self.0.retain(|(.., life)| *life > 0);
    }

    /// The outcome at an offset, which is found only if none is kept.
    pub fn recall(
        &mut self,
        given: u64,
        offset: f64,
        find: impl FnOnce() -> Result<(T, Interval)>,
    ) -> Result<(T, Interval)> {
        let holds = |stretch: &Interval| stretch.contains(offset) && !stretch.is_empty();
        if let Some((_, outcome, life)) = self
            .0
            .iter_mut()
            .find(|(own, (_, stretch), _)| *own == given && holds(stretch))
        {
            *life = self.1;
            return Ok(outcome.clone());
        }
        find().inspect(|outcome| self.0.push((given, outcome.clone(), self.1)))
    }
}
