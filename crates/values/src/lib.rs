//! Typed values with unknown and sensitive marks.
