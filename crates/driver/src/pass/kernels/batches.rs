//! Shares the missing kernels out among the slots that are free, or among the workers.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;
use std::thread::{Builder, Scope};
use std::time::Duration;

use fatbin::pieces::{Batch, Piece};
use fatcc_engine::{Lane, Share, Turn, locked, side_by_side};
use fatcc_ir::Kernel;

use super::generator::Generator;

/// In instructions. A batch costs as much as generating about 3,000.
const SMALLEST_BATCH: usize = 8_000;
/// After this many, a job looks again whether a slot has come free.
const LARGEST_BATCH: usize = 400_000;
/// From this time on, a report may name a kernel.
const SLOW_KERNEL: Duration = Duration::from_millis(100);

/// With the CPU time that it has taken. That of a batch is shared out by the kernels' weights.
pub(super) type Timed<T> = (T, Duration);
type Made<'k> = (Option<Timed<Vec<u8>>>, HashMap<&'k [u8], Timed<Piece>>);

struct Queue<'a, 'k> {
    generator: &'a Generator<'a>,
    turn: &'a Turn,
    state: Mutex<State<'a, 'k>>,
}

#[derive(Default)]
struct State<'a, 'k> {
    /// The kernels of the base, until somebody has taken that on.
    base: Option<&'a Vec<&'k Kernel>>,
    /// The heaviest last.
    missing: Vec<&'k Kernel>,
    lanes: usize,
    made: Made<'k>,
    /// The CPU time of all batches.
    cpu: Duration,
    failure: Option<io::Error>,
}

/// The base's object, if its kernels are given, and a piece for each of `missing`.
pub(super) fn generate<'k>(
    lane: &Lane,
    generator: &Generator,
    base: Option<&Vec<&'k Kernel>>,
    mut missing: Vec<&'k Kernel>,
) -> io::Result<Made<'k>> {
    missing.sort_by_key(|kernel| kernel.weight);
    let worth = lane.worth();
    let queue = Queue {
        generator,
        turn: lane.turn,
        state: Mutex::new(State { base, missing, lanes: 1, ..State::default() }),
    };
    if generator.tool.on_worker.is_some() {
        let mut state = locked(&queue.state);
        let batches = Vec::from_iter(std::iter::from_fn(|| state.take(4 * SMALLEST_BATCH)));
        drop(state);
        lane.release_slot();
        let executor = lane.executor;
        side_by_side(&batches, |(is_base, kernels)| {
            queue.run(&Lane::new(executor), *is_base, kernels)
        });
    } else {
        std::thread::scope(|scope| {
            queue.work(lane, scope);
            lane.release_slot();
        });
    }
    let State { made, cpu, failure, .. } = std::mem::take(&mut *locked(&queue.state));
    lane.add_worth((worth + cpu).saturating_sub(lane.worth()));
    failure.map_or(Ok(made), Err)
}

impl<'k> State<'_, 'k> {
    fn weight(&self) -> usize {
        self.missing.iter().chain(self.base.into_iter().flatten()).map(|kernel| kernel.weight).sum()
    }

    /// The next job: whether it is the base, and its kernels, of about this weight.
    fn take(&mut self, wanted: usize) -> Option<(bool, Vec<&'k Kernel>)> {
        if let Some(base) = self.base.take() {
            return Some((true, base.clone()));
        }
        let (mut kernels, mut weight) = (Vec::new(), 0);
        // An object counts the registers of all of its called functions together, so an owner stays alone.
        while let Some(kernel) =
            self.missing.pop_if(|next| weight < wanted && (kernels.is_empty() || !next.is_owner()))
        {
            weight += if kernel.is_owner() { wanted } else { kernel.weight };
            kernels.push(kernel);
        }
        (!kernels.is_empty() && self.failure.is_none()).then_some((false, kernels))
    }
}

impl<'k> Queue<'_, 'k> {
    /// Works until nothing is left, and sets each free slot to work beside it.
    fn work<'s, 'e: 's>(&'s self, lane: &Lane<'e>, scope: &'s Scope<'s, '_>) {
        loop {
            let mut state = locked(&self.state);
            while state.weight() >= (state.lanes + 1) * SMALLEST_BATCH
                && state.lanes <= state.missing.len()
            {
                let start = |helper| {
                    Builder::new().spawn_scoped(scope, move || self.work(&helper, scope)).ok()
                };
                let Some(_) = lane.helper().and_then(start) else { break };
                state.lanes += 1;
            }
            // Ever smaller shares make all lanes end at about the same time.
            let share = (state.weight() / state.lanes).clamp(SMALLEST_BATCH, LARGEST_BATCH);
            let Some((is_base, kernels)) = state.take(share) else { return };
            drop(state);
            self.run(lane, is_base, &kernels);
        }
    }

    fn run(&self, lane: &Lane, is_base: bool, kernels: &[&'k Kernel]) {
        let run = || {
            if self.turn.is_cancelled() {
                return Err(io::Error::other("an earlier job has failed"));
            }
            let sets_apart = !is_base && !self.generator.tool.has_function_sections;
            let own = kernels.iter().flat_map(|kernel| {
                kernel.own_functions.iter().map(|&place| kernel.reaches[place].clone())
            });
            let worth = lane.worth();
            let object =
                self.generator.object(lane, kernels, own.filter(|_| sets_apart).collect())?;
            let (cpu, weight) =
                (lane.worth() - worth, kernels.iter().map(|kernel| kernel.weight).sum::<usize>());
            let share = |kernel: &Kernel| cpu.mul_f64(kernel.weight as f64 / weight.max(1) as f64);
            locked(&self.state).cpu += cpu;
            for kernel in kernels.iter().filter(|kernel| share(kernel) >= SLOW_KERNEL) {
                let (subject, name) =
                    (self.generator.subject.into(), String::from_utf8_lossy(&kernel.name).into());
                lane.executor.journal.add_part(Share { subject, name, cpu: share(kernel) });
            }
            if is_base {
                locked(&self.state).made.0 = Some((object, cpu));
                return Ok(());
            }
            let batch = Batch::parse(&object.into()).map_err(io::Error::other)?;
            let pieces = kernels.iter().map(|kernel| {
                Ok((
                    &kernel.name[..],
                    (batch.piece(kernel, sets_apart).map_err(io::Error::other)?, share(kernel)),
                ))
            });
            let pieces: Vec<_> = pieces.collect::<io::Result<_>>()?;
            locked(&self.state).made.1.extend(pieces);
            Ok(())
        };
        if let Err(failure) = run() {
            locked(&self.state).failure.get_or_insert(failure);
        }
    }
}
