//! The eigenvalues of an ill-conditioned B Bᴴ, each to its own relative accuracy, found by making
//! the columns of B orthogonal.

use faer::linalg::jacobi::JacobiRotation;
use faer::{Mat, Side};

use super::field::Field;
use super::products::{FULL, multiply};
use crate::Result;
use crate::compute::exec::Exec;
use crate::hpd::solver::interface::MAX_SWEEPS;

/// Mixing columns whose norms differ by more than this would round the short ones away.
const MAX_MIXED_RATIO: f64 = 1e12;

/// Turns `columns` until no two have a cosine above `tolerance`, and returns their squared norms.
pub fn orthogonalize<T: Field>(
    columns: &mut Mat<T>,
    gram: &mut Mat<T>,
    tolerance: f64,
    exec: &Exec,
) -> Result<Vec<f64>> {
    let order = columns.nrows();
    let mut norms = inner_products(columns, gram);
    let greatest = norms.iter().copied().fold(0.0, f64::max);
    // A plain decomposition does all but the turns that involve the least eigenvalues.
    if norms.iter().all(|norm| norm * MAX_MIXED_RATIO > greatest) {
        *gram *= greatest.powi(-2);
        if let Ok(eigen) = gram.self_adjoint_eigen(Side::Lower) {
            *columns = &*columns * eigen.U();
        }
    }
    for _ in 0..MAX_SWEEPS {
        norms = inner_products(columns, gram);
        let mut turned = false;
        for first in 0..order {
            exec.check()?;
            for second in first + 1..order {
                let scale = (norms[first] * norms[second]).recip();
                if (gram[(second, first)] * scale).square() > tolerance * tolerance {
                    rotate(columns, first, second);
                    turned = true;
                }
            }
        }
        if !turned {
            break;
        }
    }
    Ok(norms
        .iter()
        .map(|norm| (norm * norm).max(f64::MIN_POSITIVE))
        .collect())
}

/// Writes the inner products of the columns, and returns their norms.
fn inner_products<T: Field>(columns: &Mat<T>, gram: &mut Mat<T>) -> Vec<f64> {
    multiply(gram, (columns.adjoint(), FULL), (columns.as_ref(), FULL));
    (0..gram.nrows())
        .map(|k| gram[(k, k)].re().sqrt())
        .collect()
}

/// Makes two columns orthogonal.
fn rotate<T: Field>(columns: &mut Mat<T>, first: usize, second: usize) {
    let (a, b) = (columns.col(first), columns.col(second));
    let (overlap, gap): (T, _) = (
        a.adjoint() * b,
        (b.squared_norm_l2() - a.squared_norm_l2()) / 2.0,
    );
    let [re, im] = overlap.parts();
    let root = gap.hypot(re.hypot(im)).max(f64::MIN_POSITIVE);
    let tan = overlap * (gap + root.copysign(gap)).recip();
    let cos = (1.0 + tan.square()).sqrt().recip();
    let rotation = JacobiRotation {
        c: T::of(cos),
        s: tan.bar() * -cos,
    };
    rotation.apply_on_the_right_in_place(columns.as_mut().two_cols_mut(first, second));
}
