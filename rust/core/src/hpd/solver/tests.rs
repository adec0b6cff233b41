//! Both solvers against nalgebra, which does each operation in the plainest way.

use nalgebra::{Complex, DMatrix};

use super::{Solver, Solvers};
use crate::compute::exec::Exec;
use crate::compute::kernels::LANES;
use crate::compute::random::Stream;
use crate::hpd::{Form, Shape};

type Matrix = DMatrix<Complex<f64>>;

/// Sizes on both sides of the edges of tiles and of panels.
const ORDERS: [usize; 9] = [1, 2, 3, 7, 8, 9, 16, 21, 53];

fn each_solver(check: impl Fn(&mut dyn Solver, Shape, usize, &mut Stream)) {
    let (exec, mut stream) = (Exec::unwatched(1), Stream::new(0));
    for (order, complex) in ORDERS.into_iter().flat_map(|d| [(d, false), (d, true)]) {
        for batch in [1, LANES] {
            let shape = Shape { order, complex };
            let solvers = Solvers::with_batch(shape, batch, &exec);
            solvers.lend(|solver| check(solver, shape, batch, &mut stream));
        }
    }
}

/// A matrix with random eigenvectors, and eigenvalues from 3 down to 3 / `condition`.
fn draw(shape: Shape, condition: f64, stream: &mut Stream) -> Matrix {
    let (order, imaginary) = (shape.order, f64::from(shape.complex));
    let entry = |_, _| Complex::new(stream.uniform() - 0.5, (stream.uniform() - 0.5) * imaginary);
    let mut vectors = Matrix::from_fn(order, order, entry).qr().q();
    for (k, mut vector) in vectors.column_iter_mut().enumerate() {
        vector.scale_mut((3.0 / condition.powf(k as f64 / (order - 1).max(1) as f64)).sqrt());
    }
    &vectors * vectors.adjoint()
}

fn function(matrix: &Matrix, scalar: fn(f64) -> f64) -> Matrix {
    let mut eigen = matrix.clone().symmetric_eigen();
    eigen.eigenvalues.apply(|value| *value = scalar(*value));
    eigen.recompose()
}

fn factor(matrix: &Matrix) -> Matrix {
    matrix.clone().cholesky().unwrap().l()
}

fn entries(matrix: &Matrix, shape: Shape) -> Vec<f64> {
    let parts = |entry: &Complex<f64>| [entry.re, entry.im].into_iter().take(shape.parts());
    matrix.transpose().iter().flat_map(parts).collect()
}

fn listed(matrix: &Matrix, shape: Shape, scale: f64) -> Vec<f64> {
    let mut list = Vec::new();
    for i in 0..shape.order {
        for entry in (0..i).map(|j| matrix[(i, j)] * scale) {
            list.extend(&[entry.re, entry.im][..shape.parts()]);
        }
        list.push(matrix[(i, i)].re);
    }
    list
}

fn coordinates(matrix: &Matrix, shape: Shape, form: Form) -> Vec<f64> {
    match form {
        Form::Factor => listed(&factor(matrix), shape, 1.0),
        Form::Entries => listed(matrix, shape, 2f64.sqrt()),
        Form::Log => listed(&function(matrix, f64::ln), shape, 2f64.sqrt()),
        Form::Root => listed(&function(matrix, f64::sqrt), shape, 2f64.sqrt()),
    }
}

/// Lists for a batch, repeated to fill the lanes.
fn rows(lists: &[Vec<f64>]) -> [&[f64]; LANES] {
    super::rows(&(0..lists.len()), |index| &lists[index])
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!(
            (found - expected).abs() < tolerance,
            "{found} is not {expected}"
        );
    }
}

#[test]
fn every_form_agrees_with_nalgebra_both_ways() {
    // The last condition number needs Jacobi rotations, and nalgebra keeps fewer digits there.
    for (condition, tolerance) in [(1.0, 1e-13), (1e3, 1e-11), (1e9, 1e-5)] {
        each_solver(|solver, shape, batch, stream| {
            let matrices: Vec<_> = (0..batch.min(2))
                .map(|_| draw(shape, condition, stream))
                .collect();
            let full: Vec<_> = matrices
                .iter()
                .map(|matrix| entries(matrix, shape))
                .collect();
            for form in [Form::Entries, Form::Factor, Form::Log, Form::Root] {
                let expected: Vec<_> = matrices
                    .iter()
                    .map(|a| coordinates(a, shape, form))
                    .collect();
                let mut found = vec![0.0; matrices.len() * shape.coordinates()];
                solver.read(&rows(&full), 0.0).unwrap();
                solver.store(form, &mut found).unwrap();
                assert_close(&found, &expected.concat(), tolerance);
                found.resize(matrices.len() * shape.values(), 0.0);
                solver.load(form, &rows(&expected)).unwrap();
                solver.write(&mut found).unwrap();
                assert_close(&found, &full.concat(), 1e-11);
            }
        });
    }
}

#[test]
fn comparisons_and_transforms_agree_with_nalgebra() {
    each_solver(|solver, shape, batch, stream| {
        let centre = factor(&draw(shape, 30.0, stream));
        let centres = [listed(&centre, shape, 1.0)];
        let inverse = centre.clone().try_inverse().unwrap();
        let matrices: Vec<_> = (0..LANES).map(|_| draw(shape, 100.0, stream)).collect();
        let factors: Vec<_> = matrices
            .iter()
            .map(|a| coordinates(a, shape, Form::Factor))
            .collect();
        let (mut sum, mut found) = (Matrix::zeros(shape.order, shape.order), Vec::new());
        solver.set_centres(&rows(&centres));
        for (matrices, factors) in matrices.chunks(batch).zip(factors.chunks(batch)) {
            let weights = [(); LANES].map(|()| stream.uniform());
            let alone = solver.compare(&rows(factors), None).unwrap();
            let summed = solver.compare(&rows(factors), Some(weights)).unwrap();
            for (lane, matrix) in matrices.iter().enumerate() {
                let log = function(&(&inverse * matrix * inverse.adjoint()), f64::ln);
                for outcome in [alone, summed] {
                    let expected = [log.norm_squared(), log.trace().re];
                    assert_close(&outcome.map(|lanes| lanes[lane]), &expected, 1e-10);
                }
                sum += log.scale(weights[lane]);
            }
        }
        solver.take_sum(&mut found);
        assert_close(&found, &listed(&sum, shape, 2f64.sqrt()), 1e-11);

        solver.load(Form::Factor, &rows(&factors[..1])).unwrap();
        solver.transform(&rows(&centres)).unwrap();
        solver.store(Form::Entries, &mut found).unwrap();
        let expected = &centre * &matrices[0] * centre.adjoint();
        assert_close(&found, &coordinates(&expected, shape, Form::Entries), 1e-12);
    });
}

/// nalgebra has too few digits here, so the solvers check each other. The Python tests hold both to
/// mpmath.
#[test]
fn the_solvers_agree_on_ill_conditioned_matrices() {
    let (exec, mut stream) = (Exec::unwatched(1), Stream::new(1));
    for (complex, condition, units) in [
        (false, 1e12, 1.0),
        (true, 1e12, 1.0),
        (true, 1e2, 1e-9),
        (false, 1e7, 1e-20),
    ] {
        let shape = Shape { order: 21, complex };
        let plain = [entries(&Matrix::identity(shape.order, shape.order), shape)];
        let mut matrix = draw(shape, condition, &mut stream);
        for i in 0..shape.order {
            let unit = f64::powi(units, (i % 3) as i32);
            matrix.row_mut(i).scale_mut(unit);
            matrix.column_mut(i).scale_mut(unit);
        }
        let full = [entries(&matrix, shape)];
        let [blocked, lanes] = [1, LANES].map(|batch| {
            Solvers::with_batch(shape, batch, &exec).lend(|solver| {
                let mut take = |full: &[Vec<f64>], form| {
                    let mut out = vec![0.0; shape.coordinates()];
                    solver.read(&rows(full), 0.0).unwrap();
                    solver.store(form, &mut out).unwrap();
                    out
                };
                let mut found = take(&full, Form::Log);
                let factors = [[take(&full, Form::Factor)], [take(&plain, Form::Factor)]];
                for centre in 0..2 {
                    solver.set_centres(&rows(&factors[centre]));
                    let [square, _] = solver.compare(&rows(&factors[1 - centre]), None).unwrap();
                    found.push(square[0].sqrt());
                }
                found
            })
        });
        assert_close(&blocked, &lanes, 1e-9);
    }
}
