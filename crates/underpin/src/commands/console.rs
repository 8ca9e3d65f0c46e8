//! `console`: evaluates expressions against the files and the state.

use std::io::{self, IsTerminal};

use underpin_proto as pb;
use underpin_values::Value;

use crate::arguments::Variables;
use crate::exit::{Failure, Result};
use crate::render::escape_lines;
use crate::session::{Purpose, Session};
use crate::terminal;
use crate::workspace::Workspace;

const HELP: &str = "Type an expression to see its value, or `type(...)` around it to see its type.\n\
    It goes on while a bracket is open, up to an empty line. `exit` or Ctrl-D leaves.\n";
/// How many expressions from a pipe share one evaluation of the files.
const BATCH_MAX: usize = 1000;

struct Console<'a> {
    session: &'a Session,
    variables: &'a Variables,
}

pub(super) async fn run(workspace: &Workspace, variables: &Variables) -> Result<()> {
    Session::with(workspace, Purpose::Read, async |session| {
        let console = Console { session, variables };
        if io::stdin().is_terminal() {
            console.converse().await
        } else {
            console.drain().await
        }
    })
    .await
}

impl Console<'_> {
    /// A mistake ends nothing.
    async fn converse(&self) -> Result<()> {
        terminal::check(self.ask(&[]).await?.diagnostics)?;
        while let Some(expression) = next_expression(true).await? {
            let expressions = [expression];
            let reply = self.ask(&expressions).await?;
            if let Err(failure) = print(&expressions, reply) {
                terminal::diagnose(&failure.diagnostics);
            }
        }
        Ok(())
    }

    /// The first mistake ends it.
    async fn drain(&self) -> Result<()> {
        loop {
            let mut batch = Vec::new();
            while batch.len() < BATCH_MAX
                && let Some(expression) = next_expression(false).await?
            {
                batch.push(expression);
            }
            print(&batch, self.ask(&batch).await?)?;
            if batch.len() < BATCH_MAX {
                return Ok(());
            }
        }
    }

    async fn ask(&self, expressions: &[String]) -> Result<pb::ConsoleReply> {
        let subject = |line: &String| underpin_language::type_query(line).unwrap_or(line.clone());
        let request = pb::ConsoleRequest {
            stack: self.session.stack.clone(),
            submitter: self.session.submitter(),
            variables: self.variables.0.clone(),
            expressions: expressions.iter().map(subject).collect(),
        };
        self.session.call(&request).await
    }
}

fn print(expressions: &[String], reply: pb::ConsoleReply) -> Result<()> {
    terminal::check(reply.diagnostics)?;
    for (expression, result) in expressions.iter().zip(reply.results) {
        terminal::check(result.diagnostics)?;
        let missing = || Failure::new("the planner sent no value");
        let value = Value::try_from(&result.value.ok_or_else(missing)?)?;
        let text = match underpin_language::type_query(expression) {
            Some(_) => value.ty().to_console(),
            None => value.to_console(),
        };
        terminal::print(&(escape_lines(&text) + "\n"))?;
    }
    Ok(())
}

/// `None` at the end of the input.
async fn next_expression(prompts: bool) -> Result<Option<String>> {
    let mut text = String::new();
    loop {
        if prompts {
            terminal::tell(if text.is_empty() { "> " } else { "  " });
        }
        let Some(line) = terminal::read_line().await? else {
            return Ok(Some(text).filter(|text| !text.is_empty()));
        };
        match line.trim() {
            "exit" if text.is_empty() => return Ok(None),
            "help" if text.is_empty() => terminal::tell(HELP),
            "" if text.is_empty() => {}
            "" if prompts => return Ok(Some(text)),
            _ => text += &line.replace("\r\n", "\n"),
        }
        if !text.is_empty() && !has_open_bracket(&text) {
            return Ok(Some(text.trim_end().to_owned()));
        }
    }
}

fn has_open_bracket(text: &str) -> bool {
    // Innermost last. A quote counts as a bracket in which only `${` and `%{` open another.
    let mut open = Vec::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match (open.last() == Some(&'"'), character) {
            (true, '\\') => drop(characters.next()),
            (true, '$' | '%') if characters.next_if_eq(&character).is_some() => {}
            (true, '$' | '%') => open.extend(characters.next_if_eq(&'{')),
            (true, '\n') => return false,
            (true, '"') | (false, ')' | ']' | '}') => drop(open.pop()),
            (false, '(' | '[' | '{' | '"') => open.push(character),
            (false, '#') => drop(characters.find(|each| *each == '\n')),
            (false, '/') if characters.next_if_eq(&'/').is_some() => {
                characters.find(|each| *each == '\n');
            }
            _ => {}
        }
    }
    !open.is_empty()
}

#[cfg(test)]
mod tests {
    use super::has_open_bracket;

    #[test]
    fn brackets_in_text_and_comments_do_not_count() {
        for line in ["f(1,", "[\")\",", "{ # }", "\"${f(\"}\","] {
            assert!(has_open_bracket(&format!("{line}\n")), "{line}");
        }
        for line in ["\"(\"", "\"\\\"[\"", "\"$${\"", "1 // (", "1)", "(\"oops"] {
            assert!(!has_open_bracket(&format!("{line}\n")), "{line}");
        }
    }
}
