use std::collections::VecDeque;

const BYTES_MAX: usize = 16 << 10;

/// The end of what a provisioner printed.
#[derive(Default)]
pub(super) struct Transcript {
    tail: VecDeque<u8>,
    is_cut: bool,
}

impl Transcript {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.tail.extend(bytes);
        let excess = self.tail.len().saturating_sub(BYTES_MAX);
        self.tail.drain(..excess);
        self.is_cut |= excess > 0;
    }

    /// Plain text in whole lines: the kit would not know half of a secret.
    pub(super) fn text(mut self) -> String {
        let raw = String::from_utf8_lossy(self.tail.make_contiguous());
        let plain = console::strip_ansi_codes(&raw).replace("\r\n", "\n");
        let lines = plain
            .split_terminator(['\n', '\r'])
            .skip(self.is_cut.into());
        let notice = self.is_cut.then_some("(earlier output is left out)");
        let printable = |line: &str| line.replace(|it: char| it.is_control() && it != '\t', "");
        let lines: Vec<_> = notice.into_iter().chain(lines).map(printable).collect();
        lines.join("\n")
    }
}
