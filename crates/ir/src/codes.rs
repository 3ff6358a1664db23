//! LLVM's numbers for blocks, and for the records in each. Releases add to them, and change none.

pub mod block {
    pub const INFO: u64 = 0;
    pub const MODULE: u64 = 8;
    pub const ATTRIBUTE_LISTS: u64 = 9;
    pub const ATTRIBUTE_GROUPS: u64 = 10;
    pub const CONSTANTS: u64 = 11;
    pub const FUNCTION: u64 = 12;
    pub const IDENTIFICATION: u64 = 13;
    pub const VALUE_NAMES: u64 = 14;
    pub const METADATA: u64 = 15;
    pub const ATTACHMENTS: u64 = 16;
    pub const TYPES: u64 = 17;
    pub const BUNDLE_TAGS: u64 = 21;
    pub const METADATA_KINDS: u64 = 22;
    pub const STRINGS: u64 = 23;
    pub const SYNC_SCOPES: u64 = 26;
}

pub mod module {
    pub const VERSION: u64 = 1;
    pub const TRIPLE: u64 = 2;
    pub const DATA_LAYOUT: u64 = 3;
    pub const ASSEMBLY: u64 = 4;
    pub const SECTION_NAME: u64 = 5;
    pub const VARIABLE: u64 = 7;
    pub const FUNCTION: u64 = 8;
    pub const COMDAT: u64 = 12;
    pub const SYMBOLS_OFFSET: u64 = 13;
    pub const SOURCE_NAME: u64 = 16;
    pub const HASH: u64 = 17;
    pub const NAME_HASHES: u64 = 20;
}

pub mod constant {
    pub const SET_TYPE: u64 = 1;
    pub const INTEGER: u64 = 4;
    pub const OLD_ASSEMBLY: [u64; 3] = [18, 23, 28];
    pub const ASSEMBLY: u64 = 30;
}

pub mod metadata {
    pub const VALUE: u64 = 2;
    pub const NODE: u64 = 3;
    pub const NAME: u64 = 4;
    pub const DISTINCT_NODE: u64 = 5;
    pub const NAMED_NODE: u64 = 10;
    pub const FILE: u64 = 16;
    pub const STRINGS: u64 = 35;
    pub const OF_GLOBAL: u64 = 36;
    pub const INDEXES: [u64; 2] = [38, 39];
}

pub mod kind_of_type {
    pub const COUNT: u64 = 1;
    pub const VOID: u64 = 2;
    pub const METADATA: u64 = 16;
    pub const NAME: u64 = 19;
    pub const FUNCTION: u64 = 21;
}

pub mod instruction {
    pub const CALL: u64 = 34;
}
