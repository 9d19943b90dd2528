//! A rectangle of a row-major array, which threads can fill side by side.

use std::marker::PhantomData;
use std::ops::Range;

use super::threads;

/// Like `&mut [T]`, it is the only way to its items while it lives.
pub struct Window<'a, T> {
    first: *mut T,
    stride: usize,
    rows: usize,
    columns: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared window reaches its items only to fill them in parallel, in separate parts.
unsafe impl<T: Send> Sync for Window<'_, T> {}

impl<'a, T: Send> Window<'a, T> {
    /// The first `rows` rows of `items`.
    pub fn new(items: &'a mut [T], rows: usize, columns: usize) -> Self {
        let first = items[..rows * columns].as_mut_ptr();
        Self { first, stride: columns, rows, columns, borrow: PhantomData }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        assert!(row < self.rows);
        // SAFETY: the row lies in the window, which is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.stride), self.columns) }
    }

    /// Up to `count` columns from `first` on.
    #[inline(always)]
    pub fn strip(&mut self, first: usize, count: usize) -> Window<'_, T> {
        assert!(first <= self.columns);
        // SAFETY: the strip starts in the window, which is borrowed exclusively.
        unsafe { self.part(0..self.rows, first..first + count) }
    }

    /// These rows.
    #[inline(always)]
    pub fn band(&mut self, rows: Range<usize>) -> Window<'_, T> {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        // SAFETY: the band lies in the window, which is borrowed exclusively.
        unsafe { self.part(rows, 0..self.columns) }
    }

    /// Cuts the window into parts of at most `[rows, columns]` and gives each to `fill`, with its
    /// first row and column, on all cores.
    pub fn in_parallel(
        self,
        [rows, columns]: [usize; 2],
        fill: impl Fn([usize; 2], Window<T>) + Sync,
    ) {
        let down = self.rows.div_ceil(rows);
        threads::for_each(down * self.columns.div_ceil(columns), |index| {
            let [row, column] = [index % down * rows, index / down * columns];
            // SAFETY: each index comes once, and names a part of its own that starts in the window.
            fill([row, column], unsafe { self.part(row..row + rows, column..column + columns) });
        });
    }

    /// Cuts the window into a strip for each row of `others`, and gives `fill` each index with its
    /// strip and its row, on all cores.
    pub fn in_parallel_beside(
        self,
        others: Window<T>,
        fill: impl Fn(usize, Window<T>, &mut [T]) + Sync,
    ) {
        let (columns, length) = (self.columns / others.rows.max(1), others.columns);
        others.in_parallel([1, length], |[index, _], mut other| {
            let strip = index * columns..(index + 1) * columns;
            // SAFETY: each index comes once, and names a strip of its own in the window.
            fill(index, unsafe { self.part(0..self.rows, strip) }, other.row(0));
        });
    }

    /// # Safety
    /// The part must start in the window, and nothing else may reach its items while it lives.
    #[inline(always)]
    unsafe fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Window<'_, T> {
        Window {
            first: self.first.wrapping_add(rows.start * self.stride + columns.start),
            stride: self.stride,
            rows: rows.end.min(self.rows) - rows.start,
            columns: columns.end.min(self.columns) - columns.start,
            borrow: PhantomData,
        }
    }
}
