use std::{error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=underpin");
    let mut files: Vec<PathBuf> = fs::read_dir("underpin/v1")?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<_, _>>()?;
    files.sort();
    prost_build::Config::new()
        // Ordered maps give equal messages equal bytes, which plan hashes rely on.
        .btree_map(["."])
        .skip_debug([
            ".underpin.v1.Value",
            ".underpin.v1.Provider",
            ".underpin.v1.Answer",
            ".underpin.v1.PluginState",
        ])
        .compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
