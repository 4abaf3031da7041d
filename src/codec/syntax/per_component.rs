//! A parameter with a default, as in COD and QCD, and exceptions, as in COC and QCC.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerComponent<T> {
    pub default: T,
    pub overrides: BTreeMap<usize, T>,
}

impl<T> PerComponent<T> {
    pub fn uniform(default: T) -> PerComponent<T> {
        PerComponent { default, overrides: BTreeMap::new() }
    }

    pub fn get(&self, component: usize) -> &T {
        self.overrides.get(&component).unwrap_or(&self.default)
    }
}
