//! The numerics of postclust.
//!
//! Every test slides the data along a [`line::Line`], asks a [`explore::selection::Clustering`] on which
//! stretches of it the clustering comes out the same, and restricts a [`inference::law::Law`] to them:
//!
//! ```text
//! hypothesis + covariance -> line -> (clustering) -> truncation set -> (law) -> p-value, interval
//! ```
//!
//! | symbol | meaning | in the code |
//! |---|---|---|
//! | X | the n × q data | [`compute::data::Data`] |
//! | a | how fast each row moves | [`line::Contrast::motion`] |
//! | d | the direction in which rows move | `line.speed * line.direction` |
//! | z | the observed statistic | `statistic` |
//! | τ = t − z | a position on the line; 0 is the data itself | `offset` |
//! | S | the truncation set, held in offsets | [`inference::Truncation`] |

#![deny(unsafe_code)]

pub mod compute;
pub mod error;
pub mod explore;
pub mod hierarchy;
pub mod hpd;
pub mod inference;
pub mod kmeans;
pub mod line;
pub mod valley;

pub use error::{Error, Result};
