//! A scripted stage's recurrent state, which is the very tokens that led to it.

pub struct State {
    read: Vec<u32>,
    /// Those of `read` that it can still forget.
    drafts: usize,
    checkpoints: Vec<Option<Vec<u32>>>,
}

impl State {
    pub fn new(checkpoints: u32) -> Self {
        Self { read: Vec::new(), drafts: 0, checkpoints: vec![None; checkpoints as usize] }
    }

    pub fn checkpoints(&self) -> u32 {
        self.checkpoints.len() as u32
    }

    pub fn roll_back(&mut self, to: usize) {
        if to + std::mem::take(&mut self.drafts) >= self.read.len() {
            self.read.truncate(to);
        }
    }

    pub fn save(&mut self, index: u32) {
        self.drafts = 0;
        assert!(!self.read.is_empty(), "a checkpoint of nothing");
        self.checkpoints[index as usize] = Some(self.read.clone());
    }

    /// Returns its position.
    pub fn restore(&mut self, index: u32) -> usize {
        self.drafts = 0;
        self.read = self.checkpoints[index as usize].clone().expect("the checkpoint was taken");
        self.read.len()
    }

    /// `cache` is what the pages hold.
    pub fn read(&mut self, cache: &[u32], tokens: &[u32], drafts: usize) {
        if cache.is_empty() {
            self.read.clear();
        }
        assert!(self.read == cache, "the state was reached by other tokens than the cache's");
        self.read.extend(tokens);
        self.drafts = drafts;
    }
}
