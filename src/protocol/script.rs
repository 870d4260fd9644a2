//! The one script that runs every operation, assembled from `lua/`.

use std::sync::LazyLock;

use bytes::Bytes;

pub(crate) struct Script {
    pub source: Bytes,
    pub digest: Bytes,
}

/// The body of the dispatcher's `load`.
macro_rules! modules {
    ($($module:literal),*) => {
        concat!($(
            "if name == '", $module, "' then\n",
            include_str!(concat!("../../lua/", $module, ".lua")),
            "end\n",
        )*)
    };
}

pub(crate) static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    let modules = modules!(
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
    let source = include_str!("../../lua/dispatch.lua")
        .replace("-- script.rs puts the modules here", modules);
    let digest = sha1_smol::Sha1::from(&source).digest().to_string();
    Script { source: source.into(), digest: digest.into() }
});
