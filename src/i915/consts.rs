//! Parameters and flags, under the header's names less any `I915_` prefix.

/// Declares the constants, and lists them for the header test.
macro_rules! constants {
    ($($prefix:literal $type:ty { $($name:ident = $value:expr,)* })*) => {
        $($(pub const $name: $type = $value;)*)*

        #[cfg(test)]
        pub(super) const VALUES: &[(&str, u64)] =
            &[$($((concat!($prefix, stringify!($name)), $name as u64),)*)*];
    };
}

constants! {
    "I915_" i32 {
        PARAM_CHIPSET_ID = 4,
        PARAM_HAS_LLC = 17,
        PARAM_REVISION = 32,
        PARAM_SUBSLICE_TOTAL = 33,
        PARAM_EU_TOTAL = 34,
        PARAM_HAS_EXEC_SOFTPIN = 37,
        PARAM_HAS_SCHEDULER = 41,
        PARAM_HAS_EXEC_ASYNC = 43,
        PARAM_HAS_EXEC_FENCE = 44,
        PARAM_HAS_EXEC_BATCH_FIRST = 48,
        PARAM_CS_TIMESTAMP_FREQUENCY = 51,
        PARAM_HAS_USERPTR_PROBE = 56,
    }
    "DRM_I915_" u64 {
        QUERY_TOPOLOGY_INFO = 1,
    }
    "I915_" u32 {
        CONTEXT_CREATE_FLAGS_USE_EXTENSIONS = 1,
        CONTEXT_CREATE_EXT_SETPARAM = 0,
        USERPTR_READ_ONLY = 1,
        USERPTR_PROBE = 2,
        USERPTR_UNSYNCHRONIZED = 1 << 31,
    }
    "I915_" u64 {
        CONTEXT_PARAM_GTT_SIZE = 3,
        CONTEXT_PARAM_PRIORITY = 6,
        CONTEXT_PARAM_RECOVERABLE = 8,
        CONTEXT_PARAM_PERSISTENCE = 0xb,
        EXEC_RING_MASK = 0x3f,
        EXEC_RENDER = 1,
        EXEC_NO_RELOC = 1 << 11,
        EXEC_HANDLE_LUT = 1 << 12,
        EXEC_FENCE_OUT = 1 << 17,
        EXEC_BATCH_FIRST = 1 << 18,
    }
    "" u64 {
        EXEC_OBJECT_WRITE = 1 << 2,
        EXEC_OBJECT_SUPPORTS_48B_ADDRESS = 1 << 3,
        EXEC_OBJECT_PINNED = 1 << 4,
        EXEC_OBJECT_ASYNC = 1 << 6,
    }
}

/// The unit of objects and of pinned addresses.
pub const PAGE_BYTES: u64 = 4096;
