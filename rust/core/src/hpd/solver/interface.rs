//! What a solver does, whatever the instruction set and whether or not the entries are complex.

use crate::Result;
use crate::compute::kernels::LANES;
use crate::hpd::Form;

/// A batch of matrices. A solver that takes one at a time reads only the first.
pub type Rows<'a> = [&'a [f64]; LANES];
/// One number for each matrix of a batch.
pub type Lanes = [f64; LANES];

/// Past this condition number the fast decompositions leave under 11 digits of a logarithm.
pub const MAX_FAST_CONDITION: f64 = 1e5;
/// Squares below this, in a matrix scaled to 1, are zero: they are about to underflow.
pub const NEGLIGIBLE: f64 = 1e-280;
/// QL steps and Jacobi rotations converge at least quadratically. The cap only ends them on a NaN.
pub const MAX_SWEEPS: usize = 60;
/// Keeps the products of exponentials finite.
pub const MAX_EXPONENT: f64 = 300.0;

/// What reading found out about each matrix. A NaN in the input gives a NaN in `asymmetry`.
pub struct Health {
    /// The largest |A − Aᴴ|² as a share of the product of the two diagonal entries.
    pub asymmetry: Lanes,
    /// The least and the greatest diagonal entry.
    pub diagonal: [Lanes; 2],
    /// About the least eigenvalue at a unit diagonal; not positive if the factorisation failed.
    pub definiteness: Lanes,
}

/// Holds a batch of matrices between `read` or `load` and one `write` or `store`.
pub trait Solver: Send {
    /// Takes the Hermitian part of full matrices, shrunk towards their own diagonals.
    fn read(&mut self, rows: &Rows, shrinkage: f64) -> Result<Health>;

    /// Takes matrices given by their coordinates.
    fn load(&mut self, form: Form, rows: &Rows) -> Result<()>;

    /// Writes the coordinates of as many matrices as fit in `out`.
    fn store(&mut self, form: Form, out: &mut [f64]) -> Result<()>;

    /// Writes as many full matrices as fit in `out`.
    fn write(&mut self, out: &mut [f64]) -> Result<()>;

    /// Replaces each matrix A by F A Fᴴ, for the given factors F.
    fn transform(&mut self, factors: &Rows) -> Result<()>;

    /// Takes the factors F of the centres that `compare` measures from.
    fn set_centres(&mut self, factors: &Rows);

    /// For matrices A given by their factors, the squared norm and the trace of log(F⁻¹ A F⁻ᴴ).
    /// With `weights`, adds those logarithms to a weighted sum.
    fn compare(&mut self, factors: &Rows, weights: Option<Lanes>) -> Result<[Lanes; 2]>;

    /// Moves the coordinates of that sum to the end of `out`.
    fn take_sum(&mut self, out: &mut Vec<f64>);
}

/// An entry of the start of inverse iteration, which is orthogonal to no null vector that arises in
/// practice.
#[inline(always)]
pub fn irregular(index: usize) -> f64 {
    0.25 + (index as f64 * 0.618_033_988_75).fract()
}

/// Compiles a block for the instruction set of a token.
macro_rules! with_features {
    ($simd:expr, $body:block) => {
        $simd.vectorize(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use with_features;
