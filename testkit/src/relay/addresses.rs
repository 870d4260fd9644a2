//! Making servers appear to live at the relay's ports.

use std::collections::HashMap;

/// Whether the reply to `command` may name nodes.
pub(super) fn named_in_reply_to(command: &[u8]) -> bool {
    [&b"CLUSTER"[..], b"SENTINEL", b"ROLE", b"INFO"]
        .iter()
        .any(|name| command.eq_ignore_ascii_case(name))
}

/// Replaces each server's port in `frame`. All ports have five digits, so no length changes.
pub(super) fn rewrite(frame: &mut [u8], ports: &HashMap<u16, u16>) {
    // `$` and `*` start lengths, and stay attached so that those never parse as ports.
    for word in frame.split_mut(|&byte| !(byte.is_ascii_alphanumeric() || b"$*".contains(&byte))) {
        let port = str::from_utf8(word)
            .ok()
            .filter(|text| text.len() == 5)
            .and_then(|text| text.parse().ok());
        if let Some(entrance) = port.and_then(|port: u16| ports.get(&port)) {
            word.copy_from_slice(entrance.to_string().as_bytes());
        }
    }
}
