//! Which clusters are neighbours, and how wide the gap between them is.

use ndarray::{ArrayView1, ArrayView2};

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::{self, LANES};
use crate::{Result, vectorized};

/// Two neighbours, by their places in a list of clusters.
pub struct Edge {
    /// The one that an earlier edge has reached, or else the first.
    pub parent: usize,
    /// The other.
    pub child: usize,
    /// Along the edge, the scatter between the two over that within them. It is 1.75 for the halves
    /// of a Gaussian, and 3 for those of a flat population.
    pub ratio: f64,
}

/// The minimum spanning tree of some clusters' means, in the order in which Prim's algorithm finds it.
pub fn spanning_tree(
    data: &Data,
    means: ArrayView2<f64>,
    members: &[&[usize]],
    exec: &Exec,
) -> Result<Vec<Edge>> {
    let mean = |index| means.row(index).to_slice().expect("rows are contiguous");
    let mut open: Vec<_> = (1..means.nrows())
        .map(|child| (f64::INFINITY, 0, child))
        .collect();
    let (mut edges, mut last) = (Vec::new(), 0);
    while !open.is_empty() {
        vectorized!(simd => for (least, parent, child) in &mut open {
            let distance = kernels::squared_distance(simd, mean(last), mean(*child));
            if distance < *least {
                (*least, *parent) = (distance, last);
            }
        });
        let nearest = (0..open.len()).min_by(|a, b| open[*a].0.total_cmp(&open[*b].0));
        let (squared, parent, child) = open.swap_remove(nearest.expect("some are open"));
        let gap = &means.row(child) - &means.row(parent);
        let within = |k: usize| squares_along(data, members[k], gap.view(), means.row(k), exec);
        let between = harmonic(members[parent].len(), members[child].len()) * squared * squared;
        edges.push(Edge {
            parent,
            child,
            ratio: between / (within(parent)? + within(child)?),
        });
        last = child;
    }
    Ok(edges)
}

/// The weight of the squared gap between two groups in their joint scatter.
pub fn harmonic(a: usize, b: usize) -> f64 {
    a as f64 * b as f64 / (a + b) as f64
}

/// The sum of squares of some rows' inner products with a vector, about that of `centre`.
pub fn squares_along(
    data: &Data,
    rows: &[usize],
    vector: ArrayView1<f64>,
    centre: ArrayView1<f64>,
    exec: &Exec,
) -> Result<f64> {
    let (centre, work) = (centre.dot(&vector), 4 * rows.len() * vector.len());
    let vector = vector.to_slice().expect("rows are contiguous");
    let sums = exec.map(rows.chunks(data.chunk_rows()), work, |rows| {
        let mut sum = 0.0;
        vectorized!(simd => for (index, row) in rows.iter().enumerate() {
            data.prefetch(rows.get(index + LANES).into_iter().copied());
            sum += (kernels::dot(simd, data.row(*row), vector) - centre).powi(2);
        });
        Ok(sum)
    })?;
    Ok(sums.iter().sum())
}
