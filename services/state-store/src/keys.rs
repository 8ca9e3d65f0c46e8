//! Where each row sits in the view. Keys are not part of the format, and may change freely.

use underpin_proto::{self as pb, row::Kind};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Table {
    Totals,
    Head,
    Resource,
    Outputs,
    Tombstone,
    Run,
    RunOrder,
    RunRecord,
    Cell,
    Receipt,
    Heritage,
}

/// Sorts as its parts do, and is a prefix of just those keys that have more parts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RowKey(Vec<u8>);

impl Table {
    pub(crate) fn all(self) -> RowKey {
        RowKey(vec![self as u8])
    }

    pub(crate) fn of(self, stack: &str) -> RowKey {
        self.all().text(stack)
    }
}

impl RowKey {
    /// A prefix of every key.
    pub(crate) const EVERYTHING: Self = Self(Vec::new());

    pub(crate) fn text(mut self, text: &str) -> Self {
        // UTF-8 has no byte 255, so adding one to each frees zero to mark the end.
        self.0.extend(text.bytes().map(|byte| byte + 1));
        self.0.push(0);
        self
    }

    pub(crate) fn number(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    /// A cell's key has no end mark, so that it also serves as a prefix.
    pub(crate) fn cell(key: &str) -> Self {
        let mut cell = Table::Cell.all();
        cell.0.extend(key.bytes());
        cell
    }

    pub(crate) fn resource(stack: &str, key: &pb::ResourceKey) -> Self {
        Table::Resource
            .of(stack)
            .text(&key.address)
            .text(&key.deposed)
    }

    /// `None` for a row that lacks what names it.
    pub(crate) fn of(row: &pb::Row) -> Option<Self> {
        let stack = &row.stack;
        Some(match row.kind.as_ref()? {
            Kind::Totals(_) => Table::Totals.all(),
            Kind::Head(_) => Table::Head.of(stack),
            Kind::Resource(resource) => Self::resource(stack, resource.key.as_ref()?),
            Kind::Outputs(_) => Table::Outputs.of(stack),
            Kind::Heritage(_) => Table::Heritage.of(stack),
            Kind::Tombstone(tombstone) => Table::Tombstone.of(stack).text(&tombstone.marker),
            Kind::Run(run) => Table::Run.of(stack).text(&run.summary.as_ref()?.id),
            Kind::RunOrder(order) => Table::RunOrder.of(stack).number(order.number),
            Kind::RunRecord(row) => Table::RunRecord
                .of(stack)
                .text(&row.record.as_ref()?.run)
                .number(row.index),
            Kind::Cell(cell) => Self::cell(&cell.key),
            Kind::Receipt(receipt) => Table::Receipt.of(stack).text(&receipt.id),
        })
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
