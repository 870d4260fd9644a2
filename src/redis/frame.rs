//! Reads the parts of a reply.

pub(super) use fred::types::Resp3Frame as Frame;

/// A string or number, as text.
pub(super) fn text(frame: &Frame) -> Option<String> {
    match frame {
        Frame::BlobString { data, .. } | Frame::SimpleString { data, .. } => {
            Some(String::from_utf8_lossy(data).into_owned())
        }
        Frame::Number { data, .. } => Some(data.to_string()),
        _ => None,
    }
}

pub(super) fn number<T: TryFrom<i64>>(frame: &Frame) -> Option<T> {
    match frame {
        Frame::Number { data, .. } => Some(*data),
        _ => text(frame)?.parse().ok(),
    }
    .and_then(|number| T::try_from(number).ok())
}

/// The items of an array; none for anything else.
pub(super) fn items(frame: &Frame) -> &[Frame] {
    match frame {
        Frame::Array { data, .. } => data,
        _ => &[],
    }
}

/// A value in an array of names and values.
pub(super) fn entry(frame: &Frame, name: &str) -> Option<String> {
    let mut pairs = items(frame).as_chunks().0.iter();
    let [_, value] = pairs.find(|[key, _]| text(key).as_deref() == Some(name))?;
    text(value)
}

/// A value in `INFO`'s lines of `name:value`.
pub(crate) fn field<'t>(info: &'t str, name: &str) -> Option<&'t str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}
