//! The bounded search and its comb, on a line whose pieces are known.

use postclust_core::Result;
use postclust_core::compute::exec::Exec;
use postclust_core::explore::search::{Piece, Probe, Search};
use postclust_core::explore::selection::{Conditioning, Explorer, Goal, Settings, Truncation};
use postclust_core::inference::Remark;
use postclust_core::inference::law::Law;
use postclust_core::line::intervals::{Interval, IntervalSet};

/// Pieces of one width, of which every third is not selected.
#[derive(Clone, Copy)]
struct Tiles {
    statistic: f64,
    width: f64,
    /// In t.
    outer: Interval,
    combed: bool,
    probes: usize,
}

impl Tiles {
    fn tile(&self, offset: f64) -> (f64, bool) {
        let tile = ((self.statistic + offset) / self.width).round();
        (tile, tile.rem_euclid(3.0) != 1.0)
    }

    fn explore(self, law: &Law, rtol: f64, budget: usize) -> Truncation {
        let settings = Settings {
            conditioning: Conditioning::Labels,
            rtol,
            budget: None,
            counts_reruns: false,
        };
        let exec = Exec::unwatched(1);
        let mut search = Search::new(self, settings, budget, 1.0, &exec);
        search.refine(law, Goal::Pvalue).unwrap();
        search.truncation().clone()
    }
}

impl Probe for Tiles {
    fn outer(&mut self, _: f64) -> Result<IntervalSet> {
        Ok(self.outer.shifted(-self.statistic).into())
    }

    fn probe(&mut self, offset: f64, _: Interval) -> Result<Piece> {
        self.probes += 1;
        let (tile, selected) = self.tile(offset);
        let stretch =
            Interval::symmetric(0.5 * self.width).shifted(tile * self.width - self.statistic);
        Ok(Piece {
            stretch,
            selected,
            path: Some(tile.to_bits()),
        })
    }

    fn work(&self) -> usize {
        self.probes
    }

    fn comb_scale(&self, _: bool) -> Option<f64> {
        self.combed.then_some(1.0)
    }
}

fn tiles(statistic: f64, width: f64, outer: (f64, f64), combed: bool) -> Tiles {
    Tiles {
        statistic,
        width,
        outer: Interval::new(outer.0, outer.1),
        combed,
        probes: 0,
    }
}

#[test]
fn bounds_hold_the_exact_pvalue_whenever_the_search_stops() {
    for law in [Law::new(-2.1, 1, None), Law::new(9.0, 4, Some(30.0))] {
        let line = tiles(
            law.statistic(),
            0.1,
            (law.statistic() - 9.0, law.statistic() + 12.0),
            false,
        );
        let all = line.explore(&law, 0.0, 1000);
        assert!(all.unknown.parts().is_empty());
        let exact = law.log_pvalue(&all.inside, &all.inside);
        for budget in [1, 5, 30, 1000] {
            let found = line.explore(&law, 1e-3, budget);
            let (lower, upper) = found.log_pvalue_bounds(&law);
            assert!(lower <= exact + 1e-12 && exact <= upper + 1e-12);
            let tolerance = if upper < 1e-10_f64.ln() {
                -1e-3 * upper
            } else {
                1e-3
            };
            assert_eq!(
                found.remarks.contains(&Remark::Exhausted),
                upper - lower > tolerance
            );
            assert!(!found.unknown.parts().is_empty());
        }
    }
}

#[test]
fn a_tiny_pvalue_is_found_only_to_rtol_in_its_logarithm() {
    let law = Law::new(60.0, 3, None);
    let found = tiles(60.0, 1e-3, (30.0, f64::INFINITY), false).explore(&law, 1e-3, 1000);
    let (lower, upper) = found.log_pvalue_bounds(&law);
    assert!(upper - lower > 0.01 && upper - lower <= -1e-3 * upper);
}

/// The outer bounds: far out, across 0, too narrow for the usual spacing, and on the negative side.
const OUTERS: [(f64, f64); 4] = [(20.0, f64::INFINITY), (-1.0, 3.0), (0.3, 0.5), (-9.0, -4.0)];

#[test]
fn every_point_of_a_comb_gives_the_same_comb() {
    for (outer, start) in OUTERS.into_iter().zip([20.03, 1.2, 0.36, -4.5]) {
        let teeth = |z: f64| -> Vec<Interval> {
            let found = tiles(z, 1e-3, outer, true).explore(&Law::new(z, 1, None), 1e-3, 100);
            assert_eq!(found.remarks.iter().collect::<Vec<_>>(), [&Remark::Comb]);
            assert_eq!(
                found.uncombed,
                Some(Interval::new(outer.0, outer.1).shifted(-z))
            );
            found
                .inside
                .parts()
                .iter()
                .map(|tooth| tooth.shifted(z))
                .collect()
        };
        let first = teeth(start);
        assert!(first.len() >= 4);
        for tooth in &first[..4] {
            let others = teeth(0.3 * tooth.low + 0.7 * tooth.high);
            for tooth in &first[..4] {
                let same = |other: &Interval| {
                    (other.low - tooth.low).abs() + (other.high - tooth.high).abs() < 1e-12
                };
                assert!(others.iter().any(same), "{tooth:?} is not in {others:?}");
            }
        }
    }
}

#[test]
fn the_choice_of_a_comb_ignores_the_statistic() {
    let mut choices = Vec::new();
    for width in (0..40).map(|step| 0.003 * 1.1_f64.powi(step)) {
        let combed = [20.001, 20.1, 21.0, 45.0].map(|z| {
            let found = tiles(z, width, OUTERS[0], true).explore(&Law::new(z, 5, None), 1e-3, 1000);
            found.remarks.contains(&Remark::Comb)
        });
        assert_eq!(combed, [combed[0]; 4]);
        choices.push(combed[0]);
    }
    assert!(choices[0] && !choices[39]);
}

#[test]
fn null_pvalues_on_a_comb_are_uniform() {
    for outer in OUTERS {
        // Weighted draws of the statistic, on a grid that shares no period with the comb.
        let (low, high, count) = (outer.0, outer.1.min(20.5), 12_001);
        let (mut below, mut total) = ([0.0; 3], 0.0);
        for z in (0..count).map(|step| {
            low + (high - low) * (f64::from(step) * 0.618_033_988_749_895 + 0.1).fract()
        }) {
            let (line, law) = (tiles(z, 1e-3, outer, true), Law::new(z, 1, None));
            if line.tile(0.0).1 {
                let pvalue = line
                    .explore(&law, 1e-2, 100)
                    .log_pvalue_bounds(&law)
                    .1
                    .exp();
                let weight = (-0.5 * z * z).exp();
                total += weight;
                for (below, level) in below.iter_mut().zip([0.01, 0.05, 0.5]) {
                    *below += weight * f64::from(pvalue <= level);
                }
            }
        }
        for (below, level) in below.into_iter().zip([0.01, 0.05, 0.5]) {
            assert!(
                (below / total - level).abs() < 3.0 * (level / f64::from(count)).sqrt(),
                "{outer:?}: {} at {level}",
                below / total
            );
        }
    }
}
