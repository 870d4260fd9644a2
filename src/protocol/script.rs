//! The one script that runs every operation, assembled from `lua/`.

use std::sync::LazyLock;

use bytes::Bytes;

pub(crate) struct Script {
    pub source: Bytes,
    pub digest: Bytes,
}

/// The body of a function that runs the file that `name` stands for.
macro_rules! modules {
    ($($module:literal),*) => {
        concat!($(
            "if name == '", $module, "' then\n",
            include_str!(concat!("../../lua/", $module, ".lua")),
            "end\n",
        )*)
    };
}

const MARK: &str = "-- script.rs puts the modules here";

pub(crate) static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    let modules = modules!(
        "take",
        "publish",
        "unheard",
        "announce",
        "hear",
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
        "add",
        "offer",
        "timestamp",
        "timestamp_rest",
        "semaphore",
        "semaphore_rest",
        "permits",
        "permits_rest",
        "latch",
        "apart"
    );
    let parts = modules!("take", "publish", "unheard", "modules").replace(MARK, modules);
    let source = include_str!("../../lua/dispatch.lua").replace(MARK, &parts);
    let digest = sha1_smol::Sha1::from(&source).digest().to_string();
    Script { source: source.into(), digest: digest.into() }
});
