//! Shares an object among its users, for as long as any of them holds it.

use std::sync::{Arc, Mutex, Weak};

use super::Result;
use crate::workers::lock;

pub struct Registry<T>(Mutex<Vec<Weak<T>>>);

impl<T> Registry<T> {
    pub const fn new() -> Registry<T> {
        Registry(Mutex::new(Vec::new()))
    }

    /// Other callers wait while `create` runs, so that no object is made twice.
    pub fn find_or_insert(&self, matches: impl Fn(&T) -> bool, create: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut entries = lock(&self.0);
        entries.retain(|entry| entry.strong_count() > 0);
        if let Some(found) = entries.iter().filter_map(Weak::upgrade).find(|entry| matches(entry)) {
            return Ok(found);
        }
        let created = Arc::new(create()?);
        entries.push(Arc::downgrade(&created));
        Ok(created)
    }
}
