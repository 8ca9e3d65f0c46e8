//! Follows the calls from the root module, to local folders and to installed packages.

use std::collections::HashMap;
use std::sync::Arc;

use underpin_functions::Host;

use super::manifest::{Manifest, RemoteCall};
use super::sources::{Package, RemoteSource, is_local};
use super::{Branch, Configuration, Constraints, Module, ModuleCall, join};
use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::limits;

type Locate<'a> = &'a mut dyn FnMut(&RemoteCall) -> Outcome<String>;

/// The root first, and every module before those that it calls. Incomplete after an error.
pub(super) fn load_tree(host: &dyn Host, report: &mut Report) -> Vec<Branch> {
    // Read only when needed, so that a stack of local modules never depends on that file.
    let mut manifest = None;
    let mut locate = |call: &RemoteCall| match manifest.get_or_insert_with(|| Manifest::read(host))
    {
        Ok(manifest) => manifest.folder_of(call),
        Err(error) => Err(error.clone()),
    };
    Loader::run(host, &mut locate, report)
}

impl Configuration {
    /// Has `install` provide the folder of each remote module, also of those that such modules call.
    /// Mistakes in the files are passed over: [`Configuration::load`] reports them.
    pub fn install_modules(
        host: &dyn Host,
        mut install: impl FnMut(&RemoteCall) -> Option<String>,
    ) {
        let mut locate =
            |call: &RemoteCall| install(call).ok_or_else(|| call.needs_init("is not installed"));
        Loader::run(host, &mut locate, &mut Report::default());
    }
}

/// Where a call leads.
struct Target {
    directory: String,
    /// The names of the calls from the root, joined by dots.
    key: String,
    /// The folder of the fetched package that the module is part of.
    package: Option<String>,
    remote: Option<RemoteCall>,
}

struct Loader<'a> {
    host: &'a dyn Host,
    locate: Locate<'a>,
    /// By folder; `None` if it holds no module.
    modules: HashMap<String, Option<Arc<Module>>>,
    tree: Vec<Branch>,
    declarations: usize,
    report: &'a mut Report,
}

impl<'a> Loader<'a> {
    fn run(host: &'a dyn Host, locate: Locate<'a>, report: &'a mut Report) -> Vec<Branch> {
        let mut loader = Self {
            host,
            locate,
            modules: HashMap::new(),
            tree: Vec::new(),
            declarations: 0,
            report,
        };
        let root = Target {
            directory: ".".to_owned(),
            key: String::new(),
            package: None,
            remote: None,
        };
        let outcome = loader.branch(&root, None);
        loader.report.ok(outcome);
        loader.tree
    }

    /// Fails only if it is pointless to go on; other errors are reported.
    fn branch(&mut self, target: &Target, caller: Option<(usize, usize)>) -> Outcome<()> {
        let directory = target.directory.as_str();
        let calling = caller.map(|(branch, call)| (self.tree[branch].module.clone(), call));
        let error = |summary: String| match &calling {
            Some((module, call)) => at_source(&module.calls[*call], Diagnostic::error(summary)),
            None => Diagnostic::error(summary),
        };
        self.check_depth(directory, caller, error)?;
        if !self.modules.contains_key(directory) {
            let module = Module::load(self.host, directory, self.report).map_err(|why| {
                error(format!("cannot list the folder `{directory}`")).detail(why)
            })?;
            self.modules
                .insert(directory.to_owned(), module.map(Arc::new));
        }
        let Some(module) = self.modules[directory].clone() else {
            self.report.push(match (&target.remote, caller) {
                (Some(call), _) => {
                    let error = call.needs_init(&format!("has no .tf files in `{directory}`"));
                    error
                        .detail("If it was just installed, name its folder after `//` in `source`.")
                }
                (None, Some(_)) => error(format!("there are no .tf files in `{directory}`"))
                    .hint("`source` is relative to the folder of the file that it is in"),
                (None, None) => error("there are no .tf files in this folder".into())
                    .hint("go to the configuration's folder, or name it with -chdir"),
            });
            return Ok(());
        };
        self.declarations += module.declarations();
        if self.declarations > limits::INSTANCES {
            let most = limits::INSTANCES;
            let summary = format!("the modules declare more than {most} things in all");
            return Err(error(summary).into());
        }
        let branch = self.tree.len();
        self.tree.push(Branch {
            module: module.clone(),
            caller,
            children: Vec::new(),
        });
        if let Some((parent, call)) = calling.as_ref() {
            module.warn_of_deprecated(&parent.calls[*call], self.report);
        }
        if let Some((parent, _)) = caller {
            self.tree[parent].children.push(branch);
        }
        for (position, call) in module.calls.iter().enumerate() {
            let called = self.follow(target, call);
            if let Some(called) = self.report.ok(called) {
                self.branch(&called, Some((branch, position)))?;
            }
        }
        Ok(())
    }

    fn check_depth(
        &self,
        directory: &str,
        caller: Option<(usize, usize)>,
        error: impl Fn(String) -> Diagnostic,
    ) -> Outcome<()> {
        let mut chain = vec![directory];
        let ancestors = std::iter::successors(caller, |(branch, _)| self.tree[*branch].caller);
        chain.extend(ancestors.map(|(branch, _)| self.tree[branch].module.directory.as_str()));
        let (depth, calls) = (limits::MODULE_DEPTH, limits::MODULE_CALLS);
        Err(Box::new(if chain[1..].contains(&directory) {
            chain.reverse();
            error("this module calls itself".into())
                .detail(format!("The calls go `{}`.", chain.join("` -> `")))
        } else if chain.len() > depth + 1 {
            error(format!("modules are nested more than {depth} deep"))
        } else if self.tree.len() > calls {
            error(format!("there are more than {calls} module calls"))
                .hint("repeat a module with `for_each`")
        } else {
            return Ok(());
        }))
    }

    fn follow(&mut self, from: &Target, call: &ModuleCall) -> Outcome<Target> {
        let key = match from.key.as_str() {
            "" => call.name.clone(),
            outer => format!("{outer}.{}", call.name),
        };
        if !is_local(&call.source.text) {
            let remote = remote_call(key.clone(), call)?;
            return Ok(Target {
                directory: (self.locate)(&remote)?,
                key,
                package: Some(remote.package_folder()),
                remote: Some(remote),
            });
        }
        refuse_version(call, "a local module", "remove this argument")?;
        let directory = join(&from.directory, &call.source.text);
        let is_outside = |top: &String| !format!("{directory}/").starts_with(&format!("{top}/"));
        if from.package.as_ref().is_some_and(is_outside) {
            let summary = "this path leads out of the package that was fetched";
            let hint = "fetch the whole package, and name the module's folder after `//`";
            return Err(call.source.span.error(summary).hint(hint).into());
        }
        Ok(Target {
            directory,
            key,
            package: from.package.clone(),
            remote: None,
        })
    }
}

fn remote_call(key: String, call: &ModuleCall) -> Outcome<RemoteCall> {
    let source: RemoteSource = call.source.text.parse().map_err(|why| {
        let error = Diagnostic::error(format!("this `source` is not valid: {why}"));
        at_source(call, error).hint(
            "write `./folder`, `NAMESPACE/NAME/SYSTEM` or `git::https://HOST/REPOSITORY?ref=TAG`",
        )
    })?;
    if !matches!(source.package, Package::Registry { .. }) {
        let hint = "choose a tag or a commit with `?ref=` in `source`";
        refuse_version(call, "a module that is not from a registry", hint)?;
    }
    let versions = call.version.as_ref().map(Constraints::parse).transpose()?;
    let location = call.source.span.location();
    Ok(RemoteCall {
        key,
        source,
        versions: versions.unwrap_or_default(),
        location: match may_hold_secret(call) {
            true => location.without_source(),
            false => location,
        },
    })
}

fn refuse_version(call: &ModuleCall, module: &str, hint: &str) -> Outcome<()> {
    call.version.as_ref().map_or(Ok(()), |version| {
        let error = version.span.error(format!("{module} has no `version`"));
        Err(error.hint(hint).into())
    })
}

fn at_source(call: &ModuleCall, error: Diagnostic) -> Diagnostic {
    error
        .at(&call.source.span)
        .conceal_if(may_hold_secret(call))
}

/// A URL may carry a password or a token.
fn may_hold_secret(call: &ModuleCall) -> bool {
    call.source.text.contains(['@', '?'])
}
