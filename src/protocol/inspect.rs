//! A look at a name of unknown kind: `lua/inspect.lua`.

use super::{Names, Operation, exclusive::TOKEN_PREFIX, fair::QUEUE_PREFIX, timestamp::RECORD};

pub(crate) fn status(names: &Names) -> Operation {
    let operation = names.read("inspect.status").arg(&names.derived(QUEUE_PREFIX, ""));
    operation.arg(&names.derived(TOKEN_PREFIX, "")).arg(&names.private(RECORD))
}
