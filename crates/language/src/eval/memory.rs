//! Work that is the same for every instance, and so is done once in a walk.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use underpin_values::Value;

use crate::diagnostic::Outcome;
use crate::syntax::Expr;

#[derive(Default)]
pub(crate) struct Memory {
    /// Parsed template files, by path.
    pub(super) templates: Cache<String, Arc<Expr>>,
    /// Results such as `vm.*.id`, by module instance and the identity of the expression. Without
    /// this, `element(vm.*.id, count.index)` would take quadratic time.
    pub(super) splats: Cache<(usize, usize), Value>,
}

pub(super) struct Cache<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub(super) fn get_or_make(&self, key: K, make: impl FnOnce() -> Outcome<V>) -> Outcome<V> {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = entries().get(&key) {
            return Ok(value.clone());
        }
        let value = make()?;
        entries().insert(key, value.clone());
        Ok(value)
    }
}
