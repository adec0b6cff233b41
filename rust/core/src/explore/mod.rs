//! From a line to its truncation set: what a method supplies, and the two ways to search.

pub mod sampled;
pub mod search;
pub mod selection;
