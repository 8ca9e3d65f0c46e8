//! A pool's records.
//!
//! | Cell under `ip-pool/<name>/` | Holds |
//! |---|---|
//! | `head` | The [`Pool`], or `null` |
//! | `held/<owner>` | That owner's [`Holding`] |
//! | `released/<turn>` | An address that waits to be reused |
//!
//! Every swap includes the head, which is read first and never deleted. So a swap succeeds only
//! if all that was read for it is current, and any swap voids those still on their way. An undo
//! therefore swaps even when it finds nothing to remove.

use super::layout::{Layout, Ranges};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use underpin_executor::{Cell, Cells, Failure, Problem};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pool {
    pub(super) owner: String,
    pub(super) layout: Layout,
    pub(super) held: u64,
    /// All that was ever handed out. The lowest go first, so these stay few.
    touched: Ranges,
    next_turn: u64,
    /// How many released addresses the layout has since come to exclude.
    stranded: u32,
}

impl Pool {
    pub(super) fn new(owner: String, layout: Layout) -> Self {
        Self {
            owner,
            layout,
            held: 0,
            touched: Ranges::default(),
            next_turn: 0,
            stranded: 0,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Holding {
    pub(super) address: IpAddr,
    pub(super) description: String,
}

pub(super) type Holdings = BTreeMap<String, Holding>;

/// One reading of a pool, and the changes to it that are not swapped in yet.
pub(super) struct Ledger {
    cells: Cells,
    pub(super) name: String,
    pub(super) pool: Option<Pool>,
    /// Of the cells that were read.
    versions: BTreeMap<String, u64>,
    changes: BTreeMap<String, Option<Vec<u8>>>,
}

impl Ledger {
    pub(super) async fn open(cells: &Cells, name: &str) -> Result<Self, Failure> {
        let mut ledger = Self {
            cells: cells.clone(),
            name: name.to_owned(),
            pool: None,
            versions: BTreeMap::new(),
            changes: BTreeMap::new(),
        };
        let head = cells.get(&ledger.key("head")).await?;
        ledger.pool = ledger
            .note(vec![head], "")?
            .pop()
            .and_then(|(_, pool)| pool);
        Ok(ledger)
    }

    /// False if the pool has changed since it was opened.
    pub(super) async fn commit(mut self) -> Result<bool, Failure> {
        self.put("head", &self.pool.clone());
        let cells = self.changes.into_iter().map(|(key, value)| Cell {
            version: self.versions.get(&key).copied().unwrap_or(0),
            key,
            value,
        });
        // A swap that went unanswered may have been made.
        let swapped = self.cells.swap(cells.collect()).await;
        swapped.map_err(|failure| Failure::unknown(failure.problem))
    }

    pub(super) fn existing(&self) -> Result<&Pool, Problem> {
        self.pool.as_ref().ok_or_else(|| {
            Problem::error(format!("there is no pool named `{}`", self.name)).hint(
                "apply the stack that declares it first; stacks share pools only in a deployment",
            )
        })
    }

    pub(super) fn owned_by(&self, owner: &str) -> Option<&Pool> {
        self.pool.as_ref().filter(|pool| pool.owner == owner)
    }

    pub(super) async fn holdings(&mut self) -> Result<Holdings, Failure> {
        let cells = self.cells.under(&self.key("held/")).await?;
        Ok(self.note(cells, "held/")?.into_iter().collect())
    }

    pub(super) async fn holdings_of(&mut self, owners: &[&str]) -> Result<Holdings, Failure> {
        let keys = owners.iter().map(|owner| self.key(&held(owner))).collect();
        let cells = self.cells.each(keys).await?;
        Ok(self.note(cells, "held/")?.into_iter().collect())
    }

    /// Up to `count` addresses: the lowest that were never used, then those released longest ago.
    pub(super) async fn take(&mut self, count: usize) -> Result<Vec<IpAddr>, Failure> {
        let mut pool = self.existing()?.clone();
        let usable = pool.layout.usable();
        let mut taken: Vec<_> = (usable.without(&pool.touched).addresses().take(count)).collect();
        pool.touched.add(taken.iter().map(|&one| (one, one)));
        let missing = count - taken.len();
        if let Some(limit) = NonZeroU32::new(missing as u32) {
            let waiting = self.released(limit.saturating_add(pool.stranded)).await?;
            let waiting = waiting.into_iter().filter(|(_, one)| usable.contains(*one));
            for (turn, address) in waiting.take(missing) {
                self.remove(&format!("released/{turn}"));
                taken.push(address);
            }
        }
        pool.held += taken.len() as u64;
        self.pool = Some(pool);
        Ok(taken)
    }

    pub(super) fn record(&mut self, owner: &str, address: IpAddr, description: &str) {
        let description = description.to_owned();
        self.put(
            &held(owner),
            &Holding {
                address,
                description,
            },
        );
    }

    pub(super) fn release(&mut self, owner: &str, address: IpAddr) {
        let Some(pool) = &mut self.pool else { return };
        let turn = pool.next_turn;
        pool.next_turn += 1;
        pool.held = pool.held.saturating_sub(1);
        self.remove(&held(owner));
        self.put(&format!("released/{turn:020}"), &address);
    }

    /// Refuses a layout that would leave out an address in use.
    pub(super) async fn reshape(&mut self, layout: Layout) -> Result<(), Failure> {
        let holdings = self.holdings().await?;
        if let Some(problem) = cut_off(&self.name, &holdings, &layout) {
            return Err(problem.into());
        }
        let usable = layout.usable();
        let mut stranded = self.released(NonZeroU32::MAX).await?;
        stranded.retain(|(_, address)| !usable.contains(*address));
        if let Some(pool) = &mut self.pool {
            pool.stranded = stranded.len() as u32;
            pool.layout = layout;
        }
        Ok(())
    }

    /// Removes the pool if it is this owner's. Refuses while any address is in use.
    pub(super) async fn dissolve(&mut self, owner: &str) -> Result<(), Failure> {
        if self.owned_by(owner).is_none() {
            return Ok(());
        }
        let holdings = self.holdings().await?;
        if !holdings.is_empty() {
            return Err(in_use(&self.name).detail(sample(holdings.values())).into());
        }
        for (turn, _) in self.released(NonZeroU32::MAX).await? {
            self.remove(&format!("released/{turn}"));
        }
        self.pool = None;
        Ok(())
    }

    async fn released(&mut self, limit: NonZeroU32) -> Result<Vec<(String, IpAddr)>, Failure> {
        let cells = self
            .cells
            .first_under(&self.key("released/"), limit)
            .await?;
        Ok(self.note(cells, "released/")?)
    }

    fn key(&self, rest: &str) -> String {
        format!("ip-pool/{}/{rest}", self.name)
    }

    /// Remembers the versions of those that exist, and decodes them by their keys within `folder`.
    fn note<T: DeserializeOwned>(
        &mut self,
        cells: Vec<Cell>,
        folder: &str,
    ) -> Result<Vec<(String, T)>, Problem> {
        let folder = self.key(folder);
        let mut found = Vec::new();
        for cell in cells {
            let Some(bytes) = cell.value else { continue };
            let value = serde_json::from_slice(&bytes).map_err(|_| {
                Problem::error(format!("this release cannot read the pool `{}`", self.name))
                    .hint("use the release of Underpin that wrote it, or a later one")
            })?;
            let within = cell.key.strip_prefix(&folder).unwrap_or_default();
            found.push((within.to_owned(), value));
            self.versions.insert(cell.key, cell.version);
        }
        Ok(found)
    }

    fn put(&mut self, rest: &str, value: &impl Serialize) {
        let bytes = serde_json::to_vec(value).expect("a pool's records are plain data");
        self.changes.insert(self.key(rest), Some(bytes));
    }

    fn remove(&mut self, rest: &str) {
        self.changes.insert(self.key(rest), None);
    }
}

fn held(owner: &str) -> String {
    format!("held/{owner}")
}

pub(super) fn name_taken(name: &str) -> Problem {
    Problem::error(format!("a pool named `{name}` already exists"))
        .hint("choose another name, or use that pool through `data \"underpin_ip_pool\"`")
        .at("name")
}

pub(super) fn exhausted(name: &str) -> Problem {
    Problem::error(format!("the pool `{name}` is exhausted"))
        .hint("ask for fewer addresses, widen the pool, or release some in an earlier apply")
        .at("pool")
}

pub(super) fn in_use(name: &str) -> Problem {
    Problem::error(format!("the pool `{name}` is still in use"))
        .hint("first remove its addresses, in every stack; its data source lists them")
}

pub(super) fn cut_off(name: &str, holdings: &Holdings, layout: &Layout) -> Option<Problem> {
    let usable = layout.usable();
    let is_lost = |holding: &&Holding| !usable.contains(holding.address);
    let lost = sample(holdings.values().filter(is_lost));
    (!lost.is_empty()).then(|| {
        Problem::error(format!(
            "the pool `{name}` would lose addresses that are in use"
        ))
        .detail(lost)
        .hint("release them in an earlier apply, or keep them in the pool")
    })
}

fn sample<'a>(holdings: impl Iterator<Item = &'a Holding>) -> String {
    const SHOWN: usize = 5;
    let mut holdings: Vec<_> = holdings.collect();
    holdings.sort_by_key(|holding| holding.address);
    let title = |holding: &&Holding| match holding.description.as_str() {
        "" => holding.address.to_string(),
        description => format!("{} ({description})", holding.address),
    };
    let mut titles: Vec<_> = holdings.iter().take(SHOWN).map(title).collect();
    if holdings.len() > SHOWN {
        titles.push(format!("and {} more", holdings.len() - SHOWN));
    }
    titles.join(", ")
}
