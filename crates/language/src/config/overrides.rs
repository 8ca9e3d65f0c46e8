//! How a block in an override file changes the block of the same name.

use std::collections::HashSet;

use crate::diagnostic::{Diagnostic, Outcome};
use crate::syntax::{Block, Body, Kind, Name};

/// Arguments and nested blocks replace all that have their name, except `lifecycle`, which is merged
/// argument by argument. One kind replaces the other too, since JSON does not tell them apart.
pub(super) fn merge(base: &mut Body, mut overriding: Body) -> Outcome<()> {
    if let Some(argument) = overriding.argument("depends_on") {
        return Err(argument
            .name
            .span
            .error("`depends_on` cannot be overridden")
            .into());
    }
    if let Some(lifecycle) = base
        .blocks
        .iter_mut()
        .find(|block| block.kind.text == "lifecycle")
    {
        for mut block in overriding.take_blocks("lifecycle") {
            // As in Terraform, an empty `ignore_changes` leaves the original in force.
            block.body.arguments.retain(
                |argument| !matches!(&*argument.value.kind, Kind::Tuple(paths) if paths.is_empty()),
            );
            merge(&mut lifecycle.body, block.body)?;
        }
    }
    let arguments = overriding.arguments.iter().map(|argument| &argument.name);
    let names = arguments.chain(overriding.blocks.iter().map(Block::produces));
    let replaced: HashSet<&String> = names.map(|name| &name.text).collect();
    base.arguments
        .retain(|argument| !replaced.contains(&argument.name.text));
    base.blocks
        .retain(|block| !replaced.contains(&block.produces().text));
    base.arguments.append(&mut overriding.arguments);
    base.blocks.append(&mut overriding.blocks);
    Ok(())
}

pub(super) fn nothing_to_override(name: &Name) -> Diagnostic {
    name.span
        .error(format!("there is no `{}` to override", name.text))
        .hint("an override file only changes what another file declares")
}
