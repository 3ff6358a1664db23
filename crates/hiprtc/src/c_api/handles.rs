//! The objects that C holds handles to.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use fatcc_engine::locked;

pub type Handle = usize;

struct Table {
    last: Handle,
    objects: BTreeMap<Handle, Arc<dyn Any + Send + Sync>>,
}

static TABLE: Mutex<Table> = Mutex::new(Table { last: 0, objects: BTreeMap::new() });

pub fn add<T: Send + 'static>(object: T) -> Handle {
    let mut table = locked(&TABLE);
    table.last += 1;
    let handle = table.last;
    table.objects.insert(handle, Arc::new(Mutex::new(object)));
    handle
}

/// Only this object is locked meanwhile, so threads work side by side.
pub fn with<T: Send + 'static, R>(handle: Handle, work: impl FnOnce(&mut T) -> R) -> Option<R> {
    let object = Arc::clone(locked(&TABLE).objects.get(&handle)?);
    Some(work(&mut locked(object.downcast_ref::<Mutex<T>>()?)))
}

pub fn remove<T: 'static>(handle: Handle) -> Option<()> {
    let mut table = locked(&TABLE);
    table.objects.get(&handle)?.downcast_ref::<Mutex<T>>()?;
    table.objects.remove(&handle).map(drop)
}

pub fn survive_forks() {
    thread_local! {
        static HELD: RefCell<Option<MutexGuard<'static, Table>>> = const { RefCell::new(None) };
    }
    extern "C" fn before() {
        HELD.set(Some(locked(&TABLE)));
    }
    extern "C" fn after() {
        HELD.take();
    }
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}
