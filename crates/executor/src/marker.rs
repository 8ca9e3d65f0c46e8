use std::fmt;

/// Says which step made an object, until the object's id and fingerprint are in the journal.
///
/// It travels as a suffix of the description, and prints as that suffix: `[underpin:…]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker(String);

impl Marker {
    pub fn new(id: &str) -> Self {
        Self(format!("[underpin:{id}]"))
    }

    /// The description for a creating request.
    pub fn append_to(&self, description: &str) -> String {
        self.append_within(description, usize::MAX)
    }

    /// The same in at most `limit` characters. The description gives way, never the marker.
    pub fn append_within(&self, description: &str, limit: usize) -> String {
        let room = limit.saturating_sub(self.0.chars().count() + 1);
        let kept: String = description.chars().take(room).collect();
        match kept.trim() {
            "" => self.0.clone(),
            kept => format!("{kept} {}", self.0),
        }
    }

    pub fn is_on(&self, description: &str) -> bool {
        description.trim_end().ends_with(&self.0)
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
