//! How a block in an override file changes the block of the same name.

use crate::diagnostic::{Diagnostic, Outcome};
use crate::syntax::{Body, Kind, Name};

/// Arguments replace their namesakes. Nested blocks replace all those of their type, except
/// `lifecycle`, which is merged argument by argument.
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
    base.arguments
        .retain(|argument| overriding.argument(&argument.name.text).is_none());
    base.arguments.append(&mut overriding.arguments);
    base.blocks.retain(|block| {
        overriding
            .blocks
            .iter()
            .all(|other| other.produces().text != block.produces().text)
    });
    base.blocks.append(&mut overriding.blocks);
    Ok(())
}

pub(super) fn nothing_to_override(name: &Name) -> Diagnostic {
    name.span
        .error(format!("there is no `{}` to override", name.text))
        .hint("an override file only changes what another file declares")
}
