//! The choice of instruction set, made once at run time.

use std::sync::LazyLock;

use fearless_simd::Level;

/// The widest level of this processor, or the one that `POSTCLUST_SIMD` caps it to.
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| {
        let widest = Level::new();
        match std::env::var("POSTCLUST_SIMD").as_deref() {
            Ok("baseline") => Level::baseline(),
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => widest.as_avx2().map_or(widest, Level::Avx2),
            _ => widest,
        }
    });
    *LEVEL
}

/// Evaluates an expression, compiled once for each instruction set: `vectorized!(simd => f(simd))`.
#[macro_export]
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::compute::simd::level(), $simd => $body)
    };
}
