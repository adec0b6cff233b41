//! The selective tests of a Riemannian or fuzzy fit.

use std::sync::Arc;

use super::{Form, Options, Stack, fit};
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::explore::sampled::BlackBox;
use crate::{Error, Result};

/// A fit as its tests see it: log-Euclidean coordinates that are moved and clustered again.
pub fn testable(
    stack: &Stack,
    labels: Vec<u32>,
    options: Options,
    exec: &Exec,
) -> Result<(BlackBox, Arc<Data>)> {
    let logarithms = stack.convert(Form::Log, exec)?;
    let (layout, form) = (logarithms.with_values(Vec::new()), stack.form);
    let (data, clusters) = (
        Arc::new(logarithms.into_data(f64::EPSILON)?),
        options.runs.clusters,
    );
    let recluster = move |moved: Data, exec: &Exec| {
        let origins = moved.origin().iter().cycle();
        let values = moved.values().iter().zip(origins).map(|(a, b)| a + b);
        let subjects = layout.with_values(values.collect()).convert(form, exec)?;
        match fit(&subjects, &options, exec) {
            Ok(solution) => Ok(Some(solution.labels)),
            // Far along the line, matrices leave the range of floating point.
            Err(Error::Invalid(_) | Error::NotFinite) => Ok(None),
            Err(error) => Err(error),
        }
    };
    let fit = BlackBox::new(Arc::clone(&data), labels, clusters, recluster, exec)?;
    Ok((fit, data))
}
