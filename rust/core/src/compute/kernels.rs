//! SIMD kernels on rows of numbers.
//!
//! Vectors have eight lanes on every processor, and narrower ones take them in parts.

use fearless_simd::{f64x4, f64x8, prelude::*, u32x8};

use crate::vectorized;

/// The lanes of a vector, and so the rows of a block.
pub const LANES: usize = 8;
const HALF: usize = LANES / 2;

/// One number for each row of a block.
pub type Lanes = [f64; LANES];

/// With at most this many features, the lanes run across rows, which spares a transposition.
const MAX_NARROW_FEATURES: usize = 4;

/// Up to eight values as a vector, with `fill` in the lanes past their end.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f64], fill: f64) -> f64x8<S> {
    match values.first_chunk() {
        Some(full) => f64x8::load_array_ref(simd, full),
        None => f64x8::from_fn(simd, |lane| values.get(lane).copied().unwrap_or(fill)),
    }
}

/// Asks for some values to be brought into the cache, without waiting for them.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    let bytes = values.as_ptr().cast::<u8>();
    for line in (0..size_of_val(values)).step_by(64) {
        branches::prefetch_read_data::<_, 1>(bytes.wrapping_add(line));
    }
}

/// The places of the bits that are set, from the lowest.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// Sets `positions` to `first` plus the position of each value below `limit`.
#[inline(always)]
pub fn select_below<S: Simd>(
    simd: S,
    values: &[f64],
    limit: f64,
    first: usize,
    positions: &mut Vec<u32>,
) {
    /// Output is staged in batches, so that it is written without branches or zeroing.
    const STAGED: usize = 32 * LANES;
    positions.clear();
    let mut staged = [0; STAGED + LANES];
    let mut indices = u32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]) + first as u32;
    for batch in values.chunks(STAGED) {
        let mut count = 0;
        for values in batch.chunks(LANES) {
            let below = load(simd, values, f64::NAN).simd_lt(limit);
            let bits = below.to_bitmask();
            let kept = indices.compress(SimdMask::from_bitmask(simd, bits));
            kept.store_slice(&mut staged[count..count + LANES]);
            count += bits.count_ones() as usize;
            indices += LANES as u32;
        }
        positions.extend_from_slice(&staged[..count]);
    }
}

/// The two largest of some numbers that are not negative, or 0 where there are too few.
#[inline(always)]
pub fn two_largest(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([0.0_f64; 2], |[first, second], value| {
        [first.max(value), second.max(first.min(value))]
    })
}

/// The inner product of two rows of equal length.
#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    reduce(simd, a, b, |a, b| (a, b), |a, b| a * b)
}

/// The squared distance between two rows of equal length.
#[inline(always)]
pub fn squared_distance<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    reduce(simd, a, b, |a, b| (a - b, a - b), |a, b| (a - b) * (a - b))
}

#[inline(always)]
fn reduce<S: Simd>(
    simd: S,
    a: &[f64],
    b: &[f64],
    factors: impl Fn(f64x8<S>, f64x8<S>) -> (f64x8<S>, f64x8<S>),
    term: impl Fn(f64, f64) -> f64,
) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut total = 0.0;
    if !a.is_empty() {
        let mut sums = f64x8::splat(simd, 0.0);
        for (a, b) in a.iter().zip(b) {
            let (a, b) = (f64x8::load_array(simd, *a), f64x8::load_array(simd, *b));
            let (left, right) = factors(a, b);
            sums = left.mul_add(right, sums);
        }
        total = sums.reduce_sum();
    }
    for (a, b) in a_rest.iter().zip(b_rest) {
        total += term(*a, *b);
    }
    total
}

/// Adds `factor` times `row` to `sum`.
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, sum: &mut [f64], row: &[f64], factor: f64) {
    let ((sum, sum_rest), (row, row_rest)) = (sum.as_chunks_mut(), row.as_chunks::<LANES>());
    for (sum, row) in sum.iter_mut().zip(row) {
        (f64x8::load_array(simd, *sum) + f64x8::load_array(simd, *row) * factor).store_array(sum);
    }
    for (sum, value) in sum_rest.iter_mut().zip(row_rest) {
        *sum += value * factor;
    }
}

/// Points stored feature by feature, eight to a vector, to be compared with many rows.
#[derive(Clone, Default)]
pub struct Panel {
    lanes: Vec<[f64; LANES]>,
    points: usize,
    features: usize,
    /// Stored as plain rows: narrow points, and wide ones that are too few to fill a last vector.
    spare: Vec<f64>,
}

impl Panel {
    /// A panel of points with `features` values each.
    pub fn new<'a>(points: impl ExactSizeIterator<Item = &'a [f64]>, features: usize) -> Self {
        let mut panel = Self::default();
        panel.reset(points, features);
        panel
    }

    /// Replaces all points, reusing the memory.
    pub fn reset<'a>(&mut self, points: impl ExactSizeIterator<Item = &'a [f64]>, features: usize) {
        // With the lanes across features, a point costs an eighth of a vector of them, and a sum.
        let spare = match (features, points.len() % LANES) {
            (..=MAX_NARROW_FEATURES, _) => points.len(),
            // Where a vector takes two registers, half of one is the cheaper way for two or more.
            (32.., spare) if !vectorized!(simd => is_wide(simd)) => usize::from(spare % HALF == 1),
            (32.., spare @ ..=3) | (128.., spare @ ..=6) => spare,
            _ => 0,
        };
        (self.points, self.features) = (points.len() - spare, features);
        (self.lanes).resize(self.points.div_ceil(LANES) * features, [0.0; LANES]);
        self.spare.clear();
        for (index, point) in points.enumerate() {
            if index >= self.points {
                self.spare.extend_from_slice(point);
                continue;
            }
            for (lanes, value) in self.lanes[index / LANES * features..].iter_mut().zip(point) {
                lanes[index % LANES] = *value;
            }
        }
    }

    /// The number of points.
    pub fn count(&self) -> usize {
        self.points + self.spare.len() / self.features
    }

    /// Writes to `out[p][r]` the squared distance from point `p` to `rows[r]`.
    ///
    /// Differences are squared directly: expanding the square loses the digits of nearby rows.
    #[inline(always)]
    pub fn squared_distances<S: Simd>(
        &self,
        simd: S,
        rows: [&[f64]; LANES],
        out: &mut [[f64; LANES]],
    ) {
        match self.features {
            1 => return across_rows::<S, 1>(simd, &self.spare, &rows, out),
            2 => return across_rows::<S, 2>(simd, &self.spare, &rows, out),
            3 => return across_rows::<S, 3>(simd, &self.spare, &rows, out),
            MAX_NARROW_FEATURES => return across_rows::<S, 4>(simd, &self.spare, &rows, out),
            _ => (),
        }
        let groups = self.lanes.chunks_exact(self.features);
        for (group, out) in groups.zip(out[..self.points].chunks_mut(LANES)) {
            if out.len() <= HALF {
                let [a, b, c, d] = half(simd, group, &rows);
                store(a, out.first_mut());
                store(b, out.get_mut(1));
                store(c, out.get_mut(2));
                store(d, out.get_mut(3));
                continue;
            }
            let mut sums = [f64x8::splat(simd, 0.0); LANES];
            // Narrower processors lack the registers for eight rows at once.
            if is_wide(simd) {
                sums = accumulate(simd, group, &rows);
            } else {
                sums[..HALF].copy_from_slice(&accumulate::<_, _, HALF>(simd, group, &rows));
                sums[HALF..].copy_from_slice(&accumulate::<_, _, HALF>(simd, group, &rows[HALF..]));
            }
            // Written as a loop, this passes the vectors through memory, and stalls on them.
            let [a, b, c, d, e, f, g, h] = transpose(sums);
            store(a, out.first_mut());
            store(b, out.get_mut(1));
            store(c, out.get_mut(2));
            store(d, out.get_mut(3));
            store(e, out.get_mut(4));
            store(f, out.get_mut(5));
            store(g, out.get_mut(6));
            store(h, out.get_mut(7));
        }
        let spare = self.spare.len() / self.features;
        // Several points share each load of a row.
        let groups = self.spare.chunks(HALF * self.features);
        for (points, out) in groups.zip(out[self.points..][..spare].chunks_mut(HALF)) {
            match out.len() {
                1 => across_features::<S, 1>(simd, points, &rows, out),
                _ if !is_wide(simd) => unreachable!("narrow processors spare one point at most"),
                2 => across_features::<S, 2>(simd, points, &rows, out),
                3 => across_features::<S, 3>(simd, points, &rows, out),
                _ => across_features::<S, 4>(simd, points, &rows, out),
            }
        }
    }
}

/// The squared distances from points of `Q` features to eight rows.
#[inline(always)]
fn across_rows<S: Simd, const Q: usize>(
    simd: S,
    points: &[f64],
    rows: &[&[f64]; LANES],
    out: &mut [Lanes],
) {
    let mut features = [f64x8::splat(simd, 0.0); Q];
    for (feature, lanes) in features.iter_mut().enumerate() {
        *lanes = f64x8::from_fn(simd, |lane| rows[lane][..Q][feature]);
    }
    for (point, out) in points.as_chunks::<Q>().0.iter().zip(out) {
        let mut sum = f64x8::splat(simd, 0.0);
        for (lanes, value) in features.iter().zip(point) {
            sum = (*lanes - *value).mul_add(*lanes - *value, sum);
        }
        sum.store_array(out);
    }
}

/// The squared distances from `P` points, of at least eight features, to eight rows.
#[inline(always)]
fn across_features<S: Simd, const P: usize>(
    simd: S,
    points: &[f64],
    rows: &[&[f64]; LANES],
    out: &mut [Lanes],
) {
    const TOGETHER: usize = LANES / 2;
    // The last vector overlaps the one before it, and counts only its new lanes.
    let features = points.len() / P;
    let (whole, last) = (features / LANES, features - LANES);
    let fresh = f64x8::from_fn(simd, |lane| f64::from(lane + features % LANES >= LANES));
    let mut totals = [[f64x8::splat(simd, 0.0); LANES]; P];
    for first in [0, TOGETHER] {
        let mut sums = [[f64x8::splat(simd, 0.0); TOGETHER]; P];
        let (mut of_points, mut of_rows) = ([&[][..]; P], [&[][..]; TOGETHER]);
        for point in 0..P {
            let values = &points[point * features..][..features];
            of_points[point] = &values.as_chunks::<LANES>().0[..whole];
            for row in 0..TOGETHER {
                of_rows[row] = &rows[first + row].as_chunks::<LANES>().0[..whole];
                let tail = f64x8::from_slice(simd, &values[last..])
                    - f64x8::from_slice(simd, &rows[first + row][last..][..LANES]);
                sums[point][row] = tail * tail * fresh;
            }
        }
        for index in 0..whole {
            for row in 0..TOGETHER {
                let values = f64x8::load_array_ref(simd, &of_rows[row][index]);
                for point in 0..P {
                    let difference = f64x8::load_array_ref(simd, &of_points[point][index]) - values;
                    sums[point][row] = difference.mul_add(difference, sums[point][row]);
                }
            }
        }
        (0..P).for_each(|point| totals[point][first..][..TOGETHER].copy_from_slice(&sums[point]));
    }
    for (sums, out) in totals.into_iter().zip(out) {
        let [a, b, c, d, e, f, g, h] = transpose(sums);
        (((a + b) + (c + d)) + ((e + f) + (g + h))).store_array(out);
    }
}

#[inline(always)]
fn store<S: Simd>(vector: f64x8<S>, out: Option<&mut [f64; LANES]>) {
    if let Some(out) = out {
        vector.store_array(out);
    }
}

/// The squared distances from the first four points of a group to eight rows.
#[inline(always)]
fn half<S: Simd>(simd: S, group: &[Lanes], rows: &[&[f64]]) -> [f64x8<S>; HALF] {
    let [a, b, c, d, e, f, g, h]: [f64x4<S>; LANES] = accumulate(simd, group, rows);
    let (low, high) = (transpose([a, b, c, d]), transpose([e, f, g, h]));
    let join = |point: usize| low[point].combine(high[point]);
    [join(0), join(1), join(2), join(3)]
}

/// For each of some rows, its squared distances to as many points of a group as a vector holds.
#[inline(always)]
fn accumulate<S: Simd, V: SimdFloat<S, Element = f64>, const ROWS: usize>(
    simd: S,
    group: &[Lanes],
    rows: &[&[f64]],
) -> [V; ROWS] {
    let mut trimmed = [&[][..]; ROWS];
    for row in 0..ROWS {
        trimmed[row] = &rows[row][..group.len()];
    }
    let mut sums = [V::splat(simd, 0.0); ROWS];
    for (feature, points) in group.iter().enumerate() {
        let points = V::from_slice(simd, &points[..V::LEN]);
        for row in 0..ROWS {
            let difference = points - trimmed[row][feature];
            sums[row] = difference.mul_add(difference, sums[row]);
        }
    }
    sums
}

/// Whether one register holds a vector.
#[inline(always)]
fn is_wide<S: Simd>(_: S) -> bool {
    S::f64s::LEN == LANES
}

/// Swaps the lanes and the vectors of a square block.
#[inline(always)]
pub fn transpose<S: Simd, V: SimdBase<S>, const N: usize>(mut block: [V; N]) -> [V; N] {
    for _ in 0..N.ilog2() {
        let before = block;
        for pair in 0..N / 2 {
            (block[2 * pair], block[2 * pair + 1]) = before[pair].interleave(before[pair + N / 2]);
        }
    }
    block
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::random::Stream;

    #[test]
    fn kernels_agree_with_scalar_sums() {
        let mut stream = Stream::new(2);
        for (features, count) in [
            (1, 1),
            (3, 8),
            (8, 9),
            (21, 19),
            (32, 2),
            (35, 11),
            (2, 5),
            (4, 17),
            (131, 14),
        ] {
            let mut draw = |rows: usize| -> Vec<f64> {
                (0..rows * features).map(|_| stream.uniform()).collect()
            };
            let (points, rows) = (draw(count), draw(LANES));
            let rows = std::array::from_fn(|row| &rows[row * features..][..features]);
            let mut out = vec![[0.0; LANES]; count];
            let panel = Panel::new(points.chunks(features), features);
            vectorized!(simd => panel.squared_distances(simd, rows, &mut out));
            for (point, out) in points.chunks(features).zip(out) {
                for (row, found) in rows.into_iter().zip(out) {
                    let pairs = || point.iter().zip(row);
                    let distance: f64 = pairs().map(|(a, b)| (a - b).powi(2)).sum();
                    let product: f64 = pairs().map(|(a, b)| a * b).sum();
                    let direct = vectorized!(simd => squared_distance(simd, point, row));
                    assert!((found - distance).abs() < 1e-12 && (direct - distance).abs() < 1e-12);
                    assert!((vectorized!(simd => dot(simd, point, row)) - product).abs() < 1e-12);
                }
            }
        }
    }
}
