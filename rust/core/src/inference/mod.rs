//! The statistics of a test, whatever the clustering: hypothesis → line, and set → p-value.

pub mod between;
pub mod census;
pub mod coarse;
pub mod confidence;
mod copies;
pub mod hypothesis;
pub mod law;
mod neighbours;
mod outcome;
pub mod population;
mod remark;
mod request;
pub mod shape;
pub mod spread;
pub mod ties;
mod truncation;

pub use outcome::Outcome;
pub use remark::{Remark, Remarks};
pub use request::{Request, RowCovariance, Scale};
pub use truncation::{COMB_CELLS, Truncation};
