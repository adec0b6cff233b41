//! Telling copied rows from rows that are equal by chance.
//!
//! Where chance makes rows equal, as among yes/no answers, it makes more rows that miss by a single
//! column. So equal rows are copies if no other row differs from them in just one column.

use std::ops::Range;

use ndarray::Array2;

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::products;
use crate::compute::random::Stream;

/// The sets of rows that are copies of each other.
pub fn find(data: &Data, exec: &Exec) -> Result<Vec<Vec<usize>>> {
    if !may_repeat(data, exec)? {
        return Ok(Vec::new());
    }
    let (all, columns): (Vec<_>, _) = ((0..data.rows()).collect(), 0..data.features());
    let (mut distinct, mut repeated) = (Vec::new(), Vec::new());
    let mut isolated = vec![false; data.rows()];
    for rows in keyed(data, &all, columns.clone(), exec)?.chunk_by(|a, b| a.0 == b.0) {
        distinct.push(rows[0].1);
        if rows.len() > 1 {
            isolated[rows[0].1] = true;
            repeated.push(rows.iter().map(|(_, row)| *row).collect::<Vec<_>>());
        }
    }
    distinct.sort_unstable();
    clear_neighbours(data, &distinct, columns, &mut isolated, exec)?;
    repeated.retain(|rows| isolated[rows[0]]);
    Ok(repeated)
}

/// Equal rows have equal projections, and those are quicker to find than fingerprints.
fn may_repeat(data: &Data, exec: &Exec) -> Result<bool> {
    let mut stream = Stream::new(0);
    let weights = Array2::from_shape_fn((1, data.features()), |_| stream.uniform());
    let projections = products::project(data, weights.view(), exec)?;
    let mut keys: Vec<_> = projections.iter().map(|x| (x + 0.0).to_bits()).collect();
    keys.sort_unstable();
    Ok(keys.windows(2).any(|pair| pair[0] == pair[1]))
}

/// Of distinct rows that agree outside `columns`, clears those that are one column from another.
fn clear_neighbours(
    data: &Data,
    rows: &[usize],
    columns: Range<usize>,
    isolated: &mut [bool],
    exec: &Exec,
) -> Result<()> {
    if rows.len() < 2 || !rows.iter().any(|row| isolated[*row]) {
        return Ok(());
    } else if columns.len() == 1 {
        rows.iter().for_each(|row| isolated[*row] = false);
        return Ok(());
    }
    // Neighbours agree on the whole of one half.
    let middle = columns.start + columns.len() / 2;
    let (left, right) = (columns.start..middle, middle..columns.end);
    for (same, other) in [(left.clone(), right.clone()), (right, left)] {
        let keyed = keyed(data, rows, same, exec)?;
        for alike in keyed
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|alike| alike.len() > 1)
        {
            let alike: Vec<_> = alike.iter().map(|(_, row)| *row).collect();
            clear_neighbours(data, &alike, other.clone(), isolated, exec)?;
        }
    }
    Ok(())
}

/// Rows with the fingerprints of some of their columns, in the order of those.
pub fn keyed(
    data: &Data,
    rows: &[usize],
    columns: Range<usize>,
    exec: &Exec,
) -> Result<Vec<(u64, usize)>> {
    let key = |row: &usize| (fingerprint(&data.row(*row)[columns.clone()]), *row);
    let work = 8 * rows.len() * columns.len();
    let parts = exec.map(rows.chunks(data.chunk_rows()), work, |rows| {
        Ok(rows.iter().map(key).collect::<Vec<_>>())
    })?;
    let mut keyed = parts.concat();
    keyed.sort_unstable();
    Ok(keyed)
}

/// 64 bits that stand for a row.
fn fingerprint(row: &[f64]) -> u64 {
    // Each value is mixed with its position, not with the hash so far, so none waits for another.
    row.iter()
        .zip(1_u64..)
        .fold(0, |hash: u64, (value, position)| {
            let bits = (value + 0.0).to_bits() ^ position.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let product = u128::from(bits) * 0xbf58_476d_1ce4_e5b9;
            let mixed = u128::from(product as u64 ^ (product >> 64) as u64) * 0x94d0_49bb_1331_11eb;
            hash.wrapping_add(mixed as u64 ^ (mixed >> 64) as u64)
        })
}
