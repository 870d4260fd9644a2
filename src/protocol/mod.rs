//! What each kind of lock asks of Redis: its keys, its operations and their replies. No I/O and no
//! clock. Each kind has a file here and a script in `lua/`.

mod fair;
mod group;
mod holders;
mod inspect;
mod kind;
mod latch;
mod lock;
mod names;
mod operation;
mod permits;
mod read_write;
mod receipt;
mod script;
mod semaphore;
mod timestamp;

pub(crate) use self::{
    fair::Fair,
    group::{Group, overlap},
    holders::{HolderField, holders_channel, is_owner, is_rust_owner, left, owner_in},
    inspect::{Mode, Status},
    kind::{Access, Expiry, Family, Kind, LockKind, Place, Step, Traits},
    latch::Latch,
    lock::{Exclusive, leave_tombstone},
    names::Names,
    operation::{Argument, Effect, Operation, Reply},
    permits::{Permits, TakeIds},
    read_write::{Read, Write},
    receipt::Receipt,
    script::Script,
    semaphore::{Semaphore, Take},
    timestamp::Timestamp,
};
