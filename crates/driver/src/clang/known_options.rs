//! The closed list of `-cc1` options that the shortcuts allow. None of them derives anything from
//! the main file's name, text or unit ID before the source is read. And under these, a folder, a
//! checksum or the unit ID shows in the output as it is, or not at all.

use super::cc1::{Cc1, Cc1Option};
use super::cc1_options::{Class, matches_pattern};
use crate::bytes::Word;

/// A name that ends in `*` is a prefix. `-fno-` counts as `-f`, and `-mno-` as `-m`.
const KNOWN: &str = "
    -triple -aux-triple -target-* -aux-target-* -tune-cpu -mcode-object-version=* -mcmodel=* -mlarge-data-threshold=*
    -main-file-name -cuid=* -resource-dir -isysroot -nostdinc++ -nostdsysteminc -nobuiltininc -nogpulib --no-offloadlib -dumpdir
    -c-isystem -objc-isystem -objcxx-isystem -source-date-epoch -undef -pthread --offload-new-driver

    -W* -R* -w -pedantic -pedantic-errors -ferror-limit -fmessage-length=* -fcaret-diagnostics* -fshow-column
    -ftemplate-backtrace-limit* -fmacro-backtrace-limit* -fconstexpr-backtrace-limit* -fdiagnostics-show-option
    -fdiagnostics-show-template-tree -felide-type -fspell-checking* -fansi-escape-codes -fshow-overloads=*
    -fdiagnostics-hotness-threshold=* --system-header-prefix* --no-system-header-prefix*

    -std=* --std=* -fgnuc-version=* -fdeprecated-macro -fcxx-exceptions -fexceptions -exception-model=* -frtti -fsized-deallocation
    -faligned-allocation -fchar8_t -fsigned-char -fthreadsafe-statics -fuse-cxa-atexit -fbuiltin* -ffreestanding
    -fskip-odr-check-in-gmf -fgnu-keywords -foperator-names -faccess-control -felide-constructors -fshort-enums
    -ftemplate-depth* -fconstexpr-depth* -fconstexpr-steps* -fbracket-depth* -fclang-abi-compat=* -fdeclspec
    -fms-extensions -fcoroutines* -fimplicit-modules -frelaxed-template-template-args -flax-vector-conversions=*
    -fenable-matrix -fnative-half-* -fallow-half-arguments-and-returns -fwrapv* -fopaque-pointers -opaque-pointers
    -no-opaque-pointers -fexperimental-library -fasm -fdollars-in-identifiers -fstrict-* -fdelete-null-pointer-checks

    -fcuda-is-device -fcuda-allow-variadic-functions -fcuda-approx-transcendentals -fcuda-short-ptr -fcuda-prec-sqrt
    -fgpu-rdc -fgpu-approx-transcendentals -fgpu-flush-denormals-to-zero -fgpu-defer-diag -fgpu-default-stream=*
    -fgpu-exclude-wrong-side-overloads -fhip-new-launch-api -fhip-fp32-correctly-rounded-divide-sqrt -fhip-kernel-arg-name
    -foffload-uniform-block -foffload-implicit-host-device-templates -fconvergent-functions -munsafe-fp-atomics
    -fatomic-* -mprintf-kind=* -mamdgpu-ieee -fapply-global-visibility-to-externs

    -flto=* -flto-unit -O* -disable-free -clear-ast-before-backend -disable-llvm-verifier -discard-value-names -vectorize-loops -vectorize-slp
    -funroll-loops -floop-interchange -finline* -fjump-tables -relaxed-aliasing -pointer-tbaa -no-pointer-tbaa
    -no-struct-path-tbaa -fmerge-all-constants -ffinite-loops -fcommon -fplt -fautolink -fident -faddrsig -fverbose-asm
    -fintegrated-as -no-integrated-as -mrelax-all -mrelax-relocations=* --mrelax-relocations -mnoexecstack -mconstructor-aliases
    -mrelocation-model -pic-level -pic-is-pie -static-define -fsemantic-interposition -fhalf-no-semantic-interposition
    -fdirect-access-external-data -ftls-model=* -fvisibility* -ffunction-sections -fdata-sections -funique-section-names
    -mframe-pointer=* -funwind-tables=* -fuse-init-array -disable-red-zone -mprefer-vector-width=* -function-alignment
    -stack-protector -stack-protector-buffer-size -fstack-clash-protection -fcf-protection* -mbranch-target-enforce
    -msign-return-address* -ftrivial-auto-var-init=* -fzero-call-used-regs=* -fwarn-stack-size=* -fmv

    -ffp-* -fmath-errno -frounding-math -ffast-math -ffinite-math-only -fapprox-func -fsigned-zeros -freciprocal-math
    -funsafe-math-optimizations -menable-* -mreassociate -fdenormal-fp-math* -complex-range=* -fcomplex-arithmetic=*
    -fcx-limited-range -ffloat16-excess-precision=* -fbfloat16-excess-precision=* -mlong-double-*

    -debug-info-kind=* -dwarf-version=* -debugger-tuning=* -fdebug-compilation-dir* -fcoverage-compilation-dir*
    -fdebug-prefix-map=* -fmacro-prefix-map=* -fcoverage-prefix-map=* -ffile-reproducible -gno-column-info
    -gkey-instructions -gheterogeneous-dwarf* -debug-forward-template-params -fdwarf-directory-asm -fdwarf2-cfi-asm
";

/// The starts of those values of `-mllvm` that only tune the optimiser or the code generator.
const KNOWN_FOR_LLVM: [&str; 14] = [
    "amdhsa-code-object-version=",
    "enable-memcpyopt-without-libcalls",
    "amdgpu-",
    "nvptx-",
    "inline",
    "unroll-",
    "pragma-unroll-",
    "enable-post-misched",
    "greedy-",
    "lsr-",
    "slp-",
    "vectorize-",
    "generate-arange-section",
    "treat-scalable-fixed-error-as-warning",
];

/// The first option that is not on the list.
pub(crate) fn first_unknown(cc1: &Cc1) -> Option<&Cc1Option> {
    cc1.options.iter().find(|option| !is_known(cc1, option))
}

fn is_known(cc1: &Cc1, option: &Cc1Option) -> bool {
    if !matches!(option.class, Class::Other | Class::UnitName) {
        return true;
    }
    if option.name == "-mllvm" {
        let value = option.value().after("--").or(option.value().after("-")).unwrap_or_default();
        return KNOWN_FOR_LLVM.iter().any(|start| value.begins(start));
    }
    // A map that reaches into the file's name would not apply to the stand-in's.
    if let Some((old, _)) = option
        .value()
        .around(b'=')
        .filter(|_| crate::bytes::contains(option.name.bytes(), "-prefix-map="))
    {
        let folder_len =
            cc1.input().bytes().len() - cc1.input().file_name().unwrap_or_default().len();
        if old.len() > folder_len && cc1.input().bytes().starts_with(old.bytes()) {
            return false;
        }
    }
    let name = match option.name.bytes() {
        [b'-', kind @ (b'f' | b'm'), b'n', b'o', b'-', rest @ ..] => {
            [&[b'-', *kind], rest].concat()
        }
        name => name.to_vec(),
    };
    KNOWN.split_ascii_whitespace().any(|pattern| matches_pattern(&name, pattern))
}
