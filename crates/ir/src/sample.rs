//! Small modules for the tests, written without LLVM.

use crate::MAGIC;
use crate::codes::{block, constant, instruction, kind_of_type, module};

/// A kernel that stores a number in one of the variables, and may call the one function.
#[derive(Clone, Debug, PartialEq)]
pub struct SampleKernel {
    pub name: String,
    pub number: u64,
    pub variable: usize,
    pub calls: bool,
}

#[derive(Default)]
struct Stream {
    bits: Vec<bool>,
}

const WIDTH: u32 = 4;
// The sample's types.
const VOID: u64 = 0;
const INTEGER: u64 = 1;
const SIGNATURE: u64 = 2;

impl Stream {
    fn fixed(&mut self, value: u64, width: u32) {
        self.bits.extend((0..width).map(|bit| value >> bit & 1 == 1));
    }

    fn variable(&mut self, value: u64, width: u32) {
        let rest = value >> (width - 1);
        self.fixed(value & ((1 << (width - 1)) - 1) | u64::from(rest > 0) << (width - 1), width);
        if rest > 0 {
            self.variable(rest, width);
        }
    }

    fn align(&mut self) {
        self.bits.resize(self.bits.len().next_multiple_of(32), false);
    }

    fn record(&mut self, code: u64, values: &[u64]) {
        self.fixed(3, WIDTH);
        [code, values.len() as u64].iter().chain(values).for_each(|&value| self.variable(value, 6));
    }

    fn block(&mut self, outer_width: u32, kind: u64, fill: impl FnOnce(&mut Self)) {
        let mut inner = Self::default();
        fill(&mut inner);
        inner.fixed(0, WIDTH);
        inner.align();
        self.fixed(1, outer_width);
        self.variable(kind, 8);
        self.variable(WIDTH.into(), 4);
        self.align();
        self.fixed(inner.bits.len() as u64 / 32, 32);
        self.bits.extend(inner.bits);
    }

    /// An abbreviation of a literal code and a blob, and a record that uses it.
    fn blob(&mut self, bytes: &[u8]) {
        [(2, WIDTH), (2, 5), (1, 1), (1, 8), (0, 1), (5, 3), (4, WIDTH)]
            .into_iter()
            .for_each(|(value, width)| self.fixed(value, width));
        self.variable(bytes.len() as u64, 6);
        self.align();
        bytes.iter().for_each(|&byte| self.fixed(byte.into(), 8));
        self.align();
    }

    fn body(&mut self, kernel: &SampleKernel, [variables, globals]: [u64; 2]) {
        self.record(1, &[1]);
        self.block(WIDTH, block::CONSTANTS, |constants| {
            constants.record(constant::SET_TYPE, &[INTEGER]);
            constants.record(constant::INTEGER, &[kernel.number << 1]);
        });
        let next = globals + 1;
        self.record(44, &[next - kernel.variable as u64, 1, 3, 0]);
        if kernel.calls {
            self.record(instruction::CALL, &[0, 1 << 15, SIGNATURE, next - variables]);
        }
        self.record(10, &[]);
    }
}

/// With these external variables, these kernels, and an internal function if one of them calls it.
pub fn sample(processor: &str, variables: &[&str], kernels: &[SampleKernel]) -> Vec<u8> {
    let (mut names, mut file) = (Vec::new(), Stream::default());
    let has_function = kernels.iter().any(|kernel| kernel.calls);
    let mut symbol = |stream: &mut Stream, code: u64, name: &str, fields: &[u64]| {
        stream.record(code, &[&[names.len() as u64, name.len() as u64], fields].concat());
        names.extend(name.bytes());
    };
    let characters = |text: &str| Vec::from_iter(text.bytes().map(u64::from));
    file.block(2, block::IDENTIFICATION, |block| block.record(1, &characters("LLVM21.1.0")));
    file.block(2, block::MODULE, |all| {
        all.block(WIDTH, block::TYPES, |types| {
            types.record(kind_of_type::VOID, &[]);
            types.record(7, &[32]);
            types.record(kind_of_type::FUNCTION, &[0, VOID]);
        });
        let group =
            [vec![1, u32::MAX.into(), 4], characters(&format!("target-cpu\0{processor}\0"))]
                .concat();
        all.block(WIDTH, block::ATTRIBUTE_GROUPS, |groups| groups.record(3, &group));
        all.block(WIDTH, block::ATTRIBUTE_LISTS, |lists| lists.record(2, &[1]));
        variables
            .iter()
            .for_each(|name| symbol(all, module::VARIABLE, name, &[INTEGER, 6, 0, 0, 3]));
        has_function.then(|| symbol(all, module::FUNCTION, "called", &[SIGNATURE, 0, 0, 3, 1]));
        kernels.iter().for_each(|kernel| {
            symbol(all, module::FUNCTION, &kernel.name, &[SIGNATURE, 91, 0, 0, 1])
        });
        has_function.then(|| all.block(WIDTH, block::FUNCTION, |body| body.record(10, &[])));
        let counts = [variables.len(), variables.len() + usize::from(has_function) + kernels.len()]
            .map(|count| count as u64);
        kernels
            .iter()
            .for_each(|kernel| all.block(WIDTH, block::FUNCTION, |body| body.body(kernel, counts)));
    });
    file.block(2, block::STRINGS, |strings| strings.blob(&names));
    let bytes = file
        .bits
        .chunks(8)
        .map(|bits| bits.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit)));
    MAGIC.iter().copied().chain(bytes).collect()
}
