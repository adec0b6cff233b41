//! What every method computes with: threads, SIMD, data, products and random streams.

pub mod data;
pub mod exec;
pub mod factor;
pub mod kernels;
pub mod partition;
pub mod products;
pub mod random;
pub mod simd;
