//! Generates a large module's code kernel by kernel: from the cache, side by side, or on workers.
//! docs/sharing.md says why that gives the whole module's code.

mod batches;
mod generator;

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use fatbin::Data;
use fatbin::pieces::{self, Piece};
use fatcc_engine::{Digest, Entry, Key, Label, Work, decode, encode, statistics};
use fatcc_ir::{Cut, Kernel};
use fatcc_snapshot::{Event, Fork, Order};
use serde_bytes::ByteBuf;

use self::batches::Timed;
pub(super) use self::generator::{Generator, LLD_OBJECT, Tool};
use crate::bytes::Word;
use crate::explanation::topics;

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
    work.lane.executor.journal.note(&work.action.label, topics::ONE_PIECE, why);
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
    let Event::AtCheckpoint = fork.wait(|_| label.job("cutting").with("into keys"))? else {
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
    let joined = cut.map_err(io::Error::other).and_then(|mut cut| {
        let generator = Generator {
            forker: fork.forker()?,
            subject: &label.subject,
            tool,
            hides_private: cut.hides_private,
        };
        in_pieces(work, &generator, &mut cut, linked_first)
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
    cut: &mut Cut,
    linked_first: &[&[u8]],
) -> io::Result<Data> {
    let (executor, label) = (work.lane.executor, &work.action.label);
    // What has failed once its code was generated would fail again, and cost that time again.
    let failed =
        Key::new("not joined").digest(generator.tool.identity).text(&label.subject).finish();
    if let Ok(why) = executor.cache().get::<String>(failed) {
        return Err(io::Error::other(why.value));
    }
    let joined = gather(work, generator, cut).and_then(|(base, pieces)| {
        let join = || pieces::join(cut, &base.into(), pieces.iter(), linked_first);
        executor
            .journal
            .span("kernels", format_args!("{}: join", label.subject), join)
            .map_err(io::Error::other)
    });
    joined.inspect_err(|why| {
        if why.get_ref().is_some_and(|inner| inner.is::<fatbin::Error>()) {
            let _ = executor.cache().put(failed, &mut Entry::of(why.to_string(), Vec::new()));
        }
    })
}

/// The base's object and the other kernels' pieces, from the cache or newly generated.
fn gather(work: &Work, generator: &Generator, cut: &mut Cut) -> io::Result<(Vec<u8>, Vec<Piece>)> {
    let (executor, cache) = (work.lane.executor, work.lane.executor.cache());
    let key = |key| Key::new("kernel").digest(generator.tool.identity).digest(Digest(key)).finish();
    let stored = |of| zstd::decode_all(&cache.get::<ByteBuf>(key(of)).ok()?.value[..]).ok();
    let store = |of, bytes: &[u8]| {
        cache.put(key(of), &mut Entry::of(ByteBuf::from(zstd::encode_all(bytes, 1)?), Vec::new()))
    };

    let stored_piece =
        |kernel: &Kernel| decode(&stored((!kernel.is_in_base).then(|| kernel.piece_key())?)?).ok();
    let mut pieces: Vec<Option<Timed<Piece>>> = cut.kernels.iter().map(stored_piece).collect();
    let save = |cpu| work.lane.save(&Label { kind: "kernels", ..work.action.label.clone() }, cpu);
    pieces.iter().flatten().map(|&(_, cpu)| cpu).reduce(|sum, cpu| sum + cpu).map(save);
    let weights = || cut.kernels.iter().map(|kernel| kernel.weight);
    let explanation = format!(
        "cut into {} kernels, of which {} are stored; the largest is {}% of the code",
        cut.kernels.len(),
        pieces.iter().flatten().count(),
        weights().max().unwrap_or(0) * 100 / weights().sum::<usize>().max(1),
    );
    if cut.kernels.iter().all(|kernel| kernel.is_in_base) {
        return Err(io::Error::other("all of its kernels belong together"));
    }
    executor.journal.explain(&work.action.label, format_args!("{explanation}"));

    // That a function must not move shows only in its code. A second round then generates it in its place.
    let last_pinned = |cut: &Cut, pieces: &[Option<Timed<Piece>>]| {
        cut.kernels.iter().zip(pieces).rposition(|(kernel, piece)| {
            !kernel.is_in_base && piece.as_ref().is_some_and(|(piece, _)| piece.is_pinned())
        })
    };
    loop {
        if let Some(last) = last_pinned(cut, &pieces) {
            executor.journal.explain(
                &work.action.label,
                format_args!("a called function must not move, so the base grows"),
            );
            cut.widen_base(last);
        }
        let (in_base, stored_base) = (
            Vec::from_iter(cut.kernels.iter().filter(|kernel| kernel.is_in_base)),
            stored(cut.base_key()).and_then(|bytes| decode::<Timed<ByteBuf>>(&bytes).ok()),
        );
        let mut missing = Vec::from_iter(
            cut.kernels
                .iter()
                .zip(&mut pieces)
                .filter(|(kernel, piece)| !kernel.is_in_base && piece.is_none()),
        );
        let (base, mut made) = batches::generate(
            work.lane,
            generator,
            stored_base.is_none().then_some(&in_base),
            missing.iter().map(|&(kernel, _)| kernel).collect(),
        )?;
        let base = base
            .map(|(object, cpu)| (ByteBuf::from(object), cpu))
            .inspect(|base| _ = encode(base).and_then(|bytes| store(cut.base_key(), &bytes)));
        let (base, _) = base.or(stored_base.inspect(|&(_, cpu)| save(cpu))).unwrap_or_default();
        for (kernel, piece) in &mut missing {
            **piece = made.remove(&kernel.name[..]);
            let _ = piece.as_ref().map(|piece| store(kernel.piece_key(), &encode(piece)?));
        }
        if last_pinned(cut, &pieces).is_none() {
            let apart = cut.kernels.iter().zip(pieces).filter(|(kernel, _)| !kernel.is_in_base);
            return Ok((base.into_vec(), apart.filter_map(|(_, piece)| Some(piece?.0)).collect()));
        }
    }
}
