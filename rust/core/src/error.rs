//! The ways in which a computation can fail.

/// Why a computation gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input breaks a rule. The message is for the user, and names the cause.
    #[error("{0}")]
    Invalid(String),
    /// The data hold a NaN or an infinity.
    #[error("the data are not finite")]
    NotFinite,
    /// The system refused an allocation.
    #[error("the computation needs more memory than is available")]
    OutOfMemory(#[source] std::collections::TryReserveError),
    /// The caller asked for the work to stop.
    #[error("interrupted")]
    Interrupted,
    /// A function supplied by the caller failed.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

/// A value, or why there is none.
pub type Result<T> = std::result::Result<T, Error>;
