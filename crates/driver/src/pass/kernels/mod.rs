//! Generates a large module's code kernel by kernel: from the cache, side by side, or on workers.
//! docs/kernels.md says why that gives the whole module's code.

mod batches;
mod generator;

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use fatbin::Data;
use fatbin::pieces::{self, Piece};
use fatcc_engine::{Digest, Entry, Key, Work, decode, encode, statistics};
use fatcc_ir::{Cut, Kernel};
use fatcc_snapshot::{Event, Fork, Order};

pub(super) use self::generator::{Generator, LLD_OBJECT, Tool};
use crate::bytes::Word;

/// With fewer, generating the code takes under half a second.
const FEWEST_INSTRUCTIONS: usize = 20_000;
/// Bitcode with fewer bytes has fewer instructions.
pub(super) const FEWEST_BYTES: usize = 2 * FEWEST_INSTRUCTIONS;
/// Those whose source or output has been checked. Earlier ones count resources over the whole module.
const RELEASES: std::ops::RangeInclusive<u32> = 21..=23;
/// How those of LLVM's own options start that tie no kernel to another.
const HARMLESS: [&str; 8] = [
    "amdgpu-early-inline-all",
    "amdgpu-function-calls",
    "amdgpu-internalize-symbols",
    "amdhsa-code-object-version",
    "enable-memcpyopt",
    "inline",
    "pragma-unroll-",
    "unroll-",
];

pub(super) fn knows(release: Option<u32>) -> bool {
    release.is_some_and(|release| RELEASES.contains(&release))
}

/// `options` are those that LLVM itself reads.
pub(super) fn allows<'a>(mut options: impl Iterator<Item = &'a OsStr>) -> bool {
    options.all(|option| {
        let name = option.after("--").or(option.after("-")).unwrap_or_default();
        HARMLESS.iter().any(|known| name.begins(known))
    })
}

pub(super) fn explain_one_piece(work: &Work, why: impl std::fmt::Display) {
    work.lane.executor.journal.explain(&work.action.label, format_args!("in one piece: {why}"));
}

/// The object for the module of `fork`, which waits before code generation and writes its bitcode to
/// `bitcode`. `None` if it had better go on by itself. `linked_first` is for [`pieces::join`].
pub(super) fn generate(
    work: &Work,
    fork: &mut Fork,
    bitcode: &Path,
    tool: Tool,
    linked_first: &[&[u8]],
) -> io::Result<Option<Data>> {
    let (executor, label) = (work.lane.executor, &work.action.label);
    fork.resume(&Order::Describe(FEWEST_INSTRUCTIONS))?;
    let Event::AtCheckpoint = fork.wait(|_| format!("{}: keys of the kernels", label.subject))?
    else {
        return Err(io::Error::other("the tool has not waited"));
    };
    let use_orders = std::mem::take(&mut fork.findings.use_orders);
    if use_orders.is_empty() {
        return Ok(None);
    }
    let module = tool.disguise.put_on(fs_err::read(bitcode)?)?;
    let cut = executor.journal.span("kernels", format_args!("{}: cut", label.subject), || {
        fatcc_ir::cut(&module, &use_orders)
    });
    let joined = cut.map_err(io::Error::other).and_then(|cut| {
        let generator = Generator {
            forker: fork.forker()?,
            subject: &label.subject,
            tool,
            hides_private: cut.hides_private,
        };
        in_pieces(work, &generator, &cut, linked_first)
    });
    if let Err(why) = &joined {
        executor.journal.count(statistics::WITHOUT_SHORTCUT, "code generated in one piece");
        explain_one_piece(work, why);
    }
    Ok(joined.ok())
}

fn in_pieces(
    work: &Work,
    generator: &Generator,
    cut: &Cut,
    linked_first: &[&[u8]],
) -> io::Result<Data> {
    let (executor, label) = (work.lane.executor, &work.action.label);
    let (cache, apart) =
        (executor.cache(), Vec::from_iter(cut.kernels.iter().filter(|kernel| !kernel.is_in_base)));
    if apart.is_empty() {
        return Err(io::Error::other("all of its kernels belong together"));
    }
    // What has failed once its code was generated would fail again, and cost that time again.
    let failed =
        Key::new("not joined").digest(generator.tool.identity).text(&label.subject).finish();
    if let Ok(why) = cache.get::<String>(failed) {
        return Err(io::Error::other(why.value));
    }

    let key = |key| Key::new("kernel").digest(generator.tool.identity).digest(Digest(key)).finish();
    let stored =
        |of| zstd::decode_all(&cache.get::<serde_bytes::ByteBuf>(key(of)).ok()?.value[..]).ok();
    let store = |of, bytes: &[u8]| {
        cache.put(
            key(of),
            &mut Entry::of(serde_bytes::ByteBuf::from(zstd::encode_all(bytes, 1)?), Vec::new()),
        )
    };
    let mut pieces: Vec<Option<Piece>> =
        apart.iter().map(|kernel| decode(&stored(kernel.key)?).ok()).collect();
    let missing: Vec<&Kernel> = apart
        .iter()
        .zip(&pieces)
        .filter(|(_, piece)| piece.is_none())
        .map(|(&kernel, _)| kernel)
        .collect();
    let stored_base = stored(cut.base_key);
    let weights = || cut.kernels.iter().map(|kernel| kernel.weight);
    executor.journal.explain(
        label,
        format_args!(
            "cut into {} kernels, of which {} are stored; the largest is {}% of the code",
            cut.kernels.len(),
            apart.len() - missing.len(),
            weights().max().unwrap_or(0) * 100 / weights().sum::<usize>().max(1),
        ),
    );

    let in_base: Vec<&Kernel> = cut.kernels.iter().filter(|kernel| kernel.is_in_base).collect();
    let mut join = || {
        let (base, mut made) = batches::generate(
            work.lane,
            generator,
            stored_base.is_none().then_some(&in_base),
            missing.clone(),
        )?;
        let base = base
            .inspect(|base| _ = store(cut.base_key, base))
            .or(stored_base.clone())
            .unwrap_or_default();
        for (kernel, piece) in apart.iter().zip(&mut pieces).filter(|(_, piece)| piece.is_none()) {
            *piece = made.remove(&kernel.name[..]);
            let _ = piece.as_ref().map(|piece| store(kernel.key, &encode(piece)?));
        }
        let join = || pieces::join(cut, &base.into(), pieces.iter().flatten(), linked_first);
        executor
            .journal
            .span("kernels", format_args!("{}: join", label.subject), join)
            .map_err(io::Error::other)
    };
    join().inspect_err(|why| {
        if why.get_ref().is_some_and(|inner| inner.is::<fatbin::Error>()) {
            let _ = cache.put(failed, &mut Entry::of(why.to_string(), Vec::new()));
        }
    })
}
