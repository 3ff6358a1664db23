//! Chooses the kernels of the *base*: the module with all of its variables, and with only those
//! kernels that it takes to place the functions that no piece can take along.

use super::{Cut, Kernel, Key};

impl Cut {
    pub(super) fn choose_base(&mut self) {
        if let Some(last) = self.kernels.iter().rposition(|kernel| kernel.needs_base) {
            self.widen_base(last);
        }
        // From release 22 on, LLVM pads the end of `.text` only if there is code in it.
        if !self.kernels.iter().any(|kernel| kernel.is_in_base) {
            let first =
                self.kernels.iter_mut().find(|kernel| !kernel.has_comdat || kernel.is_owner());
            first.into_iter().for_each(|kernel| kernel.is_in_base = true);
        }
    }

    /// Has the base generate the functions that the kernels up to `last` are the first to call.
    pub fn widen_base(&mut self, last: usize) {
        // A function's padding depends on where the code before it in its section ends.
        let mut is_before_function = false;
        for kernel in self.kernels[..=last].iter_mut().rev() {
            let brings_function = kernel.needs_base || kernel.is_owner();
            let ends_before = !kernel.has_comdat && std::mem::take(&mut is_before_function);
            kernel.is_in_base |= brings_function || ends_before;
            is_before_function |= brings_function;
        }
    }

    /// Stands for all that the base's object depends on.
    pub fn base_key(&self) -> Key {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.data_key);
        for kernel in self.kernels.iter().filter(|kernel| kernel.is_in_base) {
            hasher.update(&kernel.key);
            kernel.reaches.iter().for_each(|name| _ = hasher.update(blake3::hash(name).as_bytes()));
        }
        hasher.finalize().into()
    }
}

impl Kernel {
    /// Stands for its code together with that of its own functions.
    pub fn piece_key(&self) -> Key {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.key);
        self.own_functions
            .iter()
            .for_each(|&place| _ = hasher.update(&(place as u64).to_le_bytes()));
        hasher.finalize().into()
    }

    /// Whether it has functions of its own.
    pub fn is_owner(&self) -> bool {
        !self.own_functions.is_empty()
    }
}
