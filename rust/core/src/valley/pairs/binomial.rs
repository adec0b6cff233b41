//! The lower tail of a sum of one or two binomials, in time that grows as the root of their sizes.

/// Terms below this share of the largest are dropped.
const NEGLIGIBLE: f64 = 1e-18;

/// log P(sum ≤ `observed`), for binomials given as (trials, chance).
///
/// The laws are tilted until their mean is the observed sum, so that the terms that matter are the
/// large ones, and nothing underflows.
pub fn log_lower_tail(binomials: &[(u32, f64)], observed: u32) -> f64 {
    if observed >= binomials.iter().map(|&(trials, _)| trials).sum() {
        return 0.0;
    }
    let tilt = tilt_towards(binomials, f64::from(observed).max(0.5));
    let law = |index: usize| {
        let (trials, chance) = binomials.get(index).copied().unwrap_or((0, 0.5));
        masses(trials, tilt * chance / (1.0 - chance))
    };
    let ((first_start, first), (second_start, second)) = (law(0), law(1));
    // The second law's mass up to each value, with the tilt undone from that value down.
    let (mut below, mut reached, mut tail) = (0.0, 0, 0.0);
    for (index, mass) in first.iter().enumerate().rev() {
        let room = (observed as usize + 1).saturating_sub(first_start + index + second_start);
        while reached < room.min(second.len()) {
            below = below * tilt + second[reached];
            reached += 1;
        }
        tail += mass * below * tilt.powi((room - reached) as i32);
    }
    let scale =
        |&(trials, chance): &(u32, f64)| f64::from(trials) * (chance * (tilt - 1.0)).ln_1p();
    let log_scale = binomials.iter().map(scale).sum::<f64>() - f64::from(observed) * tilt.ln();
    (tail.ln() + log_scale).min(0.0)
}

/// The factor on every odds, at most 1, that brings the mean to `target`.
fn tilt_towards(binomials: &[(u32, f64)], target: f64) -> f64 {
    // The mean is concave in the factor, so Newton's steps from 0 never overshoot.
    let mut tilt = 0.0;
    loop {
        let (mut mean, mut slope) = (0.0, 0.0);
        for &(trials, chance) in binomials {
            let total = 1.0 - chance + chance * tilt;
            mean += f64::from(trials) * chance * tilt / total;
            slope += f64::from(trials) * chance * (1.0 - chance) / (total * total);
        }
        if target - mean < 0.1 || tilt >= 1.0 {
            return tilt.min(1.0);
        }
        tilt += (target - mean) / slope;
    }
}

/// The first value with any mass to speak of, and the masses from there on.
fn masses(trials: u32, odds: f64) -> (usize, Vec<f64>) {
    let mode = ((f64::from(trials + 1) * odds / (1.0 + odds)) as u32).min(trials);
    let rise = |value: u32| odds * f64::from(trials - value) / f64::from(value + 1);
    let onwards = |mass: &mut f64, ratio: f64| {
        *mass *= ratio;
        (*mass > NEGLIGIBLE).then_some(*mass)
    };
    let downwards = (0..mode).rev().map(|value| rise(value).recip());
    let mut masses: Vec<f64> = downwards.scan(1.0, onwards).collect();
    let start = mode as usize - masses.len();
    masses.reverse();
    masses.push(1.0);
    masses.extend((mode..trials).map(rise).scan(1.0, onwards));
    let total: f64 = masses.iter().sum();
    masses.iter_mut().for_each(|mass| *mass /= total);
    (start, masses)
}
