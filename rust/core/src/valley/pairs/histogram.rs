//! Counts of rows along a pair's axis.

/// The bins of a histogram. The first and the last also hold whatever lies beyond them.
pub const BINS: usize = 256;
/// The width of a bin, where the two centres are at 0 and 1.
pub const BIN_WIDTH: f64 = 0.01;
/// Where the first bin starts.
pub const FIRST_EDGE: f64 = 0.5 - 0.5 * BINS as f64 * BIN_WIDTH;

/// Rows of the first cluster, of the second, and of anything else.
pub type Histogram = [[u32; BINS]; 3];
