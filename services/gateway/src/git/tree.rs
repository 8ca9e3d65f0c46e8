//! Turns the tree of a commit into a snapshot. Links are followed within that tree, never on a disk.

use std::collections::{BTreeMap, HashMap};

use tokio::sync::Semaphore;
use underpin_functions::clean_path;

use super::command::Scratch;
use crate::source::BYTES_MAX;
use crate::stored::{Snapshot, source::Git};
use crate::{Error, Result};

/// Where the repository seems to be, as `path.cwd` shows.
const TOP: &str = "/repository";
const ENTRIES_MAX: usize = 50_000;
const LINK_HOPS_MAX: usize = 16;
/// Bounds the disk and memory that fetches take together.
static FETCHES: Semaphore = Semaphore::const_new(2);

pub(crate) struct Fetched {
    pub(crate) commit: String,
    snapshot: Snapshot,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Link,
    Folder,
    Submodule,
}

struct Entry<'a> {
    kind: Kind,
    id: &'a str,
    size: usize,
}

struct Tree<'a> {
    /// By path from the top.
    entries: BTreeMap<&'a str, Entry<'a>>,
    /// What the links hold, by id.
    targets: HashMap<String, Vec<u8>>,
}

/// The commit that the branch is at.
pub(super) async fn tip(git: &Git) -> Result<String> {
    let (scratch, name) = (Scratch::new(git).await?, reference(git));
    let listed = scratch
        .run(&["ls-remote", "--", &git.url, &name], "")
        .await?;
    let listed = String::from_utf8_lossy(&listed);
    let mut references = listed.lines().filter_map(|line| line.split_once('\t'));
    let found = references.find(|(_, listed)| *listed == name);
    found
        .map(|(commit, _)| commit.to_owned())
        .ok_or_else(|| Error::Unavailable(format!("{} has no branch `{}`", git.url, git.branch)))
}

pub(crate) async fn fetch(git: &Git) -> Result<Fetched> {
    let _turn = FETCHES.acquire().await;
    let (scratch, name) = (Scratch::new(git).await?, reference(git));
    let fetch = [
        "fetch",
        "--quiet",
        "--no-tags",
        "--depth=1",
        "--",
        &git.url,
        &name,
    ];
    scratch.run(&fetch, "").await?;
    let commit = scratch.run(&["rev-parse", "FETCH_HEAD"], "").await?;
    let listed = ["ls-tree", "-r", "-t", "-l", "-z", "FETCH_HEAD"];
    let listed = scratch.run(&listed, "").await?;
    let entries: BTreeMap<_, _> = listed.split(|byte| *byte == 0).filter_map(entry).collect();
    let links = entries.values().filter(|entry| entry.kind == Kind::Link);
    let targets = blobs(&scratch, links.map(|link| link.id).collect()).await?;

    let tree = Tree { entries, targets };
    let root = clean_path(&format!("{TOP}/{}", git.folder));
    let mut snapshot = Snapshot {
        from_git: true,
        ..Snapshot::default()
    };
    let wanted = choose(tree.walk(&mut snapshot)?, &root);
    let contents = blobs(&scratch, wanted.iter().map(|(_, it)| it.id).collect()).await?;
    for (place, entry) in wanted {
        let bytes = contents.get(entry.id).cloned();
        snapshot.files.extend(bytes.map(|bytes| (place, bytes)));
    }
    if !snapshot.listings.contains_key(&root) {
        let problem = format!("the branch has no folder `{}`", git.folder);
        return Err(Error::invalid(problem));
    }
    snapshot.working_directory = Some(root);
    Ok(Fetched {
        commit: String::from_utf8_lossy(&commit).trim().to_owned(),
        snapshot,
    })
}

impl Fetched {
    /// The commit's files, with the variables of `settings`.
    pub(crate) fn into_snapshot(self, settings: &Snapshot) -> Snapshot {
        Snapshot {
            tf_var: settings.tf_var.clone(),
            variables: settings.variables.clone(),
            new_stack: settings.new_stack,
            ..self.snapshot
        }
    }
}

impl<'a> Tree<'a> {
    /// Lists every folder in the snapshot, and returns the files with their places.
    fn walk(&self, snapshot: &mut Snapshot) -> Result<Vec<(String, &Entry<'a>)>> {
        let mut children: HashMap<&str, Vec<&str>> = HashMap::new();
        for path in self.entries.keys() {
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            children.entry(folder).or_default().push(name);
        }
        let (mut files, mut seen) = (Vec::new(), 0);
        // Each place comes with the real folders on the way to it, its own last.
        let mut pending = vec![(TOP.to_owned(), vec![String::new()])];
        while let Some((place, way)) = pending.pop() {
            let folder = way.last().map_or("", String::as_str);
            let listing = snapshot.listings.entry(place.clone()).or_default();
            for name in children.get(folder).into_iter().flatten() {
                seen += 1;
                if seen > ENTRIES_MAX || place.len() > 1024 {
                    return Err(Error::invalid(format!(
                        "the repository holds more than {ENTRIES_MAX} files, or too long a path"
                    )));
                }
                let (place, real) = (format!("{place}/{name}"), self.resolve(folder, name));
                let entry = real.as_deref().and_then(|real| self.entries.get(real));
                let kind = entry.map_or(Kind::Folder, |entry| entry.kind);
                match real {
                    Some(real) if kind != Kind::File => {
                        listing.directories.push((*name).to_owned());
                        if kind == Kind::Folder && !way.contains(&real) {
                            pending.push((place, [&way[..], &[real]].concat()));
                        }
                    }
                    // A link that leads nowhere is listed too: if it matters, reading it fails aloud.
                    _ => {
                        listing.files.push((*name).to_owned());
                        files.extend(entry.map(|entry| (place, entry)));
                    }
                }
            }
        }
        snapshot.tidy();
        Ok(files)
    }

    /// Where a name in a real folder leads, unless that is nowhere or out of the repository.
    fn resolve(&self, folder: &str, name: &str) -> Option<String> {
        let mut real: Vec<&str> = folder.split_terminator('/').collect();
        let (mut ahead, mut hops) = (vec![name], 0);
        while let Some(name) = ahead.pop() {
            match name {
                "" | "." => continue,
                ".." => {
                    real.pop()?;
                    continue;
                }
                name => real.push(name),
            }
            let entry = self.entries.get(real.join("/").as_str())?;
            if entry.kind == Kind::Link {
                let target = str::from_utf8(self.targets.get(entry.id)?).ok()?;
                hops += 1;
                if target.starts_with('/') || target.len() > 1024 || hops > LINK_HOPS_MAX {
                    return None;
                }
                real.pop();
                ahead.extend(target.rsplit('/'));
            }
        }
        Some(real.join("/"))
    }
}

/// As many files as fit: those of the language first, then the nearest, then the smallest.
fn choose<'a, 'b>(
    mut files: Vec<(String, &'a Entry<'b>)>,
    root: &str,
) -> Vec<(String, &'a Entry<'b>)> {
    files.sort_by_cached_key(|(place, entry)| {
        let is_language = [".tf", ".tofu", ".tfvars", ".hcl", "/modules.json"]
            .iter()
            .any(|ending| place.ends_with(ending) || place.ends_with(&format!("{ending}.json")));
        let shared = root.split('/').zip(place.split('/'));
        let shared = shared.take_while(|(ours, theirs)| ours == theirs).count();
        (!is_language, usize::MAX - shared, entry.size)
    });
    let mut room = BYTES_MAX;
    files.retain(|(place, entry)| {
        let left = room.checked_sub(entry.size.saturating_add(place.len()));
        left.inspect(|left| room = *left).is_some()
    });
    files
}

/// Reads `MODE TYPE ID SIZE\tPATH`. No path of the language can name a file that is not UTF-8.
fn entry(line: &[u8]) -> Option<(&str, Entry<'_>)> {
    let (fields, path) = str::from_utf8(line).ok()?.split_once('\t')?;
    let mut fields = fields.split_whitespace();
    let kind = match fields.next()? {
        "040000" => Kind::Folder,
        "120000" => Kind::Link,
        "160000" => Kind::Submodule,
        _ => Kind::File,
    };
    let id = fields.nth(1)?;
    let size = fields.next()?.parse().unwrap_or(0);
    Some((path, Entry { kind, id, size }))
}

async fn blobs(scratch: &Scratch<'_>, ids: Vec<&str>) -> Result<HashMap<String, Vec<u8>>> {
    let input: String = ids.into_iter().flat_map(|id| [id, "\n"]).collect();
    let output = scratch.run(&["cat-file", "--batch"], &input).await?;
    let mut rest = &output[..];
    // Each is `ID TYPE SIZE\nCONTENTS\n`.
    let next = || {
        let (header, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')? + 1);
        let mut fields = str::from_utf8(header).ok()?.split_whitespace();
        let id = fields.next()?.to_owned();
        let (bytes, after) = after.split_at_checked(fields.nth(1)?.parse().ok()?)?;
        rest = after.get(1..)?;
        Some((id, bytes.to_vec()))
    };
    Ok(std::iter::from_fn(next).collect())
}

fn reference(git: &Git) -> String {
    format!("refs/heads/{}", git.branch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_lead_only_to_what_the_repository_holds() {
        let links = [
            ("a/up", "../key"),
            ("a/chain", "top/a/up"),
            ("a/top", ".."),
            ("a/out", "../../key"),
            ("a/round", "top/../key"),
            ("a/absolute", "/key"),
            ("a/self", "self"),
        ];
        let entry = |kind, id| (id, Entry { kind, id, size: 1 });
        let entries = links.iter().map(|(path, _)| entry(Kind::Link, *path));
        let others = [entry(Kind::Folder, "a"), entry(Kind::File, "key")];
        let tree = Tree {
            entries: entries.chain(others).collect(),
            targets: links.map(|(id, to)| (id.to_owned(), to.into())).into(),
        };
        let files = tree.walk(&mut Snapshot::default()).unwrap();
        let found: Vec<_> = files
            .iter()
            .map(|(at, it)| (&at[TOP.len()..], it.id))
            .collect();
        assert_eq!(
            found,
            [("/key", "key"), ("/a/chain", "key"), ("/a/up", "key")]
        );
    }

    #[test]
    fn of_a_large_repository_the_stacks_own_files_are_kept() {
        let (kind, size) = (Kind::File, BYTES_MAX / 3);
        let entry = Entry { kind, id: "", size };
        let files = ["/r/app/code", "/r/web/user-data", "/r/modules/vm.tf"];
        let kept = choose(files.map(|it| (it.to_owned(), &entry)).into(), "/r/web");
        let kept: Vec<_> = kept.into_iter().map(|(place, _)| place).collect();
        assert_eq!(kept, ["/r/modules/vm.tf", "/r/web/user-data"]);
    }
}
