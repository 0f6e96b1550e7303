//! Small facts about a state, which are chosen without regard to any fault.

use heapsim_engine::{BackendId, World, XidStatus};
use heapsim_page::{Infomask, TransactionId, TupleHeader};

use crate::case::backend_of;

/// What a shape is about. Each family has a fixed share of the expeditions, however many shapes it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// A tuple's header, with what has become of its xids, and its page's map bits.
    Version,
    /// Two versions of which one leads to the other.
    Link,
    /// A version, and what an idle backend holds meanwhile.
    Holder,
    /// A version, and where a backend has stopped meanwhile.
    Pause,
    /// A version, what an idle backend holds, and the kinds of index that the table has.
    Setting,
    /// Where one backend has stopped, and where another stands.
    Overlap,
    /// A coverage mark that has just been reached.
    Mark,
    /// Where a backend stands, and one thing that has happened since it took its snapshot or stopped.
    Past,

    /// Any of those, at a move that reached the mark which the campaign is aimed at.
    Focus,
}

impl Family {
    pub(crate) const ALL: [Self; 9] = [
        Self::Version,
        Self::Link,
        Self::Holder,
        Self::Pause,
        Self::Setting,
        Self::Overlap,
        Self::Mark,
        Self::Past,
        Self::Focus,
    ];

    pub(crate) fn share(self) -> u32 {
        match self {
            Self::Overlap | Self::Mark => 1,
            Self::Version | Self::Setting | Self::Past => 2,
            Self::Holder => 3,
            Self::Link | Self::Pause => 5,
            // Three times all the others together.
            Self::Focus => 63,
        }
    }
}

/// A hash of one fact. Its lowest bits are its family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Shape(pub(super) u64);

pub(super) fn mix(hash: u64, part: u64) -> u64 {
    (hash ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

impl Shape {
    pub(super) fn of(family: Family, parts: [u64; 3]) -> Self {
        Self(parts.into_iter().fold(1, mix) << 4 | family as u64)
    }

    /// Half of the shapes at the focus stand for the state just before, from which it can be reached in other ways.
    pub(super) fn leads_up_to_the_focus(self) -> bool {
        self.family() == Family::Focus && self.0 >> 63 == 1
    }

    /// The shape with this hash, if there can be one.
    pub(super) fn from_bits(bits: u64) -> Option<Self> {
        ((bits & 15) < Family::ALL.len() as u64).then_some(Self(bits))
    }

    pub(crate) fn family(self) -> Family {
        Family::ALL[(self.0 & 15) as usize]
    }
}

pub(super) fn bits<const N: usize>(facts: [bool; N]) -> u64 {
    facts.into_iter().fold(0, |all, it| all << 1 | u64::from(it))
}

/// Says what has become of xids.
#[derive(Clone, Copy)]
pub(super) struct Fates<'a> {
    pub(super) world: &'a World,
    /// The oldest xmin or xid of any session.
    horizon: Option<TransactionId>,
}

impl<'a> Fates<'a> {
    const RUNNING: u64 = 1;
    const OLD: u64 = 2;

    pub(super) fn new(world: &'a World, sessions: usize) -> Self {
        let xids =
            (0..sessions).map(backend_of).flat_map(|it| [world.xmin(it), world.xids(it).next()]).flatten();
        Self { world, horizon: xids.reduce(|a, b| if a.precedes(b) { a } else { b }) }
    }

    /// The xid that a successor of this version would have as its xmin.
    pub(super) fn updater(self, header: &TupleHeader) -> Option<TransactionId> {
        let Some(multi) = header.multi() else { return Some(header.raw_xmax) };
        self.world.multixact_members(multi).iter().find(|it| it.updates).map(|it| it.xid)
    }

    /// Whether a backend has made a version, and whether it is in its xmax.
    pub(super) fn bond(self, backend: BackendId, header: &TupleHeader) -> u64 {
        let is_own = |xid| self.world.xids(backend).any(|it| it == xid);
        let is_in_xmax = match header.multi() {
            _ if header.has(Infomask::XMAX_INVALID) => false,
            Some(multi) => self.world.multixact_members(multi).iter().any(|it| is_own(it.xid)),
            None => is_own(header.raw_xmax),
        };
        bits([is_own(header.raw_xmin), is_in_xmax])
    }

    fn of(self, xid: TransactionId) -> u64 {
        match xid.is_normal().then(|| self.world.xid_status(xid)) {
            None => 0,
            Some(XidStatus::InProgress | XidStatus::Committing) => Self::RUNNING,
            Some(XidStatus::Committed) if self.horizon.is_none_or(|it| xid.precedes(it)) => Self::OLD,
            Some(XidStatus::Committed) => 3,
            Some(_) => 4,
        }
    }

    /// What has become of a version's inserter and of its updater, and whether it is or was locked.
    pub(super) fn life(self, header: &TupleHeader) -> u64 {
        let inserter = if header.has(Infomask::XMIN_FROZEN) { Self::OLD } else { self.of(header.raw_xmin) };
        let xmax = match header.multi() {
            _ if header.has(Infomask::XMAX_INVALID) => 0,
            Some(multi) => {
                let members = self.world.multixact_members(multi);
                let updater = members.iter().find(|it| it.updates).map_or(0, |it| self.of(it.xid));
                16 | updater << 1
                    | u64::from(members.iter().any(|it| !it.updates && self.of(it.xid) == Self::RUNNING))
            }
            None if header.has(Infomask::XMAX_LOCK_ONLY) => {
                8 | u64::from(self.of(header.raw_xmax) == Self::RUNNING)
            }
            None => self.of(header.raw_xmax),
        };
        xmax << 3 | inserter
    }
}

/// The flags that make chains, a design's among them.
pub(super) fn chain_flags(header: &TupleHeader) -> u64 {
    let spare = header.infomask & (Infomask::MOVED_IN | Infomask::MOVED_OFF);
    u64::from(header.infomask2.bits() >> 11) << 2 | u64::from(spare.bits() >> 14)
}
