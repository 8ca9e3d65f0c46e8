//! A child process that cannot outlive its test, and that tells all when the test fails.

use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::wait_until;

pub(crate) struct Process {
    child: Child,
    log: Log,
}

/// Where a process's output goes. Files never fill up as pipes do, and can be read at any time.
#[derive(Clone)]
pub(crate) struct Log {
    title: String,
    stdout: PathBuf,
    stderr: PathBuf,
}

/// What an ended process left. Every check that fails shows all of it.
pub(crate) struct Output {
    title: String,
    /// `None` if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// The binary under test, with an empty environment.
pub(crate) fn underpin() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_underpin"));
    command.env_clear();
    command
}

impl Process {
    pub(crate) fn spawn(command: &mut Command, log_folder: &Path) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let arguments: Vec<_> = command
            .get_args()
            .map(|each| each.to_string_lossy())
            .collect();
        let log = Log {
            title: arguments.join(" "),
            stdout: log_folder.join(format!("{number}.stdout")),
            stderr: log_folder.join(format!("{number}.stderr")),
        };
        let child = command
            .stdin(Stdio::piped())
            .stdout(File::create(&log.stdout).unwrap())
            .stderr(File::create(&log.stderr).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, log }
    }

    pub(crate) fn log(&self) -> Log {
        self.log.clone()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for something that must happen while the process lives.
    #[track_caller]
    pub(crate) fn wait_for(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || self.has_ended() || condition());
        assert!(condition(), "it ended before {what}\n{}", self.log.read());
    }

    #[track_caller]
    pub(crate) fn wait_for_text(&mut self, text: &str) {
        let log = self.log();
        self.wait_for(&format!("it printed {text:?}"), || {
            log.read().contains(text)
        });
    }

    pub(crate) fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns once it has stopped. `Signal::CONT` lets it go on.
    pub(crate) fn freeze(&self) {
        self.signal(Signal::STOP);
        waitpid(Some(Pid::from_child(&self.child)), WaitOptions::UNTRACED).unwrap();
    }

    /// `kill -9`.
    pub(crate) fn kill(self) {
        drop(self);
    }

    /// Closes its input and waits for its end.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Output {
        drop(self.child.stdin.take());
        wait_until(&format!("`{}` ends", self.log.title), || self.has_ended());
        Output {
            code: self.child.wait().unwrap().code(),
            ..self.log.read()
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Log {
    pub(crate) fn read(&self) -> Output {
        let text = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        Output {
            title: self.title.clone(),
            code: None,
            stdout: text(&self.stdout),
            stderr: text(&self.stderr),
        }
    }
}

impl Output {
    pub(crate) fn contains(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "wrong exit code\n{self}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.contains(text), "{text:?} is missing\n{self}");
        self
    }

    #[track_caller]
    pub(crate) fn never_says(self, text: &str) -> Self {
        assert!(!self.contains(text), "{text:?} must not appear\n{self}");
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "$ {}", self.title)?;
        for (stream, text) in [("out", &self.stdout), ("err", &self.stderr)] {
            text.lines()
                .try_for_each(|line| writeln!(f, "  {stream}| {line}"))?;
        }
        Ok(())
    }
}
