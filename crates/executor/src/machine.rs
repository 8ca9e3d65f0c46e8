//! A machine whose disk and programs the files may use.

use crate::contract::Equipped;
use crate::{Executor, Problem};
use std::collections::BTreeMap;
use std::{ffi::OsString, fmt, path::PathBuf, sync::Arc};

#[derive(Clone, PartialEq, Eq)]
pub struct Machine {
    /// Where relative paths start, and commands run.
    pub root: PathBuf,
    /// All that a command inherits.
    pub environment: BTreeMap<String, OsString>,
}

/// The environment holds secrets.
impl fmt::Debug for Machine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Machine");
        fields.field("root", &self.root).finish_non_exhaustive()
    }
}

/// The same executor, with a machine for the dialects that need one. Without, it refuses them.
pub fn with_machine(executor: Arc<dyn Executor>, machine: Machine) -> Arc<dyn Executor> {
    let machine = Arc::new(machine);
    let mut dialects = executor.dialects();
    for dialect in dialects.iter_mut().filter(|it| it.needs_machine) {
        dialect.machine = Some(Arc::clone(&machine));
    }
    Arc::new(Equipped { executor, dialects })
}

pub(crate) fn lacking() -> Problem {
    Problem::error("this needs a user's machine, and the deployment does not lend its own")
        .detail("It reads or writes local files, or runs commands.")
        .hint(
            "run `underpin` from the folder of the files, \
             or have the operator set UNDERPIN_MACHINE_FOLDER on the executor",
        )
}
