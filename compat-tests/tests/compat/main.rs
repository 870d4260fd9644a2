//! This library and stock Redisson on the same keys, for every supported version.

/// Makes each function a module of tests, one for each Redisson version from the one given.
macro_rules! for_versions {
    ($($test:ident),+ $(,)?) => { $(for_versions!(@each $test: v3_11 V3_11, v3_21 V3_21, v4_9 V4_9);)+ };
    (from V3_21: $($test:ident),+ $(,)?) => { $(for_versions!(@each $test: v3_21 V3_21, v4_9 V4_9);)+ };
    (@each $test:ident: $($name:ident $version:ident),+) => {
        mod $test {
            $(#[test]
            fn $name() {
                super::$test(compat_tests::Redisson::$version);
            })+
        }
    };
}

mod adoption;
mod crash;
mod differential;
mod fair;
mod fenced;
mod group;
mod inspection;
mod last_release;
mod locks;
mod multi;
mod on_call;
mod proxy;
mod read_write;
mod support;
mod synchronizers;
mod timestamp;
mod topologies;
mod wake_up;
