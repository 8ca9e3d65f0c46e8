//! Base images made of this machine's own files, so that the tests need no registry.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Process, setting};

/// Hands over the binary under test, where a real build would leave its own.
const CARGO: &str = "#!/bin/sh\nmkdir -p target/release && mv /bin/underpin target/release/\n";

/// Imports `PREFIX-build`, `PREFIX-runtime` and `PREFIX-nats`, labelled `stand-in=PREFIX`.
pub(super) fn import(prefix: &str, scratch: &Path) {
    let root = |name| Root {
        scratch,
        prefix,
        image: format!("{prefix}-{name}"),
    };
    let underpin = Path::new(env!("CARGO_BIN_EXE_underpin"));

    let build = root("build");
    for tool in ["sh", "mkdir", "mv"] {
        build.add_program(&Path::new("/bin").join(tool), tool);
    }
    let (cargo, binary) = (build.path("/bin/cargo"), build.path("/bin/underpin"));
    fs::write(&cargo, CARGO).unwrap();
    fs::set_permissions(&cargo, fs::Permissions::from_mode(0o755)).unwrap();
    build.run(Command::new("strip").arg(underpin).arg("-o").arg(binary));
    build.import();

    // Like the real one, it has libraries and no shell.
    let runtime = root("runtime");
    runtime.add_libraries_of(underpin);
    runtime.import();

    let nats = root("nats");
    nats.add_program(setting("UNDERPIN_TEST_NATS_SERVER").as_ref(), "nats-server");
    nats.add_program("/usr/bin/wget".as_ref(), "wget");
    nats.import();
}

struct Root<'a> {
    scratch: &'a Path,
    prefix: &'a str,
    image: String,
}

impl Root<'_> {
    fn path(&self, absolute: &str) -> PathBuf {
        let path = self.scratch.join(&self.image).join(&absolute[1..]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn run(&self, command: &mut Command) -> String {
        let output = Process::spawn(command, self.scratch).finish();
        output.exits(0).stdout
    }

    fn add_program(&self, program: &Path, name: &str) {
        fs::copy(program, self.path(&format!("/bin/{name}"))).unwrap();
        self.add_libraries_of(program);
    }

    fn add_libraries_of(&self, program: &Path) {
        let listing = self.run(Command::new("ldd").arg(program));
        let words = listing.split_whitespace();
        for library in words.filter(|word| word.starts_with('/')) {
            fs::copy(library, self.path(library)).unwrap();
        }
    }

    fn import(self) {
        let folder = self.scratch.join(&self.image);
        let archive = folder.with_extension("tar");
        let mut tar = Command::new("tar");
        self.run(tar.arg("-cf").arg(&archive).arg("-C").arg(folder).arg("."));
        let mut docker = Command::new("docker");
        docker.args([
            "import",
            "--change",
            &format!("LABEL stand-in={}", self.prefix),
        ]);
        self.run(docker.arg(archive).arg(&self.image));
    }
}
