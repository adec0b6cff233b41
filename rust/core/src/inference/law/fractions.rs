//! Incomplete gamma and beta functions without their leading powers, which would underflow.

/// Far more than the √shape terms that any of them takes on its own side of the mode.
const MAX_TERMS: u32 = 1_000_000;

/// γ(a, x) / (xᵃ e⁻ˣ), for x up to about a + 1.
pub fn lower_gamma(a: f64, x: f64) -> f64 {
    let (mut term, mut sum) = (1.0 / a, 1.0 / a);
    for index in 1..MAX_TERMS {
        term *= x / (a + f64::from(index));
        sum += term;
        if term <= 0.25 * f64::EPSILON * sum {
            break;
        }
    }
    sum
}

/// Γ(a, x) / (xᵃ e⁻ˣ), for x from about a + 1.
pub fn upper_gamma(a: f64, x: f64) -> f64 {
    let first = x + 1.0 - a;
    1.0 / continued_fraction(first, |index| {
        let k = f64::from(index);
        (k * (a - k), first + 2.0 * k)
    })
}

/// B(x; a, b) / (xᵃ (1 − x)ᵇ), for x up to about (a + 1) / (a + b + 2).
pub fn beta(a: f64, b: f64, x: f64) -> f64 {
    // The even contraction of the usual fraction, whose terms alternate between large and tiny.
    let odd = |m: f64| -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0));
    let even = |m: f64| m * (b - m) * x / ((a + 2.0 * m - 1.0) * (a + 2.0 * m));
    let fraction = continued_fraction(1.0 + odd(0.0), |index| {
        let m = f64::from(index);
        (-odd(m - 1.0) * even(m), 1.0 + even(m) + odd(m))
    });
    1.0 / (a * fraction)
}

/// b₀ + a₁ / (b₁ + a₂ / (b₂ + …)) by Lentz's method, where `term(k)` is (aₖ, bₖ).
fn continued_fraction(first: f64, term: impl Fn(u32) -> (f64, f64)) -> f64 {
    let (mut value, mut numerators, mut denominators) = (first, first, 0.0);
    for index in 1..MAX_TERMS {
        let (a, b) = term(index);
        denominators = 1.0 / (b + a * denominators);
        numerators = b + a / numerators;
        let factor = numerators * denominators;
        value *= factor;
        if (factor - 1.0).abs() <= 2.0 * f64::EPSILON || factor.is_nan() {
            break;
        }
    }
    value
}
