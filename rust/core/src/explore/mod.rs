//! From a line to its truncation set: what a method supplies, the two ways to search, and the
//! driver that runs tests with them.

mod comb;
pub mod driver;
mod ends;
pub mod sampled;
pub mod search;
pub mod selection;
mod statistic;
mod tester;
