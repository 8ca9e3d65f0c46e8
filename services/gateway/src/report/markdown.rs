//! A Markdown document of bounded size.
//!
//! Invariant: text from files and servers appears only in [`code`] and [`fenced`]. Inside those
//! no renderer sees markup, links, mentions or emoji.

/// GitHub takes 65,536 characters in a comment.
const PAGE_BYTES_MAX: usize = 60_000;
/// One long list leaves room for the next.
const LIST_BYTES_MAX: usize = 24_000;
const TEXT_BYTES_MAX: usize = 400;
const BLOCK_BYTES_MAX: usize = 3_000;
/// For the headings and notes that follow once a page is full.
const RESERVE_BYTES: usize = 2_000;

#[derive(Default)]
pub(super) struct Page(String);

impl Page {
    pub(super) fn paragraph(&mut self, markdown: &str) {
        self.0 += markdown;
        self.0 += "\n\n";
    }

    /// As many items as fit, and then the number of the others.
    pub(super) fn list(&mut self, title: &str, items: impl ExactSizeIterator<Item = String>) {
        let total = items.len();
        if total == 0 {
            return;
        }
        self.paragraph(&format!("**{title}**"));
        let end = (self.0.len() + LIST_BYTES_MAX).min(PAGE_BYTES_MAX - RESERVE_BYTES);
        for (shown, item) in items.enumerate() {
            let item = format!("- {}\n", item.replace('\n', "\n  "));
            if self.0.len() + item.len() > end {
                self.0 += &format!("- {} more, left out for lack of room\n", total - shown);
                break;
            }
            self.0 += &item;
        }
        self.0 += "\n";
    }

    pub(super) fn finish(self) -> String {
        self.0
    }
}

/// Text within a line.
pub(super) fn code(text: &str) -> String {
    let text = visible(text, TEXT_BYTES_MAX, |_| false);
    let ticks = "`".repeat(longest_run_of_ticks(&text) + 1);
    let touches = |edge| text.starts_with(edge) || text.ends_with(edge);
    let pad = if text.is_empty() || touches('`') || touches(' ') {
        " "
    } else {
        ""
    };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// Lines of text.
pub(super) fn fenced(language: &str, text: &str) -> String {
    let text = visible(text.trim_end(), BLOCK_BYTES_MAX, |it| it == '\n');
    let fence = "`".repeat(longest_run_of_ticks(&text).max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// Spells out what would end a line or reorder it, and cuts the text to size.
fn visible(text: &str, bytes_max: usize, is_kept: fn(char) -> bool) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if shown.len() >= bytes_max {
            return shown + "…";
        }
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders) && !is_kept(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

fn longest_run_of_ticks(text: &str) -> usize {
    let runs = text.split(|character| character != '`');
    runs.map(str::len).max().unwrap_or(0)
}
