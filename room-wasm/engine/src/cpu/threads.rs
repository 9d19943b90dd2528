//! Threads that share memory: a pool of them natively, and the one thread of a Worker.

use pooled_protocol::problem::Problem;

/// By default, the process's own pool of all cores.
#[derive(Default)]
pub struct Pool(#[cfg(not(target_arch = "wasm32"))] Option<rayon::ThreadPool>);

#[cfg(not(target_arch = "wasm32"))]
impl Pool {
    pub fn new(threads: usize) -> Result<Self, Problem> {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(|error| {
                let message =
                    format!("{threads} threads did not start ({error}): lower `threads`.");
                Problem::new(pooled_protocol::problem::Code::BadOption, message)
            })?;
        Ok(Self(Some(pool)))
    }

    pub fn threads(&self) -> usize {
        self.enter(rayon::current_num_threads)
    }

    /// Runs `step` among the threads, so that each of its many short loops finds them awake.
    pub fn enter<T: Send>(&self, step: impl FnOnce() -> T + Send) -> T {
        match &self.0 {
            Some(pool) => pool.install(step),
            None => rayon::scope(|_| step()),
        }
    }
}

#[cfg(target_arch = "wasm32")]
impl Pool {
    pub fn new(_threads: usize) -> Result<Self, Problem> {
        Ok(Self())
    }

    pub fn threads(&self) -> usize {
        1
    }

    pub fn enter<T>(&self, step: impl FnOnce() -> T) -> T {
        step()
    }
}

/// Calls `task` once with each index below `count`. Idle threads steal their share, so a core that
/// is busy with another program is not waited for.
pub fn for_each(count: usize, task: impl Fn(usize) + Sync) {
    #[cfg(not(target_arch = "wasm32"))]
    {
        use rayon::prelude::*;
        (0..count).into_par_iter().for_each(&task as &(dyn Fn(usize) + Sync));
    }
    #[cfg(target_arch = "wasm32")]
    (0..count).for_each(task);
}
