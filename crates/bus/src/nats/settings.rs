//! Where the servers are, and how to log in to them.

use crate::Error;
use async_nats::ServerAddr;
use percent_encoding::percent_decode_str;
use std::path::PathBuf;

/// How to reach NATS. It has no debug output, since it may hold a password.
#[derive(Clone)]
pub struct Settings {
    /// One server or a comma-separated list, as in `tls://user:password@a:4222,tls://b:4222`.
    pub url: String,
    /// `user:password` or a token, unescaped. It takes the place of a login in the URL.
    pub login: Option<String>,
    /// A PEM file of the authorities to trust in place of the system's. With it, TLS is required.
    pub authority: Option<PathBuf>,
    /// How many servers hold a copy of a stream that has to be created.
    pub replicas: usize,
}

impl<Url: AsRef<str> + ?Sized> From<&Url> for Settings {
    fn from(url: &Url) -> Self {
        Self {
            url: url.as_ref().to_owned(),
            login: None,
            authority: None,
            replicas: 1,
        }
    }
}

#[derive(PartialEq)]
pub(super) enum Login {
    None,
    Token(String),
    User { name: String, password: String },
}

impl Login {
    fn parse(text: &str, unescape: fn(&str) -> String) -> Self {
        match text.split_once(':') {
            Some((name, password)) => Self::User {
                name: unescape(name),
                password: unescape(password),
            },
            None if text.is_empty() => Self::None,
            None => Self::Token(unescape(text)),
        }
    }
}

fn invalid(why: &str) -> Error {
    Error::InvalidUrl(why.to_owned())
}

impl Settings {
    /// The addresses hold no secret, so no error or log can show one.
    pub(super) fn servers(&self) -> Result<(Vec<ServerAddr>, Login), Error> {
        let (mut addresses, mut login) = (Vec::new(), Login::None);
        for url in split_urls(&self.url) {
            let (scheme, rest) = url.split_once("://").unwrap_or(("nats", url));
            if !matches!(scheme, "nats" | "tls") || rest.contains("://") {
                return Err(invalid("each server must start with nats:// or tls://"));
            }
            // A URL parser would take the start of a password with a `/` or `#` in it for the host.
            let (written, hosts) = rest.rsplit_once('@').unwrap_or(("", rest));
            for host in hosts.split(',') {
                addresses.push(address(scheme, host.trim())?);
            }
            let unescape = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            match Login::parse(written, unescape) {
                Login::None => {}
                first if login == Login::None => login = first,
                same if same == login => {}
                _ => return Err(invalid("its servers have different logins")),
            }
        }
        let separate = self.login.as_deref();
        let separate = separate.map(|text| Login::parse(text, str::to_owned));
        Ok((addresses, separate.unwrap_or(login)))
    }
}

/// Splits at the commas before a scheme, since a password may hold others.
fn split_urls(mut list: &str) -> Vec<&str> {
    let starts_url = |text: &str| {
        let text = text.trim_start();
        text.starts_with("nats://") || text.starts_with("tls://")
    };
    let mut urls = Vec::new();
    while let Some((comma, _)) = list
        .match_indices(',')
        .find(|&(comma, _)| starts_url(&list[comma + 1..]))
    {
        urls.push(list[..comma].trim());
        list = &list[comma + 1..];
    }
    urls.push(list.trim());
    urls
}

fn address(scheme: &str, host: &str) -> Result<ServerAddr, Error> {
    let address = format!("{scheme}://{host}").parse::<ServerAddr>().ok();
    let address = address.filter(|address| address.clone().into_inner().has_host());
    address.ok_or_else(|| invalid("a host or port cannot be read"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_password_is_taken_out_of_the_addresses() {
        for (written, meant) in [
            ("s3cret", "s3cret"),
            ("12/a#b?c@d:e,f", "12/a#b?c@d:e,f"),
            ("a%40b", "a@b"),
        ] {
            for list in [
                format!("tls://ci:{written}@a:4,b:5\r\n"),
                format!("tls://ci:{written}@a:4, tls://b:5"),
                format!("tls://ci:{written}@a:4,tls://ci:{written}@b:5"),
            ] {
                let (addresses, login) = Settings::from(&list).servers().unwrap();
                let addresses: Vec<_> = addresses.iter().map(ServerAddr::as_url_str).collect();
                assert_eq!(addresses, ["tls://a:4", "tls://b:5"]);
                assert!(
                    matches!(login, Login::User { name, password } if name == "ci" && password == meant)
                );
            }
        }
    }

    #[test]
    fn an_invalid_url_is_not_quoted() {
        for url in [
            "http://ci:s3cret@localhost",
            "ci:s3cret",
            "nats://ci:s3cret@",
            "nats://s3cret@a,http://b",
            "nats://s3cret@a,nats://other@b",
            "",
        ] {
            let error = Settings::from(url).servers().err().unwrap().to_string();
            assert!(
                error.contains("not valid") && !error.contains("s3cret"),
                "{error}"
            );
        }
    }
}
