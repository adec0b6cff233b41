//! Differences in features between clusters, corrected for the rows having been sorted by them.
//!
//! A row belongs to each cluster with its discriminant probability π. For Gaussian noise, Stein's
//! identity gives the bias of a π-weighted sum: for each boundary, its *flux* Σ π_k π_l times the
//! covariance of the feature with the *lead* of one score over the other. Both terms are weighted
//! sums of rows, so one pass over a table serves every feature and every comparison.

mod boundaries;
mod membership;
mod statistics;
mod student;
mod weights;

pub use membership::{Membership, Mixture};
pub use statistics::{Statistics, statistics};
pub use weights::{MAX_CLUSTERS, Weights};
