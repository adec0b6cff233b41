//! Threads, progress, cancelling and memory.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// Below this many multiply-adds, waking another thread costs more than it saves.
const MIN_PARALLEL_WORK: usize = 400_000;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long the caller spins for the last workers before it sleeps.
const SPIN_TIME: Duration = Duration::from_micros(200);

/// The system is asked whether it has room once for every so many bytes claimed.
const CLAIM_INTERVAL: usize = 4 << 20;
/// The room that must be left over, for the claims in between and what nobody claims.
const HEADROOM: usize = 4 * CLAIM_INTERVAL;

/// Called now and then on the calling thread with the units of progress made; false stops the work.
pub type Poll<'a> = &'a (dyn Fn(usize) -> bool + Sync);

/// The threads of one call, and the means to stop it.
pub struct Exec<'a> {
    threads: usize,
    caller: Thread,
    poll: Poll<'a>,
    next_poll: Mutex<Instant>,
    stopped: AtomicBool,
    in_parallel: AtomicBool,
    progress: AtomicUsize,
    claimed: AtomicUsize,
}

impl<'a> Exec<'a> {
    /// Work on up to `threads` threads, the current one included.
    pub fn new(threads: usize, poll: Poll<'a>) -> Self {
        Self {
            threads: threads.max(1),
            caller: thread::current(),
            poll,
            next_poll: Mutex::new(Instant::now() + POLL_INTERVAL),
            stopped: AtomicBool::new(false),
            in_parallel: AtomicBool::new(false),
            progress: AtomicUsize::new(0),
            claimed: AtomicUsize::new(0),
        }
    }

    /// Work that nothing interrupts.
    pub fn unwatched(threads: usize) -> Self {
        Self::new(threads, &|_| true)
    }

    /// Fails once the work has been asked to stop. Call it at least every 100 ms, on any thread.
    pub fn check(&self) -> Result<()> {
        if !self.stopped.load(Ordering::Relaxed) && thread::current().id() == self.caller.id() {
            let mut next_poll = self.next_poll.lock().expect("only the caller locks it");
            if Instant::now() >= *next_poll {
                let proceed = (self.poll)(self.progress.load(Ordering::Relaxed));
                self.stopped.store(!proceed, Ordering::Relaxed);
                *next_poll = Instant::now() + POLL_INTERVAL;
            }
        }
        if self.stopped.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    /// Counts one unit of progress.
    pub fn advance(&self) {
        self.progress.fetch_add(1, Ordering::Relaxed);
    }

    /// Call it before allocating: it fails where a refused allocation would abort the process.
    pub fn claim(&self, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let before = self.claimed.fetch_add(bytes, Ordering::Relaxed);
        if before % CLAIM_INTERVAL + bytes >= CLAIM_INTERVAL {
            let mut trial = Vec::<u8>::new();
            trial
                .try_reserve(bytes + HEADROOM)
                .map_err(Error::OutOfMemory)?;
            std::hint::black_box(trial);
        }
        Ok(())
    }

    /// Applies `task` to every item, and returns the results, or the first error, in item order.
    ///
    /// `work` estimates the multiply-adds of the whole loop. Small loops, and loops inside a
    /// parallel one, run inline. Split work into items by its size, never by the thread count.
    pub fn map<I, R>(
        &self,
        items: I,
        work: usize,
        task: impl Fn(I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>>
    where
        I: DoubleEndedIterator + ExactSizeIterator + Send,
        R: Send,
    {
        let checked = |item| self.check().and_then(|()| task(item));
        let threads = self.threads.min(items.len());
        if threads < 2 || work < MIN_PARALLEL_WORK || self.in_parallel.swap(true, Ordering::Acquire)
        {
            return items.map(checked).collect();
        }
        let results = Mutex::new(Vec::with_capacity(items.len()));
        let queue = Mutex::new(items.enumerate());
        let started = self.broadcast(threads, &|worker| {
            // Working from both ends gives a thread the same items, still in its cache, each time.
            let take = || match queue.lock().expect("iterators do not panic") {
                mut queue if worker % 2 == 0 => queue.next(),
                mut queue => queue.next_back(),
            };
            let done: Vec<_> = std::iter::from_fn(take)
                .map(|(index, item)| (index, checked(item)))
                .collect();
            results.lock().expect("appending is safe").extend(done);
        });
        self.in_parallel.store(false, Ordering::Release);
        started?;
        self.check()?;
        let mut results = results.into_inner().expect("appending is safe");
        results.sort_unstable_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// As [`map`](Self::map), and joins the results in order. A small, lone item skips the check.
    pub fn reduce<I, R>(
        &self,
        mut items: I,
        work: usize,
        join: impl FnMut(R, R) -> R,
        task: impl Fn(I::Item) -> Result<R> + Sync,
    ) -> Result<R>
    where
        I: DoubleEndedIterator + ExactSizeIterator + Send,
        R: Send,
    {
        if items.len() == 1 && work < MIN_PARALLEL_WORK {
            return task(items.next().expect("there is one"));
        }
        let results = self.map(items, work, task)?.into_iter();
        Ok(results.reduce(join).expect("there is an item"))
    }

    /// Runs `job` once on each of `threads` threads, while the caller keeps polling.
    fn broadcast(&self, threads: usize, job: &(dyn Fn(usize) + Sync)) -> Result<()> {
        struct Finish<'a>(&'a AtomicUsize, &'a Thread);
        impl Drop for Finish<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Release);
                self.1.unpark();
            }
        }
        let running = AtomicUsize::new(threads - 1);
        pool(self.threads - 1)?.in_place_scope(|scope| {
            for worker in 1..threads {
                let finish = Finish(&running, &self.caller);
                scope.spawn(move |_| {
                    let _finish = finish;
                    job(worker);
                });
            }
            job(0);
            let spin_until = Instant::now() + SPIN_TIME;
            while running.load(Ordering::Acquire) > 0 {
                if Instant::now() < spin_until {
                    thread::yield_now();
                } else {
                    thread::park_timeout(POLL_INTERVAL);
                    // The workers see the flag that this sets, and `map` reports it.
                    let _ = self.check();
                }
            }
        });
        Ok(())
    }
}

/// The cell's value, made if need be. Threads may race to make it, so that none waits unstoppably.
pub fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = make()?;
    Ok(cell.get_or_init(|| value))
}

/// A range, cut into runs of `size`.
pub fn runs(
    range: Range<usize>,
    size: usize,
) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator + Send {
    let end = range.end;
    range
        .step_by(size)
        .map(move |start| start..end.min(start + size))
}

/// The calling thread's own pool, so that concurrent calls never queue behind each other.
fn pool(workers: usize) -> Result<Rc<ThreadPool>> {
    thread_local! {
        static POOL: RefCell<Option<(u32, Rc<ThreadPool>)>> = const { RefCell::new(None) };
    }
    POOL.with_borrow_mut(|cached| {
        let process = std::process::id();
        let pool = match cached.take() {
            Some((owner, pool)) if owner != process => {
                // A forked child has none of the pool's threads, and must not touch their locks.
                std::mem::forget(pool);
                None
            }
            other => other.filter(|(_, pool)| pool.current_num_threads() == workers),
        };
        let pool = match pool {
            Some((_, pool)) => pool,
            None => ThreadPoolBuilder::new()
                .num_threads(workers)
                .build()
                .map(Rc::new)
                .map_err(|error| Error::Invalid(format!("n_threads is too large: {error}")))?,
        };
        *cached = Some((process, Rc::clone(&pool)));
        Ok(pool)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_and_errors_come_in_item_order() {
        for threads in [1, 2, 8] {
            let exec = Exec::unwatched(threads);
            let squares = exec.map(0..100, usize::MAX, |i| Ok(i * i)).unwrap();
            assert_eq!(squares, (0..100).map(|i| i * i).collect::<Vec<_>>());
            let failed = exec.map(0..100, usize::MAX, |i| match i % 40 {
                39 => Err(Error::Invalid(i.to_string())),
                _ => Ok(()),
            });
            assert_eq!(failed.unwrap_err().to_string(), "39");
        }
    }

    #[test]
    fn a_refusing_poll_stops_every_thread() {
        let exec = Exec::new(3, &|_| false);
        let endless = exec.map(0..3, usize::MAX, |_| -> Result<()> {
            loop {
                exec.check()?;
            }
        });
        assert!(matches!(endless, Err(Error::Interrupted)));
    }
}
