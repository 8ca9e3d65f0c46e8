use std::{error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut files: Vec<PathBuf> = fs::read_dir("proto")?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<_, _>>()?;
    files.sort();
    prost_build::Config::new()
        .btree_map(["."])
        // These hold secrets.
        .skip_debug([
            ".underpin.gateway.Source",
            ".underpin.gateway.Snapshot",
            ".underpin.gateway.Secrets",
        ])
        .extern_path(".underpin.v1", "::underpin_proto")
        .compile_fds(protox::compile(files, ["proto", "../../proto"])?)?;
    Ok(())
}
