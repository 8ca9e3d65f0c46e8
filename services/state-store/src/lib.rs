//! Keeps the journal, and the view of it that answers questions.
