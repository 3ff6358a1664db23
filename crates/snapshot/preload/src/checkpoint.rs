//! Has the tool wait before its optimiser, or before it generates code. If fatcc can get the rest
//! from elsewhere, the tool is stopped; otherwise it goes on, having done nothing twice.
//!
//! clang loads this library as a pass plugin, which adds no pass: being called is all that it needs.

use std::ffi::c_char;

use crate::job::{self, Job};
use crate::llvm::{self, Object};
use crate::protocol::{Generator, Order, Report};
use crate::{complaints, composed, isa_version, module, selection, tables, use_orders};

/// LLVM's `PassPluginLibraryInfo`, which has `N` callbacks that fatcc leaves empty.
#[repr(C)]
struct PluginInfo<const N: usize> {
    interface_version: u32,
    name: *const c_char,
    version: *const c_char,
    register_passes: extern "C" fn(Object),
    unused: [usize; N],
}

extern "C" fn plugin_info<const N: usize>() -> PluginInfo<N> {
    let (name, version) = (c"fatcc".as_ptr(), c"".as_ptr());
    PluginInfo { interface_version: N as u32 + 1, name, version, register_passes, unused: [0; N] }
}

// What the function returns has another size in each version, so the loader asks which one to take.
std::arch::global_asm!(".type llvmGetPassPluginInfo, %gnu_indirect_function");

#[unsafe(export_name = "llvmGetPassPluginInfo")]
extern "C" fn choose_plugin_info() -> *const () {
    match job::plugin_version() {
        1 => plugin_info::<0> as *const (),
        _ => plugin_info::<1> as *const (),
    }
}

extern "C" fn register_passes(_pass_builder: Object) {
    job::aside(|job| {
        let Some(checkpoint) =
            job.request.checkpoint.clone().filter(|_| job.request.generator.is_none())
        else {
            return;
        };
        let Some(module) = module::find(&checkpoint) else { return };
        composed::report(job);
        let write = || module::write(module, &job.bitcode, checkpoint.hides_origin, true);
        // SAFETY: it is a module.
        let alike = unsafe { complaints::watch(module) }.and_then(|()| {
            isa_version::as_first_alike(module, checkpoint.isa_versions.as_ref(), write)
        });
        let Some(alike) = alike else { return };
        job.report(&Report::AlikeVersions(alike));
        job.request.generator =
            matches!(obey(job, module), Order::Optimise).then_some(Generator::Clang);
    });
}

/// Says whether `path` is the file that lld opens before it generates code. It has waited then.
pub fn wait_in_lld(path: &[u8]) -> bool {
    let mut is_it = false;
    job::aside(|job| {
        is_it = matches!(&job.request.generator, Some(Generator::Lld(ending)) if path.ends_with(ending));
        if let Some(module) =
            job.request.checkpoint.as_ref().filter(|_| is_it).and_then(module::find)
        {
            obey(job, module);
        }
    });
    is_it
}

/// Stands in for `llvm::legacy::PassManager::run`, which clang calls to generate code.
#[unsafe(export_name = "_ZN4llvm6legacy11PassManager3runERNS_6ModuleE")]
extern "C" fn generate_code(passes: Object, module: Object) -> bool {
    job::aside(|job| {
        if job.request.generator.take().is_some() {
            obey(job, module);
        }
    });
    // SAFETY: that is the function's type.
    let real = unsafe {
        llvm::hidden::<extern "C" fn(Object, Object) -> bool>(
            c"_ZN4llvm6legacy11PassManager3runERNS_6ModuleE",
        )
    };
    real.map_or_else(|| job::leave(1), |real| real(passes, module))
}

/// Returns the first order to go on.
fn obey(job: &mut Job, module: Object) -> Order {
    let hides_origin =
        job.request.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.hides_origin);
    job.report(&Report::AtCheckpoint(job::used()));
    loop {
        let done = match job.next_order() {
            Order::Repeat(raised) => complaints::repeat(module, &raised),
            Order::Compare { processors, features } => {
                job.report(&Report::Compared(
                    tables::are_equal(module, &processors, &features) == Some(true),
                ));
                Some(())
            }
            Order::Write => module::write(module, &job.bitcode, hides_origin, true),
            Order::Describe(at_least) => {
                use_orders::of(module, at_least).map_or(Some(()), |digests| {
                    job.report(&Report::UseOrders(digests));
                    module::write(module, &job.bitcode, false, false)
                })
            }
            Order::Fork(selection) => match job.fork() {
                Ok(true) => selection::apply(module, &selection),
                _ => continue,
            },
            order => return order,
        };
        done.unwrap_or_else(|| job::leave(1));
        job.report(&Report::AtCheckpoint(job::used()));
    }
}
