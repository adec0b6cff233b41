//! The numerics of postclust.
//!
//! Every test slides the data along a [`line::Line`], asks a [`selection::Clustering`] on which
//! stretches of it the clustering comes out the same, and restricts a [`law::Law`] to them:
//!
//! ```text
//! hypothesis + covariance -> line -> (clustering) -> truncation set -> (law) -> p-value, interval
//! ```
//!
//! | symbol | meaning | in the code |
//! |---|---|---|
//! | X | the n × q data | [`data::Data`] |
//! | a | how fast each row moves | [`line::Contrast::motion`] |
//! | d | the direction in which rows move | `line.speed * line.direction` |
//! | z | the observed statistic | `statistic` |
//! | τ = t − z | a position on the line; 0 is the data itself | `offset` |
//! | S | the truncation set, held in offsets | [`selection::Truncation`] |

#![deny(unsafe_code)]

pub mod data;
pub mod error;
pub mod exec;
pub mod hierarchy;
pub mod hpd;
pub mod inference;
pub mod intervals;
pub mod kernels;
pub mod kmeans;
pub mod law;
pub mod line;
pub mod numerical;
pub mod partition;
pub mod products;
pub mod quadratic;
pub mod random;
pub mod search;
pub mod selection;
pub mod simd;

pub use error::{Error, Result};
