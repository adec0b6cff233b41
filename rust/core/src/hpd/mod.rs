//! Hermitian positive-definite matrices: distances, means and k-means.
//!
//! A subject is a sequence of matrices, often of length one. Each matrix is held as real
//! coordinates in some [`Form`]. Under a flat metric those coordinates are Euclidean; the
//! Riemannian metric works on Cholesky factors.

mod cluster;
mod distance;
mod elementary;
mod input;
mod mean;
mod solver;
mod stack;
mod testable;

pub use cluster::{Options, Solution, fit, memberships};
pub use distance::{paired_distances, pairwise_distances};
pub use input::{Input, Values};
pub use mean::mean;
pub use stack::Stack;
pub use testable::testable;

/// The size and field of the matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// The rows of a matrix, d.
    pub order: usize,
    /// Whether the entries are complex.
    pub complex: bool,
}

impl Shape {
    fn parts(self) -> usize {
        1 + usize::from(self.complex)
    }

    /// The real numbers in a full matrix.
    pub fn values(self) -> usize {
        self.parts() * self.order * self.order
    }

    /// The coordinates of a matrix: its lower triangle row by row, where a complex entry off the
    /// diagonal gives its real and then its imaginary part.
    pub fn coordinates(self) -> usize {
        self.parts() * self.order * (self.order - 1) / 2 + self.order
    }

    /// The coordinates that lie on the diagonal.
    fn diagonal(self) -> impl Iterator<Item = usize> {
        (1..=self.order).map(move |order| Self { order, ..self }.coordinates() - 1)
    }

    /// About the time of one decomposition, in multiply-adds.
    fn work(self) -> usize {
        (4 * self.values() + 100 * self.order + 200) * self.order
    }
}

/// What the coordinates of a matrix A list. Entries off the diagonal of a Hermitian matrix are
/// multiplied by √2, so that the coordinates have its Frobenius norm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// A itself.
    Entries,
    /// Its lower Cholesky factor.
    Factor,
    /// Its logarithm.
    Log,
    /// Its square root.
    Root,
}

/// A distance between matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    /// The affine-invariant metric.
    Riemannian,
    /// The Euclidean distance between coordinates.
    Flat(Form),
}

impl Metric {
    /// The form on which the metric works.
    pub fn form(self) -> Form {
        match self {
            Self::Riemannian => Form::Factor,
            Self::Flat(form) => form,
        }
    }
}
