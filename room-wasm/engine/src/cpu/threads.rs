//! All cores natively, and the one thread of a Worker.

/// Runs `step` among the pool's threads, so that each of its many short loops finds them awake.
pub fn enter<T: Send>(step: impl FnOnce() -> T + Send) -> T {
    #[cfg(not(target_arch = "wasm32"))]
    return rayon::scope(|_| step());
    #[cfg(target_arch = "wasm32")]
    step()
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
