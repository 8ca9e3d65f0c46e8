//! The contract that executors implement, and the worker that serves it.
