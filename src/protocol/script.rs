//! The one script that runs every operation, assembled from `lua/`.

use std::sync::LazyLock;

use bytes::Bytes;

pub(crate) struct Script {
    pub source: Bytes,
    pub digest: Bytes,
}

macro_rules! source {
    ($($module:literal),*) => {
        concat!(
            "return (function(...)\n", include_str!("../../lua/dispatch.lua"), "end)(function(name)\n",
            $(
                "if name == '", $module, "' then return function(...)\n",
                include_str!(concat!("../../lua/", $module, ".lua")),
                "end end\n",
            )*
            "end)\n"
        )
    };
}

pub(crate) static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    let source = source!(
        "take",
        "announce",
        "lock",
        "core",
        "shape",
        "holder",
        "query",
        "inspect",
        "fenced",
        "fair",
        "queue",
        "rw",
        "now",
        "number",
        "once",
        "counter",
        "timestamp",
        "timestamp_rest",
        "semaphore",
        "semaphore_rest",
        "permits",
        "permits_rest",
        "latch"
    );
    let digest = sha1_smol::Sha1::from(source).digest().to_string();
    Script { source: Bytes::from_static(source.as_bytes()), digest: digest.into() }
});
