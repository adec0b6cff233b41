//! k-means, and the sets on which it comes out the same.
//!
//! [`fit`] clusters, and leaves a record. [`event`] replays that record along a line. [`cache`]
//! makes the replays faster, and changes no answer.

mod cache;
mod centre;
mod event;
mod fit;

use std::sync::Arc;

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::partition::Partition;
use crate::explore::selection::{Clustering, Conditioning, Selection, Settings};
use crate::line::Contrast;
use cache::Cache;
pub use cache::{Cached, Plan};
pub use event::Event;
pub use fit::{Fit, Init, Options};

/// A fit, with the cache that its tests share.
pub struct KMeans {
    /// The clusters, and how they were found.
    pub fit: Fit,
    cache: Cache,
}

impl KMeans {
    /// Clusters the data. An explicit start must have K valid entries.
    pub fn new(data: Arc<Data>, options: Options, exec: &Exec) -> Result<Self> {
        let fit = Fit::new(data, options, exec)?;
        let cache = Cache::new(&fit, Plan::cheapest(&fit));
        Ok(Self { fit, cache })
    }

    /// The same fit, with other caches than the cheapest.
    pub fn with_plan(self, plan: Plan) -> Self {
        let cache = Cache::new(&self.fit, plan);
        Self { cache, ..self }
    }

    /// The fit and its cache, for the length of one call.
    pub fn cached<'a>(&'a self, exec: &'a Exec) -> Cached<'a> {
        let (fit, cache) = (&self.fit, &self.cache);
        Cached {
            fit,
            data: &fit.data,
            plan: cache.plan,
            exec,
            cache,
        }
    }
}

impl Clustering for KMeans {
    fn data(&self) -> &Data {
        &self.fit.data
    }

    fn partition(&self) -> &Partition {
        &self.fit.partition
    }

    fn conditionings(&self) -> &'static [Conditioning] {
        match self.fit.converged() {
            true => &[Conditioning::Labels, Conditioning::Path],
            false => &[Conditioning::Path],
        }
    }

    fn selection<'a>(
        &'a self,
        contrast: &'a Contrast,
        settings: Settings,
        exec: &'a Exec,
    ) -> Result<Box<dyn Selection + 'a>> {
        Ok(Box::new(Event::new(self.cached(exec), contrast, settings)?))
    }
}
