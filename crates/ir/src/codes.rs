//! LLVM's numbers for blocks, and for the records in each. Releases add to them, and change none.

pub mod block {
    pub const INFO: u64 = 0;
    pub const MODULE: u64 = 8;
    pub const ATTRIBUTE_GROUPS: u64 = 10;
    pub const CONSTANTS: u64 = 11;
    pub const FUNCTION: u64 = 12;
    pub const IDENTIFICATION: u64 = 13;
    pub const METADATA: u64 = 15;
    pub const ATTACHMENTS: u64 = 16;
    pub const METADATA_KINDS: u64 = 22;
    pub const STRINGS: u64 = 23;
}

pub mod module {
    pub const ASSEMBLY: u64 = 4;
    pub const VARIABLE: u64 = 7;
    pub const FUNCTION: u64 = 8;
    pub const SYMBOLS_OFFSET: u64 = 13;
    pub const SOURCE_NAME: u64 = 16;
    pub const HASH: u64 = 17;
}

pub mod constant {
    pub const INTEGER: u64 = 4;
    pub const OLD_ASSEMBLY: [u64; 3] = [18, 23, 28];
    pub const ASSEMBLY: u64 = 30;
}

pub mod metadata {
    pub const FILE: u64 = 16;
    pub const STRINGS: u64 = 35;
}
