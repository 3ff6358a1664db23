//! What fatcc and the preloaded library say to each other. Both are built from this file.
//!
//! A connection starts with one byte, which says whether the request needs a survey of the
//! snapshot's memory and carries its descriptors. Then comes a [`Request`], and the fork answers
//! with [`Report`]s. Each of those is its length, in four bytes, and its postcard encoding.

use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::AsFd;

use rustix::net::SendFlags;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The descriptors of a request: its working folder, its three standard streams, a pipe whose
/// closing kills the fork, the contents of its files, and a file for the bitcode.
pub const DESCRIPTORS: usize = 7;
/// Every stand-in for a name has this length, and every real name is shorter.
pub const STAND_IN_LEN: usize = 255;
/// What a stand-in consists of, but for its start.
pub const STAND_IN_FILLER: &str = "fatcc.stand.in.";
/// The first line of the stand-in for the main file. The rest is blank.
pub const FIRST_LINE: &str = "#include\".fatcc-0\"\n";
/// Where its lines start, by which clang's table of them is recognised.
pub const LINE_STARTS: [u32; 4] = [0, FIRST_LINE.len() as u32, 40_009, 70_001];

pub fn stand_in_name() -> String {
    "FATCC.FILE.NAME".to_owned() + &STAND_IN_FILLER.repeat(STAND_IN_LEN / STAND_IN_FILLER.len() - 1)
}

pub fn stand_in_unit_id() -> String {
    "FATCC.UNIT.MARK".to_owned() + &STAND_IN_FILLER.repeat(STAND_IN_LEN / STAND_IN_FILLER.len() - 1)
}

#[derive(Default, Serialize, Deserialize)]
pub struct Request {
    /// Files that exist only for the tool, with their places in the contents.
    pub files: Vec<(Vec<u8>, Range<u64>)>,
    /// For a clang that starts with stand-ins. Its forks remember it.
    pub stand_in: Option<StandIn>,
    /// The version of LLVM's plugin interface. Forks remember it.
    pub plugin_version: Option<u32>,
    /// Identifiers that clang must not have met so far.
    pub unseen: Vec<Vec<u8>>,
    pub source: Option<Source>,
    pub pause: Option<Pause>,
    pub checkpoint: Option<Checkpoint>,
    /// Has the tool wait before it generates code, whether or not it has waited before.
    pub generator: Option<Generator>,
    pub reports_accesses: bool,
    /// Words of which fatcc must know whether the preprocessor has put them together.
    pub watched_words: Vec<Vec<u8>>,
}

/// What clang derives from the stand-ins.
#[derive(Clone, Serialize, Deserialize)]
pub struct StandIn {
    pub unit_hash: String,
    pub checksum: String,
}

/// What takes the stand-ins' place.
#[derive(Serialize, Deserialize)]
pub struct Source {
    pub name: Vec<u8>,
    pub unit_id: Vec<u8>,
    pub checksum: String,
    /// In seconds since 1970, for `__TIMESTAMP__`.
    pub modified: i64,
    /// Its place in the contents.
    pub text: Range<u64>,
    /// Where clang goes on reading.
    pub position: usize,
    /// Whether messages explain it, if clang has numbered the stand-in's lines.
    pub may_be_numbered: bool,
}

/// Makes the fork a snapshot when the tool asks for `trigger`.
#[derive(Serialize, Deserialize)]
pub struct Pause {
    pub trigger: Vec<u8>,
    /// In the abstract namespace.
    pub socket: String,
    /// The snapshot ends when this file is gone, or has not been touched for long.
    pub registration: Vec<u8>,
    /// Whether it also ends when the request's pipe is closed.
    pub is_tied: bool,
}

/// Has clang hand over its bitcode between the front end and the optimiser, and wait for an [`Order`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// These two tell the module from whatever else is in memory.
    pub input: Vec<u8>,
    pub triple: Vec<u8>,
    /// Whether to leave out the source's folder, and clang's numbers for places in the source.
    pub hides_origin: bool,
    /// The device library's numbers for related GPUs, and which of them is this one's.
    pub isa_versions: Option<(Vec<u32>, u32)>,
}

/// What a tool that waits at a checkpoint is to do. After any but the first, it waits again.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Finish,
    /// Runs the optimiser, and waits before code generation.
    Optimise,
    /// Hands over the bitcode as it is now.
    Write,
    /// The same for a module of at least this many instructions, with its lists of uses as digests.
    Describe(usize),
    /// Forks for the request at the socket that follows. The fork waits with only a part of the module.
    Fork(Selection),
    /// Shows what an optimiser has raised for the same bitcode, as this source's pragmas have it.
    Repeat(Vec<Complaint>),
    /// Asks LLVM's tables whether two processors are the same, once both have these features.
    Compare {
        processors: [String; 2],
        features: String,
    },
}

/// Where a tool is seen to begin generating code.
#[derive(Serialize, Deserialize)]
pub enum Generator {
    Clang,
    /// It opens a file with this ending, for `--save-temps`.
    Lld(Vec<u8>),
}

/// The kernels that a module keeps. Its local variables become global, so that relocations name them.
#[derive(Serialize, Deserialize)]
pub struct Selection {
    pub kernels: Vec<Vec<u8>>,
    /// Functions that each get a section, whose alignment then shows whether their code may move.
    pub set_apart: Vec<Vec<u8>>,
    /// With one, each private variable is called this, and then by its position.
    pub private_name: Option<String>,
}

/// The optimiser's warning that it has not done what a pragma asks of a loop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Complaint {
    pub function: Vec<u8>,
    pub message: Vec<u8>,
    /// With debug information: a folder and a file's name, a line and a column.
    pub place: Option<([Vec<u8>; 2], [u32; 2])>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Started {
        pid: i32,
    },
    /// The snapshot cannot stand for the request's text. The fork has done nothing.
    Refused(String),
    Accessed(Access),
    /// With the bytes of memory that it shares with no other process.
    Paused(Used, u64),
    AtCheckpoint(Used),
    /// After the checkpoint, LLVM has given clang a warning or an error, and clang has printed
    /// this many bytes for it. `None` if it cannot be repeated.
    Complained(Option<Complaint>, u64),
    /// Those of the watched words that the preprocessor has made.
    Composed(Vec<Vec<u8>>),
    /// The ISA versions for which the module is the same. Its bitcode has the first.
    AlikeVersions(Vec<u32>),
    Compared(bool),
    /// For each function with a body.
    UseOrders(Vec<u128>),
    Ended(Used, i32),
}

/// What a tool has asked of the world outside it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Access {
    Opened(Vec<u8>, Identity),
    /// It has only asked for the file's status.
    Examined(Vec<u8>, Identity),
    Folder(Vec<u8>, Identity),
    Missed(Vec<u8>),
    Clock,
}

/// A device and an inode.
pub type Identity = (u64, u64);

/// Since the fork, with what the snapshot has spent on that.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Used {
    pub cpu_microseconds: u64,
    pub peak_bytes: u64,
}

/// Appends `message` to `bytes`, as it is sent.
pub fn frame(bytes: &mut Vec<u8>, message: &impl Serialize) -> io::Result<()> {
    let start = bytes.len();
    bytes.extend([0; 4]);
    *bytes = postcard::to_extend(message, std::mem::take(bytes)).map_err(io::Error::other)?;
    let len = (bytes.len() - start - 4) as u32;
    bytes[start..start + 4].copy_from_slice(&len.to_le_bytes());
    Ok(())
}

pub fn send(socket: impl AsFd, mut rest: &[u8]) -> io::Result<()> {
    while !rest.is_empty() {
        let send = || rustix::net::send(&socket, rest, SendFlags::NOSIGNAL);
        rest = &rest[rustix::io::retry_on_intr(send)?..];
    }
    Ok(())
}

pub fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let mut len = [0; 4];
    socket.read_exact(&mut len)?;
    let mut bytes = vec![0; u32::from_le_bytes(len) as usize];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
