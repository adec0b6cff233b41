//! Tests for labels made by any method.
//!
//! ```text
//! table -> (embed) -> points -> (pairs) -> valleys -> (features) -> row weights -> statistics
//! ```
//!
//! Only [`embed`] and the sums of [`table`] read the table, a block of rows at a time. Nothing here
//! keeps state, so a block can be read in another process.

mod discriminant;
pub mod embed;
pub mod features;
pub mod pairs;
pub mod points;
pub mod split;
pub mod table;

use crate::compute::random::bits_at;

/// The uses of one seed. Each gets draws of its own.
#[derive(Clone, Copy)]
enum Draw {
    Sample,
    Components,
    Jitter,
    Membership,
    Halves,
}

impl Draw {
    fn seed(self, seed: u64) -> u64 {
        bits_at(seed, self as u64)
    }
}
