//! A Cholesky factorisation of correlations, pivoted so that it finds their rank.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::compute::exec::Exec;
use crate::compute::kernels;
use crate::{Result, vectorized};

/// A feature with less than this share of its variance unexplained by others is collinear.
const COLLINEAR: f64 = 1e-11;
/// The pivots between two updates of the remaining matrix.
const PANEL: usize = 64;

/// The factor of a covariance matrix on the span of its independent features.
pub struct Factor {
    /// 1 / standard deviation, or 0 for a feature without variance.
    scales: Vec<f64>,
    pivots: Vec<usize>,
    /// One column of the factor for each pivot.
    columns: Vec<f64>,
}

impl Factor {
    /// Factors the `size` × `size` matrix with the given entries.
    pub fn new(size: usize, entry: impl Fn(usize, usize) -> f64, exec: &Exec) -> Result<Self> {
        let scale = |variance: f64| {
            if variance > 0.0 {
                variance.sqrt().recip()
            } else {
                0.0
            }
        };
        let scales: Vec<_> = (0..size).map(|j| scale(entry(j, j))).collect();
        let mut remaining = Vec::with_capacity(size * size);
        for i in 0..size {
            remaining.extend((0..size).map(|j| entry(i, j) * scales[i] * scales[j]));
        }
        let mut unexplained: Vec<_> = scales.iter().map(|s| f64::from(*s > 0.0)).collect();
        let (mut pivots, mut columns) = (Vec::new(), Vec::new());
        loop {
            let largest = (0..size)
                .rev()
                .max_by(|a, b| unexplained[*a].total_cmp(&unexplained[*b]));
            let Some(pivot) = largest.filter(|pivot| unexplained[*pivot] > COLLINEAR) else {
                return Ok(Self {
                    scales,
                    pivots,
                    columns,
                });
            };
            let (panel_start, end) = (pivots.len() / PANEL * PANEL * size, columns.len());
            columns.extend_from_slice(&remaining[pivot * size..][..size]);
            let (panel, column) = columns[panel_start..].split_at_mut(end - panel_start);
            vectorized!(simd => for earlier in panel.chunks_exact(size) {
                kernels::add_scaled(simd, column, earlier, -earlier[pivot]);
            });
            let root = unexplained[pivot].sqrt();
            for (value, unexplained) in column.iter_mut().zip(&mut unexplained) {
                *value /= root;
                *unexplained -= *value * *value;
            }
            (column[pivot], unexplained[pivot]) = (root, f64::NEG_INFINITY);
            pivots.push(pivot);
            if pivots.len() % PANEL == 0 {
                downdate(&mut remaining, &columns[panel_start..], &unexplained, exec)?;
            }
        }
    }

    /// The independent features, in the order in which they were chosen.
    pub fn pivots(&self) -> &[usize] {
        &self.pivots
    }

    /// The features that vary at all.
    pub fn varying(&self) -> usize {
        self.scales.iter().filter(|scale| **scale > 0.0).count()
    }

    /// For a vector m, the length √(mᵀ Σ⁻¹ m) and the solution Σ⁻¹ m, both on the pivots.
    pub fn solve(&self, vector: impl Iterator<Item = f64>) -> (f64, Vec<f64>) {
        let mut rest: Vec<_> = vector.zip(&self.scales).map(|(m, s)| m * s).collect();
        let columns = self.columns.chunks_exact(rest.len()).zip(&self.pivots);
        let mut solution = Vec::with_capacity(self.pivots.len());
        vectorized!(simd => for (column, &pivot) in columns.clone() {
            let whitened = rest[pivot] / column[pivot];
            kernels::add_scaled(simd, &mut rest, column, -whitened);
            solution.push(whitened);
        });
        let length = solution.iter().map(|y| y * y).sum::<f64>().sqrt();
        rest.fill(0.0);
        for ((column, &pivot), value) in columns.zip(&mut solution).rev() {
            let later = vectorized!(simd => kernels::dot(simd, column, &rest));
            rest[pivot] = (*value - later) / column[pivot];
            *value = rest[pivot] * self.scales[pivot];
        }
        (length, solution)
    }
}

/// Takes a finished panel out of the rows of the matrix that can still become pivots.
fn downdate(remaining: &mut [f64], panel: &[f64], unexplained: &[f64], exec: &Exec) -> Result<()> {
    let size = unexplained.len();
    let panel = ArrayView2::from_shape((PANEL, size), panel).expect("a whole panel");
    let blocks = remaining.chunks_mut(PANEL * size).enumerate();
    exec.map(blocks, PANEL * size * size, |(index, block)| {
        let rows = index * PANEL..index * PANEL + block.len() / size;
        if unexplained[rows.clone()].iter().any(|u| *u > COLLINEAR) {
            let mut block = ArrayViewMut2::from_shape((rows.len(), size), block).expect("rows");
            let left = panel.slice(ndarray::s![.., rows]);
            general_mat_mul(-1.0, &left.t(), &panel, 1.0, &mut block);
        }
        Ok(())
    })?;
    Ok(())
}
