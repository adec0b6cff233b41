//! One Hermitian matrix in tiles of 8 × 8, and Householder reflections of both its sides.
//!
//! A vector holds eight rows of one column. Tiles on the diagonal are full, those above it are not
//! held, and the rows and columns past the order are zero.

use faer::Mat;
use fearless_simd::{f64x8, mask64x8, prelude::*};
use fearless_simd_macros::simd;

use super::field::Field;
use crate::Result;
use crate::compute::exec::Exec;
use crate::compute::kernels::{self, LANES};
use crate::hpd::solver::entry::Entry;
use crate::hpd::solver::interface::NEGLIGIBLE;

/// The eight columns of a tile.
pub type Tile<S, const P: usize> = [Entry<S, P>; LANES];

pub struct Tiles<S: Simd, const P: usize> {
    /// By columns of tiles, each from the diagonal down.
    pub tiles: Vec<Tile<S, P>>,
    pub order: usize,
    /// The tiles along one side.
    pub blocks: usize,
}

/// A real tridiagonal matrix T, and the way back from it: A = Q Φ T Φᴴ Qᴴ.
pub struct Reduction<S: Simd, const P: usize> {
    pub diagonal: Vec<f64>,
    /// The entry below each one of the diagonal, and then zero.
    pub below: Vec<f64>,
    /// The diagonal of Φ.
    pub phases: Vec<Entry<S, P>>,
    /// The vector v of each reflection I − v vᴴ in Q, where the columns of `Tiles` would be.
    reflections: Tiles<S, P>,
}

impl<S: Simd, const P: usize> Tiles<S, P> {
    pub fn new(simd: S, order: usize) -> Self {
        let blocks = order.div_ceil(LANES);
        let tiles = vec![[Entry::zero(simd); LANES]; blocks * (blocks + 1) / 2];
        Self {
            tiles,
            order,
            blocks,
        }
    }

    /// Where in `tiles` a tile is.
    #[inline(always)]
    pub fn place(&self, row: usize, column: usize) -> usize {
        column * (2 * self.blocks - column - 1) / 2 + row
    }

    /// An entry of the lower triangle.
    #[inline(always)]
    pub fn get<T: Field>(&self, i: usize, j: usize) -> T {
        let entry = &self.tiles[self.place(i / LANES, j / LANES)][j % LANES];
        T::join([entry.0[0][i % LANES], entry.0[P - 1][i % LANES]])
    }

    /// Takes the lower triangle of `matrix`, times `scale`.
    #[inline(always)]
    pub fn fill<T: Field>(&mut self, simd: S, matrix: &Mat<T>, scale: f64) {
        self.tiles.fill([Entry::zero(simd); LANES]);
        for j in 0..self.order {
            let (first, column) = (self.place(j / LANES, j / LANES), matrix.col_as_slice(j));
            let (whole, rest) = column[j / LANES * LANES..].as_chunks::<LANES>();
            let mut put = |block: usize, values: &[T]| {
                let entry = &mut self.tiles[first + block][j % LANES];
                for (lane, value) in values.iter().enumerate() {
                    for part in 0..P {
                        entry.0[part][lane] = value.parts()[part] * scale;
                    }
                }
            };
            whole
                .iter()
                .enumerate()
                .for_each(|(block, values)| put(block, values));
            if !rest.is_empty() {
                put(whole.len(), rest);
            }
        }
        self.mirror(simd);
    }

    /// Completes the tiles on the diagonal from their lower triangles.
    #[inline(always)]
    pub fn mirror(&mut self, simd: S) {
        for block in 0..self.blocks {
            let place = self.place(block, block);
            let tile = &mut self.tiles[place];
            for part in 0..P {
                let mut columns = [tile[0].re(); LANES];
                for j in 0..LANES {
                    columns[j] = tile[j].0[part];
                }
                for (j, row) in kernels::transpose(columns).into_iter().enumerate() {
                    let above = if part == 0 {
                        row
                    } else {
                        only(simd, 0, j).select(-row, row * 0.0)
                    };
                    tile[j].0[part] = only(simd, 0, j + 1).select(above, columns[j]);
                }
            }
        }
    }
}

/// The mask of the lanes from `first` up to `end`.
#[inline(always)]
pub fn only<S: Simd>(simd: S, first: usize, end: usize) -> mask64x8<S> {
    let lanes = f64x8::load_array(simd, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    lanes.simd_ge(first as f64) & lanes.simd_lt(end as f64)
}

impl<S: Simd, const P: usize> Reduction<S, P> {
    pub fn new(simd: S, order: usize) -> Self {
        Self {
            diagonal: vec![0.0; order],
            below: vec![0.0; order],
            phases: vec![Entry::zero(simd); order.div_ceil(LANES)],
            reflections: Tiles::new(simd, order),
        }
    }
}

/// Reflections of a matrix, one after another. Each changes it by v wᴴ + w vᴴ, and that change waits
/// for the pass that the next one needs anyway, so the matrix is read once for each.
struct Reflector<S: Simd, const P: usize> {
    /// The v and w of the change that waits.
    waiting: [Vec<Entry<S, P>>; 2],
    /// The next v, and the matrix times it.
    next: [Vec<Entry<S, P>>; 2],
}

impl<S: Simd, const P: usize> Reflector<S, P> {
    fn new(simd: S, blocks: usize) -> Self {
        let zeros = || [(); 2].map(|()| vec![Entry::zero(simd); blocks]);
        Self {
            waiting: zeros(),
            next: zeros(),
        }
    }

    /// Eight rows of column `k`, with the change that waits.
    #[inline(always)]
    fn current(&self, matrix: &Tiles<S, P>, block: usize, k: usize) -> Entry<S, P> {
        let [v, w] = &self.waiting;
        let own = (
            v[k / LANES].spread(k % LANES),
            w[k / LANES].spread(k % LANES),
        );
        let entry = matrix.tiles[matrix.place(block, k / LANES)][k % LANES];
        entry
            .add_product(v[block], own.1.conj())
            .add_product(w[block], own.0.conj())
    }
}

/// Reflects by the next v, in the tiles from row `top` and column `left` on. Above those rows, both
/// that v and the one that waits must be zero.
#[simd]
fn reflect<S: Simd, const P: usize>(
    simd: S,
    reflector: &mut Reflector<S, P>,
    matrix: &mut Tiles<S, P>,
    top: usize,
    left: usize,
) {
    let ([u, w], [v, image]) = (&reflector.waiting, &mut reflector.next);
    image.fill(Entry::zero(simd));
    for column in left..matrix.blocks {
        let (first, zero) = (column.max(top), Entry::zero(simd));
        let (mut own_u, mut own_w, mut own_v) = ([zero; LANES], [zero; LANES], [zero; LANES]);
        for j in 0..LANES {
            own_u[j] = u[column].spread(j).conj();
            own_w[j] = w[column].spread(j).conj();
            own_v[j] = v[column].spread(j);
        }
        let places = matrix.place(first, column)..matrix.place(matrix.blocks, column);
        let mut sums = [zero; LANES];
        for (row, tile) in (first..).zip(&mut matrix.tiles[places]) {
            // A tile on the diagonal is its own mirror image, and must count once.
            let (u, w, v) = (u[row], w[row], if row == column { zero } else { v[row] });
            let mut sum = image[row];
            for j in 0..LANES {
                tile[j] = tile[j].add_product(u, own_w[j]).add_product(w, own_u[j]);
                sum = sum.add_product(tile[j], own_v[j]);
                sums[j] = sums[j].add_product(tile[j].conj(), v);
            }
            image[row] = sum;
        }
        for part in 0..P {
            let mut block = [zero.re(); LANES];
            for j in 0..LANES {
                block[j] = sums[j].0[part];
            }
            image[column].0[part] += totals(block);
        }
    }
    let mut along = f64x8::splat(simd, 0.0);
    for (image, v) in image[top..].iter().zip(&v[top..]) {
        along += image.inner(*v);
    }
    let half = f64x8::splat(simd, along.reduce_sum() / 2.0);
    for (image, v) in image[left..].iter_mut().zip(&v[left..]) {
        *image = v.scale(half).minus(*image);
    }
    std::mem::swap(&mut reflector.waiting, &mut reflector.next);
}

/// The sum of the lanes of each vector.
#[inline(always)]
fn totals<S: Simd>(mut block: [f64x8<S>; LANES]) -> f64x8<S> {
    for pairs in [4, 2, 1] {
        for pair in 0..pairs {
            let (low, high) = block[pair].interleave(block[pair + pairs]);
            block[pair] = low + high;
        }
    }
    block[0]
}

/// Reduces `matrix`, which is overwritten, to tridiagonal form.
#[simd]
pub fn reduce<S: Simd, const P: usize>(
    simd: S,
    matrix: &mut Tiles<S, P>,
    reduction: &mut Reduction<S, P>,
    exec: &Exec,
) -> Result<()> {
    let (order, blocks, zero) = (matrix.order, matrix.blocks, Entry::zero(simd));
    let (mut reflector, one) = (Reflector::new(simd, blocks), Entry::real(zero.re() + 1.0));
    let mut phase = one;
    for k in 0..order {
        let (own, lane) = (k / LANES, k % LANES);
        if lane == 0 {
            exec.check()?;
        }
        reduction.phases[own] = phase.or_else(only(simd, lane, lane + 1), reduction.phases[own]);
        for block in own..blocks {
            reflector.next[0][block] = reflector.current(matrix, block, k);
        }
        let v = &mut reflector.next[0];
        reduction.diagonal[k] = v[own].re()[lane];
        if k + 1 == order {
            break;
        }
        v[own] = zero.or_else(only(simd, 0, lane + 1), v[own]);
        let mut squares = zero.re();
        for entry in &v[own..] {
            squares += entry.square();
        }
        let (top, lane, square) = ((k + 1) / LANES, (k + 1) % LANES, squares.reduce_sum());
        let (head, norm) = (v[top].spread(lane), square.sqrt());
        let modulus = head.square().sqrt();
        let turn = head
            .divide(modulus)
            .or_else(head.square().simd_gt(NEGLIGIBLE), one);
        v[top] = head
            .add_scaled(turn, zero.re() + norm)
            .or_else(only(simd, lane, lane + 1), v[top]);
        let scale = if square > NEGLIGIBLE {
            (square + norm * modulus[0]).sqrt().recip()
        } else {
            0.0
        };
        for (block, entry) in v.iter_mut().enumerate().skip(own) {
            *entry = entry.scale(zero.re() + scale);
            let place = matrix.place(block, own);
            reduction.reflections.tiles[place][k % LANES] = *entry;
        }
        phase = phase.times(turn);
        // Products of many unit numbers drift from the unit circle.
        phase = phase.scale(phase.square() * -0.5 + 1.5);
        reduction.below[k] = -norm;
        reflect(simd, &mut reflector, matrix, top, top);
    }
    Ok(())
}

/// Replaces a real f(T) in `matrix` by f(A) = Q Φ f(T) Φᴴ Qᴴ.
#[simd]
pub fn restore<S: Simd, const P: usize>(
    simd: S,
    matrix: &mut Tiles<S, P>,
    reduction: &Reduction<S, P>,
    exec: &Exec,
) -> Result<()> {
    let (blocks, phases) = (matrix.blocks, &reduction.phases);
    for column in 0..blocks {
        for row in column..blocks {
            let place = matrix.place(row, column);
            for (j, entry) in matrix.tiles[place].iter_mut().enumerate() {
                *entry = phases[row]
                    .times(phases[column].spread(j).conj())
                    .scale(entry.re());
            }
        }
    }
    let mut reflector = Reflector::new(simd, blocks);
    for k in (0..matrix.order - 1).rev() {
        if k % LANES == 0 {
            exec.check()?;
        }
        for block in k / LANES..blocks {
            let place = matrix.place(block, k / LANES);
            reflector.next[0][block] = reduction.reflections.tiles[place][k % LANES];
        }
        reflect(simd, &mut reflector, matrix, (k + 1) / LANES, 0);
    }
    // Reflecting by zero makes the last change.
    reflector.next[0].fill(Entry::zero(simd));
    reflect(simd, &mut reflector, matrix, 0, 0);
    Ok(())
}
