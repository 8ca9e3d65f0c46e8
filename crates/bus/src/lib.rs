//! Calls and job queues, in process or over NATS.
