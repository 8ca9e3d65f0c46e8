//! Has each bridged provider validate its own blocks. A plan needs none of this, since a provider
//! validates whatever it plans.

use std::collections::BTreeMap;

use underpin_language::{Instance, ProviderSource};
use underpin_proto as pb;
use underpin_proto::check_blocks_request::Item;
use underpin_values::Path;

use super::Files;
use crate::plan::locate;

pub(super) async fn check(files: &Files, blocks: &[Instance]) -> Vec<pb::Diagnostic> {
    let mut by_provider: BTreeMap<&ProviderSource, Vec<&Instance>> = BTreeMap::new();
    for block in blocks {
        let (source, address) = (&block.provider.source, &block.address);
        if (files.dialects).is_bridged(source, address.mode(), address.type_name()) {
            by_provider.entry(source).or_default().push(block);
        }
    }
    let mut diagnostics = Vec::new();
    for (source, blocks) in by_provider {
        let request = pb::CheckBlocksRequest {
            plugin: (files.dialects.bridge_of(source)).map(|bridge| bridge.plugin.clone()),
            items: blocks.iter().copied().map(item).collect(),
        };
        match (files.bundle.call_program(request.plugin.as_ref(), &request)).await {
            Ok(reply) => {
                diagnostics.extend(reply.diagnostics.into_iter().map(|it| placed(it, &blocks)))
            }
            Err(cause) => {
                let problem = pb::Diagnostic::error(format!("{source} could not check its blocks"));
                diagnostics.push(problem.with_detail(cause));
            }
        }
    }
    diagnostics
}

fn item(block: &Instance) -> Item {
    Item {
        address: block.address.to_string(),
        r#type: block.address.type_name().to_owned(),
        config: Some((&block.config).into()),
        is_data: block.address.mode() == underpin_language::Mode::Data,
    }
}

fn placed(mut diagnostic: pb::Diagnostic, blocks: &[&Instance]) -> pb::Diagnostic {
    let argument = (diagnostic.argument.as_ref()).and_then(|path| Path::try_from(path).ok());
    let block = (blocks.iter()).find(|block| block.address.to_string() == diagnostic.address);
    diagnostic.location = block.map(|block| locate(block, &argument.unwrap_or_default()));
    diagnostic
}
