//! A Cholesky factorisation of correlations, which can pivot to find their rank.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::compute::exec::{Exec, runs};
use crate::compute::kernels;
use crate::{Error, Result, vectorized};

/// A variable with less than this share of its variance unexplained by others is collinear.
pub const COLLINEAR: f64 = 1e-11;
/// How far from symmetric a covariance may be, in correlation: float32 rounding passes.
pub const ASYMMETRY: f64 = 1e-6;
/// The pivots between two updates of the remaining matrix.
const PANEL: usize = 64;

/// The factor of a covariance matrix on the span of its independent variables.
pub struct Factor {
    /// 1 / standard deviation, or 0 for a variable without variance.
    scales: Vec<f64>,
    /// The variables, with the pivots first.
    order: Vec<usize>,
    rank: usize,
    /// The upper triangular R, in that order: the correlations are RᵀR.
    upper: Vec<f64>,
}

impl Factor {
    /// Factors the `size` × `size` matrix with the given entries, whatever its rank.
    pub fn new(size: usize, entry: impl Fn(usize, usize) -> f64, exec: &Exec) -> Result<Self> {
        Self::with_pivots(size, entry, exec, |unexplained| {
            let candidates = (0..unexplained.len()).rev();
            let largest = candidates.max_by(|a, b| unexplained[*a].total_cmp(&unexplained[*b]));
            largest.expect("a variable is left")
        })
    }

    /// Factors a matrix in its own order, and refuses it unless it is symmetric and positive
    /// definite.
    pub fn checked(matrix: ArrayView2<f64>, name: &str, exec: &Exec) -> Result<Self> {
        let refuse = |rule: String| Err(Error::Invalid(format!("{name} must be {rule}")));
        let deviations = matrix.diag().mapv(f64::sqrt);
        for (i, row) in matrix.rows().into_iter().enumerate() {
            exec.check()?;
            for (j, &entry) in row.iter().enumerate() {
                if !entry.is_finite() || (i == j && entry <= 0.0) {
                    return refuse(format!(
                        "finite and positive definite, but entry [{i}, {j}] is {entry}"
                    ));
                }
                if j < i
                    && (entry - matrix[[j, i]]).abs() > ASYMMETRY * deviations[i] * deviations[j]
                {
                    return refuse(format!(
                        "symmetric, but entry [{j}, {i}] is {} and entry [{i}, {j}] is {entry}",
                        matrix[[j, i]]
                    ));
                }
            }
        }
        let factor = Self::with_pivots(matrix.nrows(), |i, j| matrix[[i, j]], exec, |_| 0)?;
        if factor.rank < matrix.nrows() {
            return refuse("positive definite, but it has a zero or negative eigenvalue".into());
        }
        Ok(factor)
    }

    /// `choose` picks the next pivot among the unexplained variances of the variables left.
    fn with_pivots(
        size: usize,
        entry: impl Fn(usize, usize) -> f64,
        exec: &Exec,
        choose: fn(&[f64]) -> usize,
    ) -> Result<Self> {
        let scale = |variance: f64| {
            if variance > 0.0 {
                variance.sqrt().recip()
            } else {
                0.0
            }
        };
        let scales: Vec<_> = (0..size).map(|j| scale(entry(j, j))).collect();
        let mut upper = vec![0.0; size * size];
        for (i, row) in upper.chunks_exact_mut(size).enumerate() {
            exec.check()?;
            (i..size).for_each(|j| row[j] = entry(i, j) * scales[i] * scales[j]);
        }
        let mut unexplained: Vec<_> = scales.iter().map(|s| f64::from(*s > 0.0)).collect();
        let (mut order, mut rank): (Vec<_>, _) = ((0..size).collect(), 0);
        while rank < size {
            let pivot = rank + choose(&unexplained[rank..]);
            if unexplained[pivot].is_nan() || unexplained[pivot] <= COLLINEAR {
                break;
            }
            exchange(&mut upper, size, rank, pivot);
            order.swap(rank, pivot);
            unexplained.swap(rank, pivot);
            let (done, rest) = upper.split_at_mut(rank * size);
            let (panel, row) = (&done[rank / PANEL * PANEL * size..], &mut rest[..size]);
            vectorized!(simd => for earlier in panel.chunks_exact(size) {
                kernels::add_scaled(simd, &mut row[rank..], &earlier[rank..], -earlier[rank]);
            });
            let root = unexplained[rank].sqrt();
            for (value, unexplained) in row[rank..].iter_mut().zip(&mut unexplained[rank..]) {
                *value /= root;
                *unexplained -= *value * *value;
            }
            row[..rank].fill(0.0);
            row[rank] = root;
            rank += 1;
            if rank % PANEL == 0 {
                downdate(&mut upper, size, rank, exec)?;
            }
        }
        Ok(Self {
            scales,
            order,
            rank,
            upper,
        })
    }

    /// The independent variables, in the order in which they were chosen.
    pub fn pivots(&self) -> &[usize] {
        &self.order[..self.rank]
    }

    /// The variables that vary at all.
    pub fn varying(&self) -> usize {
        self.scales.iter().filter(|scale| **scale > 0.0).count()
    }

    /// For a vector m, the length √(mᵀ Σ⁻¹ m) and the solution Σ⁻¹ m, both on the pivots.
    pub fn solve(&self, vector: impl Fn(usize) -> f64) -> (f64, Vec<f64>) {
        let (pivots, rank) = (self.pivots(), self.rank);
        let mut x: Vec<_> = pivots
            .iter()
            .map(|j| vector(*j) * self.scales[*j])
            .collect();
        let rows = self
            .upper
            .chunks_exact(self.order.len())
            .take(rank)
            .enumerate();
        vectorized!(simd => for (k, row) in rows.clone() {
            x[k] /= row[k];
            let whitened = x[k];
            kernels::add_scaled(simd, &mut x[k + 1..], &row[k + 1..rank], -whitened);
        });
        let length = x.iter().map(|y| y * y).sum::<f64>().sqrt();
        vectorized!(simd => for (k, row) in rows.rev() {
            x[k] = (x[k] - kernels::dot(simd, &row[k + 1..rank], &x[k + 1..])) / row[k];
        });
        x.iter_mut()
            .zip(pivots)
            .for_each(|(x, j)| *x *= self.scales[*j]);
        (length, x)
    }

    /// F⁻¹ times a matrix, where F Fᵀ is the matrix that was [`checked`](Self::checked).
    pub fn whiten(&self, matrix: ArrayView2<f64>, exec: &Exec) -> Result<Array2<f64>> {
        let (upper, mut white) = (self.view(), &matrix * &self.scale_column());
        for panel in runs(0..self.rank, PANEL) {
            exec.check()?;
            let (known, mut rest) = white.view_mut().split_at(Axis(0), panel.start);
            let mut rows = rest.slice_mut(s![..panel.len(), ..]);
            let links = upper.slice(s![..panel.start, panel.clone()]);
            general_mat_mul(-1.0, &links.t(), &known, 1.0, &mut rows);
            for (place, k) in panel.clone().enumerate() {
                let (earlier, mut later) = rows.view_mut().split_at(Axis(0), place);
                let mut row = later.row_mut(0);
                for (earlier, i) in earlier.rows().into_iter().zip(panel.clone()) {
                    row.scaled_add(-upper[[i, k]], &earlier);
                }
                row /= upper[[k, k]];
            }
        }
        Ok(white)
    }

    /// F times a matrix.
    pub fn colour(&self, matrix: ArrayView2<f64>, exec: &Exec) -> Result<Array2<f64>> {
        let mut coloured = Array2::zeros(matrix.dim());
        let panels = coloured
            .axis_chunks_iter_mut(Axis(0), PANEL)
            .zip(runs(0..self.rank, PANEL));
        exec.map(panels, self.rank * matrix.len(), |(mut out, panel)| {
            let (upper, rows) = (self.view(), matrix.slice(s![..panel.end, ..]));
            general_mat_mul(
                1.0,
                &upper.slice(s![..panel.end, panel]).t(),
                &rows,
                0.0,
                &mut out,
            );
            Ok(())
        })?;
        Ok(coloured / self.scale_column())
    }

    fn view(&self) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape([self.order.len(); 2], &self.upper).expect("a square")
    }

    fn scale_column(&self) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape((self.scales.len(), 1), &self.scales).expect("one column")
    }
}

/// Exchanges variables a ≤ b in a symmetric matrix that is held in its upper triangle. The
/// diagonal is kept elsewhere.
fn exchange(upper: &mut [f64], size: usize, a: usize, b: usize) {
    if a < b {
        (0..a).for_each(|i| upper.swap(i * size + a, i * size + b));
        (a + 1..b).for_each(|i| upper.swap(a * size + i, i * size + b));
        (b + 1..size).for_each(|j| upper.swap(a * size + j, b * size + j));
    }
}

/// Takes the panel that ends at row `end` out of the rows after it.
fn downdate(upper: &mut [f64], size: usize, end: usize, exec: &Exec) -> Result<()> {
    let (done, rest) = upper.split_at_mut(end * size);
    let panel = ArrayView2::from_shape((PANEL, size), &done[(end - PANEL) * size..])
        .expect("a whole panel");
    let blocks = rest.chunks_mut(PANEL * size).zip(runs(end..size, PANEL));
    exec.map(blocks, PANEL * (size - end).pow(2) / 8, |(block, rows)| {
        let mut block = ArrayViewMut2::from_shape((rows.len(), size), block).expect("whole rows");
        let (right, mut out) = (
            panel.slice(s![.., rows.start..]),
            block.slice_mut(s![.., rows.start..]),
        );
        general_mat_mul(-1.0, &panel.slice(s![.., rows]).t(), &right, 1.0, &mut out);
        Ok(())
    })?;
    Ok(())
}
