//! Tells fatcc when the back end raises a warning. What clang shows of it depends on the source's
//! pragmas and positions. So it is stored as LLVM has raised it, and raised again on a hit.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::job;
use crate::llvm::{Object, Text, function, functions, string};
use crate::protocol::{Complaint, Report};

/// The only pass whose warnings are repeated.
const PASS: &CStr = c"transform-warning";
/// `llvm::LLVMContext::getDiagHandlerPtr`
const HANDLER_OF: &CStr = c"_ZNK4llvm11LLVMContext17getDiagHandlerPtrEv";
/// The place of `handleDiagnostics` in a handler's virtual table, after two destructors.
const HANDLE: usize = 2;
/// A table has these words before its functions.
const HEADER: usize = 2;
const LLVM_DS_WARNING: c_int = 1;

type Handle = extern "C" fn(Object, Object) -> bool;
/// Longer than any release's.
type Table = [usize; HEADER + 12];

struct Originals {
    handle: Handle,
    severity_of: extern "C" fn(Object) -> c_int,
}

static ORIGINALS: OnceLock<Originals> = OnceLock::new();

/// Puts [`handle`] in front of clang's handler. `None` if this LLVM is not as expected.
///
/// # Safety
/// `module` must be an `llvm::Module`.
pub unsafe fn watch(module: Object) -> Option<()> {
    extern "C" fn set_flag(_diagnostic: Object, flag: &mut bool) {
        *flag = true;
    }
    // SAFETY: the types are those of LLVM's functions, and a handler starts with its table's address.
    unsafe {
        let new_context: extern "C" fn() -> Object = function(c"LLVMContextCreate")?;
        let context_of: extern "C" fn(Object) -> Object = function(c"LLVMGetModuleContext")?;
        let handler_of: extern "C" fn(Object) -> *mut *const Handle = function(HANDLER_OF)?;
        let set_callback: extern "C" fn(Object, extern "C" fn(Object, &mut bool), *mut bool) =
            function(c"LLVMContextSetDiagnosticHandler")?;
        let severity_of = function(c"LLVMGetDiagInfoSeverity")?;

        // LLVM's own handler passes a diagnostic on unread, which shows that the place is right.
        let (sample, mut is_called) = (new_context(), false);
        set_callback(sample, set_flag, &raw mut is_called);
        let plain = handler_of(sample);
        (*(*plain).add(HANDLE))(plain.cast(), std::ptr::null_mut());
        is_called.then_some(())?;

        let clangs = handler_of(context_of(module));
        ORIGINALS.set(Originals { handle: *(*clangs).add(HANDLE), severity_of }).ok()?;
        let table = Box::leak(Box::new((*clangs).sub(HEADER).cast::<Table>().read()));
        table[HEADER + HANDLE] = handle as Handle as usize;
        *clangs = table[HEADER..].as_ptr().cast();
    }
    Some(())
}

extern "C" fn handle(handler: Object, diagnostic: Object) -> bool {
    let Some(originals) = ORIGINALS.get() else { return false };
    if (originals.severity_of)(diagnostic) > LLVM_DS_WARNING {
        return (originals.handle)(handler, diagnostic);
    }
    let printed =
        || rustix::fs::fstat(rustix::stdio::stderr()).map_or(0, |status| status.st_size as u64);
    let (before, is_handled) = (printed(), (originals.handle)(handler, diagnostic));
    let complaint = Warnings::find().and_then(|llvm| llvm.read(diagnostic));
    let report = Report::Complained(complaint, printed() - before);
    job::current().iter_mut().for_each(|job| job.report(&report));
    is_handled
}

/// Hands these to the clang that has made `module`.
pub fn repeat(module: Object, complaints: &[Complaint]) -> Option<()> {
    let (llvm, originals) = (Warnings::find()?, ORIGINALS.get()?);
    // SAFETY: that is the function's type.
    let handler_of: extern "C" fn(Object) -> Object = unsafe { function(HANDLER_OF)? };
    let context = (llvm.context)(module);
    for complaint in complaints {
        (originals.handle)(handler_of(context), llvm.make(context, complaint)?.as_mut_ptr().cast());
    }
    Some(())
}

functions!(Warnings {
    context = c"LLVMGetModuleContext": fn(Object) -> Object;
    new_context = c"LLVMContextCreate": fn() -> Object;
    new_module = c"LLVMModuleCreateWithNameInContext": fn(*const c_char, Object) -> Object;
    void = c"LLVMVoidTypeInContext": fn(Object) -> Object;
    function_type = c"LLVMFunctionType": fn(Object, Object, c_int, c_int) -> Object;
    add_function = c"LLVMAddFunction": fn(Object, *const c_char, Object) -> Object;
    add_block = c"LLVMAppendBasicBlockInContext": fn(Object, Object, *const c_char) -> Object;
    name = c"LLVMGetValueName2": fn(Object, &mut usize) -> *const u8;
    new_builder = c"LLVMCreateDIBuilder": fn(Object) -> Object;
    new_file = c"LLVMDIBuilderCreateFile": fn(Object, Text, Text) -> Object;
    folder = c"LLVMDIFileGetDirectory": fn(Object, &mut usize) -> *const u8;
    file_name = c"LLVMDIFileGetFilename": fn(Object, &mut usize) -> *const u8;
    describe = c"LLVMGetDiagInfoDescription": fn(Object) -> *const c_char;
    append = c"_ZN4llvm30DiagnosticInfoOptimizationBase6insertENS_9StringRefE": fn(Object, Text);
});

/// The constructor of `llvm::DiagnosticInfoOptimizationFailure`, as later and earlier releases have it.
const CONSTRUCTORS: [&CStr; 2] = [
    c"_ZN4llvm33DiagnosticInfoOptimizationFailureC1EPKcNS_9StringRefERKNS_18DiagnosticLocationEPKNS_10BasicBlockE",
    c"_ZN4llvm33DiagnosticInfoOptimizationFailureC1EPKcNS_9StringRefERKNS_18DiagnosticLocationEPKNS_5ValueE",
];

/// `llvm::DiagnosticLocation`
#[repr(C)]
#[derive(Clone, Copy)]
struct Location(Object, [u32; 2]);

/// How such an object starts.
#[repr(C)]
#[derive(Clone, Copy)]
struct Head {
    table: usize,
    kind_and_severity: [u8; 8],
    function: Object,
    location: Location,
    pass: *const c_char,
}

impl Warnings {
    /// A diagnostic, with ample room. clang knows its function by the name alone.
    fn make(&self, context: Object, complaint: &Complaint) -> Option<Vec<u128>> {
        type Constructor = extern "C" fn(Object, *const c_char, Text, &Location, Object);
        // SAFETY: that is the type of both.
        let construct =
            CONSTRUCTORS.iter().find_map(|name| unsafe { function::<Constructor>(name) })?;
        let (module, name) =
            ((self.new_module)(c"".as_ptr(), context), CString::new(&complaint.function[..]).ok()?);
        let function = (self.add_function)(
            module,
            name.as_ptr(),
            (self.function_type)((self.void)(context), null_mut(), 0, 0),
        );
        let location = complaint.place.as_ref().map_or(
            Location(null_mut(), [0; 2]),
            |([folder, file], line)| {
                Location(
                    (self.new_file)((self.new_builder)(module), file[..].into(), folder[..].into()),
                    *line,
                )
            },
        );
        let mut room = vec![0u128; 128];
        let block = (self.add_block)(context, function, c"".as_ptr());
        construct(room.as_mut_ptr().cast(), PASS.as_ptr(), b""[..].into(), &location, block);
        (self.append)(room.as_mut_ptr().cast(), complaint.message[..].into());
        Some(room)
    }

    /// `None` unless [`make`](Self::make) can make its like.
    fn read(&self, diagnostic: Object) -> Option<Complaint> {
        static CONTEXT: OnceLock<usize> = OnceLock::new();
        let context = *CONTEXT.get_or_init(|| (self.new_context)() as usize) as Object;
        let known = Complaint {
            function: b"f".into(),
            message: Vec::new(),
            place: Some((Default::default(), [7, 9])),
        };
        // SAFETY: every diagnostic starts with its table. The other fields are read only from one
        // of the sample's class, and followed only if the sample has them where they are expected.
        unsafe {
            let room = self.make(context, &known)?;
            let sample = room.as_ptr().cast::<Head>().read();
            let is_as_expected = sample.location.1 == [7, 9] && sample.pass == PASS.as_ptr();
            (is_as_expected && diagnostic.cast::<usize>().read() == sample.table).then_some(())?;
            let Head { kind_and_severity, function, location: Location(file, line), pass, .. } =
                diagnostic.cast::<Head>().read();
            (kind_and_severity[..5] == sample.kind_and_severity[..5]
                && !pass.is_null()
                && CStr::from_ptr(pass) == PASS)
                .then_some(())?;

            let place = (!file.is_null())
                .then(|| ([string(self.folder, file), string(self.file_name, file)], line));
            let silent =
                Complaint { function: string(self.name, function), message: Vec::new(), place };
            let described =
                |diagnostic: Object| CStr::from_ptr((self.describe)(diagnostic)).to_bytes();
            let message = described(diagnostic)
                .strip_prefix(described(self.make(context, &silent)?.as_mut_ptr().cast()))?;
            // The others come with remarks, which a pragma can make clang show.
            message
                .starts_with(b"loop not unroll")
                .then(|| Complaint { message: message.into(), ..silent })
        }
    }
}
