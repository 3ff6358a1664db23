//! The pieces of C++ and HIP from which projects are drawn.

/// In its texts, `@` is a number that keeps its names apart, and `$` a digit that edits change.
pub struct Feature {
    /// This may go into a header.
    pub declared: &'static str,
    /// This goes into the sources that see the declaration.
    pub used: &'static str,
    /// What one of their kernels stores in `int *out`.
    pub value: &'static str,
}

const fn feature(declared: &'static str, used: &'static str, value: &'static str) -> Feature {
    Feature { declared, used, value }
}

/// What the features need beside `gpu.h`.
pub const PRELUDE: &str = r#"#pragma once
#include "gpu.h"
#define __shared__ __attribute__((shared))
#define BOTH __host__ __device__
#define APART __device__ __attribute__((noinline))
#define ONCE dim3{1, 1, 1}, dim3{1, 1, 1}, 0, nullptr
#define JOIN(a, b) a##b
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long, struct ihipStream_t *);
void copy_to(const void *);
int start();
"#;

#[rustfmt::skip]
pub static SOUND: &[Feature] = &[
    // Names that clang numbers as it goes.
    feature("constexpr auto half@ = [](int x) { return x / 2 + $; };",
        "constexpr auto cube@ = [](int x) { return x * x * x + $; };\nint lambdas@(int x) { return half@(x) + cube@(x); }",
        "half@(*out) + cube@(out[1])"),
    feature("template <class F> __global__ void apply@(F f, int *p) { *p = f(*p); }\ninline void launch@(int *p) { apply@<<<ONCE>>>([] __device__(int x) { return x + $; }, p); }",
        "void second@(int *p, int n) { launch@(p); apply@<<<ONCE>>>([=] BOTH(int x) { return x * n + $; }, p); }", "$"),
    feature("static struct { int x; } unnamed@; enum { FIRST@ = $ };\ntemplate <class T> __global__ void take@(T t, int *p) { *p = sizeof t; }",
        "static struct { char y[$ + 1]; } other@;\nvoid pass@(int *p) { take@<<<ONCE>>>(unnamed@, p); take@<<<ONCE>>>(other@, p); take@<<<ONCE>>>(FIRST@, p); }", "FIRST@"),
    feature("namespace { __global__ void hidden@(int *p) { *p = $; } }", "void reveal@(int *p) { hidden@<<<ONCE>>>(p); }", "1"),
    feature("enum { COUNT@ = __COUNTER__ + $ };", "int count@ = __COUNTER__;", "COUNT@ + __COUNTER__"),
    feature("BOTH inline const char *word@(int x) { return x ? \"shared$\" : \"\"; }", "const char *words@[] = {word@(1), \"own$\"};", "word@(*out)[out[1]] + \"abc$\"[out[2]]"),
    feature("struct Default@ { int value = [] { return $; }(); };", "Default@ made@;", "Default@().value"),
    // Templates that are finished at the end of the source.
    feature("template <class T> __device__ int width@() { return $; }\ntemplate <class T = char> __device__ int measure@() { return width@<T>(); }\n__device__ inline int total@() { return measure@(); }",
        "template <> __device__ int width@<char>() { return 1$; }", "total@()"),
    feature("struct Tag@ {};\n__device__ inline int rank(Tag@, long) { return $; }\ntemplate <class T> __device__ int ask@(T tag) { return rank(tag, 0); }\n__device__ inline int asked@() { return ask@(Tag@{}); }",
        "__device__ int rank(Tag@, int) { return 2$; }", "asked@()"),
    feature("template <class T> struct Box@ { T side; template <int> constexpr T area() const;\n  template <> constexpr T area<1>() const { return side + $; }\n  template <> constexpr T area<2>() const { return side * side; } };",
        "int areas@(Box@<int> box) { return box.area<1>() + box.area<2>(); }", "Box@<int>{*out}.area<1>()"),
    feature("template <class T> constexpr int size@ = $;\ntemplate <class T> constexpr int size@<T *> = 8;", "template <> constexpr int size@<char> = 1$;", "size@<char> + size@<int *> + size@<int>"),
    feature("template <int N> __global__ void later@(int *p) { *p = N + $; }\nextern template __global__ void later@<1>(int *);", "template __global__ void later@<1>(int *);", "1"),
    feature("template <class T> struct Pal@ { friend BOTH int pal(Pal@) { return sizeof(T) + $; } };", "int pals@ = pal(Pal@<long>());", "pal(Pal@<short>())"),
    // Device variables.
    feature("static __constant__ int gain@ = $;\ninline void set@() { copy_to(&gain@); }", "void prepare@() { set@(); }", "gain@"),
    feature("inline __device__ int level@ = $;\ninline void raise@() { copy_to(&level@); }", "void raised@() { raise@(); }", "1"),
    feature("static __device__ int idle@[] = {$, 2};", "void *address@() { return idle@; }", "2"),
    feature("template <class T> __device__ T each@ = $;", "void *instance@ = &each@<long>;", "each@<int>++"),
    feature("__attribute__((managed)) int managed@ = $;", "int read@() { return managed@; }", "managed@"),
    feature("__device__ inline int &own@() { static int kept = $; return kept; }", "__device__ int target@; __device__ int *pointer@ = &target@;", "own@()++ + *pointer@"),
    feature("static __global__ void named@() {}", "const char *name@() { return __builtin_get_device_side_mangled_name(named@); }", "$"),
    // Places.
    feature("BOTH inline const char *file@() { return __FILE__; }", "const char *files@[] = {file@(), __FILE__, __BASE_FILE__};", "__LINE__ + file@()[*out]"),
    feature("constexpr int length@ = sizeof __FILE__ + $;", "", "length@ + sizeof __FILE__"),
    feature("BOTH inline int caller@(int line = __builtin_LINE(), const char *file = __builtin_FILE()) { return line + *file; }", "int called@ = caller@();", "caller@()"),
    feature("template <class T> const char *pretty@(T) { return __PRETTY_FUNCTION__; }", "const char *lambda@ = pretty@([] {});", "$"),
    feature("constexpr int depth@ = __INCLUDE_LEVEL__;", "", "depth@"),
    feature("constexpr int base@ = sizeof __BASE_FILE__;", "", "base@"),
    feature("#line 10$ \"made@.in\"\nconstexpr int line@ = __LINE__;", "", "line@"),
    feature("template <class T> constexpr int spelling@(T) { return sizeof __PRETTY_FUNCTION__; }\nconstexpr struct {} nameless@;\nconstexpr int spelt@ = spelling@(nameless@);", "constexpr struct {} mine@;\nconstexpr int own_spelt@ = spelling@(mine@);", "spelt@ + own_spelt@"),
    feature("#define WHERE@ (__builtin_COLUMN() + sizeof __FILE_NAME__ + $)", "const char *saved@ = __TIMESTAMP__;", "WHERE@"),
    // Macros and pragmas that outlast their header.
    feature("#define N@ $\n#pragma push_macro(\"N@\")\n#undef N@\n#define N@ 20", "int pushed@ = N@;\n#pragma pop_macro(\"N@\")", "N@"),
    feature("BOTH inline int twice@(int x) { return x + $; }\n#define twice@(x) (2 * (x))", "#undef twice@", "twice@(*out)"),
    feature("#if JOIN(EX, TRA) > 1\nconstexpr int pasted@ = $;\n#else\nconstexpr int pasted@ = 11;\n#endif", "", "pasted@"),
    feature("#ifndef TILE\n#define TILE $\n#endif", "", "TILE"),
    feature("#if __has_include(<optional.h>)\n#include <optional.h>\n#endif\n#ifndef OPTIONAL\n#define OPTIONAL 1$\n#endif", "", "OPTIONAL"),
    feature("#pragma clang fp contract(off)", "__device__ float a@, b@, c@;", "a@ * b@ + c@"),
    feature("#pragma GCC visibility push(hidden)", "int exported@() { return $; }\n#pragma GCC visibility pop", "1"),
    feature("#pragma pack(2)", "struct Packed@ { char a; int b; } packed@;", "sizeof(Packed@)"),
    feature("#pragma redefine_extname old@ new@\n#pragma weak weak@", "extern \"C\" int old@(), weak@(); int renamed@ = old@() + weak@();", "$"),
    feature("#pragma clang force_cuda_host_device begin\ninline int forced@() { return $; }\n#pragma clang force_cuda_host_device end", "int both@ = forced@();", "forced@()"),
    feature("#pragma clang optimize off\n__device__ inline int slow@(int x) { return x * $; }\n#pragma clang optimize on", "", "slow@(*out)"),
    feature("static int first@ = start() + $;", "static int next@ = start() + first@;", "1"),
    feature("extern \"C++\" {", "}", "$"),
    feature("#pragma clang attribute push(__attribute__((annotate(\"$\"))), apply_to = variable(is_global))", "int noted@;\n#pragma clang attribute pop", "1"),
    feature("#pragma GCC poison banned@\n#ident \"version $\"\n#pragma message(\"note $\")", "", "1"),
    // The side, and the GPU.
    feature("#ifdef __HIP_DEVICE_COMPILE__\nconstexpr int side@ = $;\n#else\nconstexpr int side@ = 1$;\n#endif", "int host_side@ = side@;", "side@"),
    feature("inline int sided@() { return 1; }\n__device__ inline int sided@() { return $; }\nBOTH inline int either@() { return sided@(); }", "int here@ = either@();", "either@()"),
    feature("inline int host_only@() { return $; }\nBOTH inline int unreached@() { return host_only@(); }", "int reached@ = unreached@();", "1"),
    feature("#if defined(__gfx1031__) || defined(__gfx902__) || defined(__gfx1101__) || defined(__gfx1201__)\n#define GPU@ $\n#else\n#define GPU@ 10\n#endif", "", "GPU@"),
    feature("#if defined(__gfx1030__) || defined(__gfx1031__)\n#define FAMILY@ $\n#else\n#define FAMILY@ 10\n#endif", "", "FAMILY@"),
    feature("#if JOIN(__gfx, 1030__) || JOIN(__gfx9, 00__)\n#define JOINED@ $\n#else\n#define JOINED@ 10\n#endif", "", "JOINED@"),
    feature("#ifdef __amdgcn_processor__\n#define PROCESSOR@ __amdgcn_processor__\n#else\n#define PROCESSOR@ \"the host\"\n#endif", "", "PROCESSOR@[*out]"),
    feature("extern \"C\" __device__ float __ocml_sin_f32(float);\nextern \"C\" __device__ int __ockl_wfred_add_i32(int);", "", "__ocml_sin_f32(*out) + __ockl_wfred_add_i32(out[$])"),
    feature("#if GUESS\n#define GUESSED@ $\n#else\n#define GUESSED@ 10\n#endif", "", "GUESSED@"),
    feature("#ifdef __gfx10\\\n31__\n#define SPLIT@ $\n#else\n#define SPLIT@ 10\n#endif", "", "SPLIT@"),
    feature("#if defined(__gfx1030__) || defined(__gfx1031__) && $ || defined(__gfx900__) || defined(__gfx902__) * 0\n#define CHAIN@ 1\n#else\n#define CHAIN@ 2\n#endif", "", "CHAIN@"),
    // What code generation shares between kernels.
    feature("static APART int leaf@(int x) { return x * x + $; }", "static APART int branch@(int x) { return leaf@(x) + leaf@(x + $); }", "branch@(*out) + leaf@(out[1])"),
    feature("template <int N> APART int loop@(int *p) { int sum = 0; for (int i = 0; i < p[N]; i++) sum = sum * p[i] + $; return sum; }", "", "loop@<1>(out) + loop@<$>(out + 1)"),
    feature("template <int N> __global__ void tile@(int *p) { __shared__ int part[N + $]; part[*p] = 1; __builtin_amdgcn_s_barrier(); *p = part[p[1]]; }", "template __global__ void tile@<1$>(int *);", "1"),
    feature("static APART int local@(int x) { __shared__ int part[4$]; return part[x]++; }", "", "local@(*out)"),
    feature("struct Base@ { __device__ virtual int get() { return $; } };", "struct Derived@ : Base@ { __device__ int get() override { return 1$; } };", "(*(Base@ **)out)->get() + Derived@().get()"),
    feature("static APART int again@(int x) { return x < 2 ? $ : again@(x - 1) * again@(x - 2); }", "", "again@(*out)"),
    feature("static __device__ const int table@[] = {1, $, 7, 9};", "__attribute__((amdgpu_flat_work_group_size(1, 64))) __global__ void bounded@(float *p) { *p /= table@[(int)p[$]]; }", "table@[*out]"),
    feature("__device__ inline int pause@() { asm volatile(\"s_nop $\"); return 1; }", "int fence@() { asm volatile(\"nop\"); return $; }", "pause@()"),
    feature("__device__ inline int spelt@() { asm volatile(\".long 0xbf80000$\"); return 1; }", "", "spelt@()"),
    feature("__device__ inline int add@(int *p) { return __atomic_fetch_add(p, 1$, __ATOMIC_RELAXED); }", "", "add@(out) + (_Float16)out[1] / (double)out[2]"),
    feature("__device__ inline int spill@(int *p) { volatile int all[9$]; all[*p] = 1; return all[p[1]]; }", "", "spill@(out)"),
    // Warnings.
    feature("#warning going away $", "#warning mine $", "1"),
    feature("[[deprecated(\"since $\")]] BOTH inline int past@() { return 1; }", "", "past@()"),
    feature("#define OLD@ $\n#pragma clang deprecated(OLD@)", "", "OLD@"),
    feature("template <class T> BOTH int loose@(T x) { int unused; x + $; return x; }", "int loosened@ = loose@(1L);", "loose@(*out)"),
    feature("class Closed@ { int idle; public: int get(); };\nstatic int never@() { return $; }", "int Closed@::get() { return $; }", "1"),
    feature("#pragma clang diagnostic ignored \"-Wunused-value\"", "void discard@(int x) { x + $; }", "1"),
    feature("__device__ inline int walk@(int *p) {\n#pragma unroll\nfor (int i = 0; p[i]; i++) p[i] = p[p[i] + $]; return 1; }", "", "walk@(out)"),
    feature("APART __attribute__((warning(\"avoid $\"))) int shunned@(int *p) { return *p; }", "", "shunned@(out)"),
    feature("#pragma clang diagnostic ignored \"-Wattribute-warning\"\n#pragma clang diagnostic ignored \"-Wframe-larger-than\"", "", "$"),
    feature("#pragma GCC system_header\ninline void quiet@() { int unused; 1 + $; }", "", "1"),
    feature("#pragma clang diagnostic ignored \"-Wpass-failed\"", "", "$"),
];

#[rustfmt::skip]
pub static MISTAKEN: &[Feature] = &[
    feature("inline int here@() { return $; }\nBOTH inline int either@() { return here@(); }", "", "either@()"),
    feature("__device__ inline int there@() { return $; }\nBOTH inline int either@() { return there@(); }", "int call@() { return either@(); }", "1"),
    feature("static int on_host@ = $;", "", "on_host@"),
    feature("template <class T> int member@(T t) { return t.none; }", "int use@ = member@($);", "1"),
    feature("#if defined(__gfx1031__) || defined(__gfx902__)\n#error not for this one\n#endif", "", "1"),
    feature("int broken@ = ;", "", "1"),
    feature("#include \"absent@.h\"", "", "1"),
    feature("namespace open@ {", "", "1"),
    feature("__device__ int undefined@();", "", "undefined@()"),
    feature("__device__ inline int nonsense@() { asm volatile(\"nonsense\"); return 1; }", "", "nonsense@()"),
    feature("", "__global__ void greedy@(int *p) { __shared__ volatile int all[90000]; *p = all[*p]; }", "1"),
];

/// What a source may have before its includes.
pub const LEADS: &[&str] = &[
    "// A licence.\n\n",
    "/* A longer\n   licence. */\n",
    "#define TILE 16\n",
    "#undef EXTRA\n#define EXTRA \\\n  3\n",
    "#ifdef EXTRA\n#include \"prelude.h\"\n#endif\n",
    "#ifdef __HIP_DEVICE_COMPILE__\n#define TILE 2\n#endif\n",
    "#pragma clang diagnostic ignored \"-Wdeprecated-declarations\"\n",
    "#include \"prelude.h\"\n",
    "#pragma once\n",
    "#line 50\n",
    "struct Early;\n",
];
