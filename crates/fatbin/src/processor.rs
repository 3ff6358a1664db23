/// An AMD GPU that LLVM 15 to 23 can compile for, or a generic target that stands for several.
#[derive(Debug, PartialEq, Eq)]
pub struct Processor {
    /// The name in a target ID, such as `gfx90a`.
    pub name: &'static str,
    /// The low byte of a code object's `e_flags`.
    pub machine: u8,
    /// Whether code can be built for `xnack` on or off.
    pub has_xnack: bool,
    /// Whether code can be built for `sramecc` on or off.
    pub has_sramecc: bool,
    /// The generic target whose code also runs on this processor.
    pub generic: Option<&'static str>,
}

const NONE: (bool, bool) = (false, false);
const XNACK: (bool, bool) = (true, false);
const BOTH: (bool, bool) = (true, true);

const fn row(
    name: &'static str,
    machine: u8,
    (has_xnack, has_sramecc): (bool, bool),
    generic: Option<&'static str>,
) -> Processor {
    Processor { name, machine, has_xnack, has_sramecc, generic }
}

const GFX9: Option<&str> = Some("gfx9-generic");
const GFX9_4: Option<&str> = Some("gfx9-4-generic");
const GFX10_1: Option<&str> = Some("gfx10-1-generic");
const GFX10_3: Option<&str> = Some("gfx10-3-generic");
const GFX11: Option<&str> = Some("gfx11-generic");
const GFX11_7: Option<&str> = Some("gfx11-7-generic");
const GFX12: Option<&str> = Some("gfx12-generic");
const GFX12_5: Option<&str> = Some("gfx12-5-generic");
const GFX13: Option<&str> = Some("gfx13-generic");

static PROCESSORS: &[Processor] = &[
    row("gfx600", 0x20, NONE, None),
    row("gfx601", 0x21, NONE, None),
    row("gfx602", 0x3a, NONE, None),
    row("gfx700", 0x22, NONE, None),
    row("gfx701", 0x23, NONE, None),
    row("gfx702", 0x24, NONE, None),
    row("gfx703", 0x25, NONE, None),
    row("gfx704", 0x26, NONE, None),
    row("gfx705", 0x3b, NONE, None),
    row("gfx801", 0x28, XNACK, None),
    row("gfx802", 0x29, NONE, None),
    row("gfx803", 0x2a, NONE, None),
    row("gfx805", 0x3c, NONE, None),
    row("gfx810", 0x2b, XNACK, None),
    row("gfx900", 0x2c, XNACK, GFX9),
    row("gfx902", 0x2d, XNACK, GFX9),
    row("gfx904", 0x2e, XNACK, GFX9),
    row("gfx906", 0x2f, BOTH, GFX9),
    row("gfx908", 0x30, BOTH, None),
    row("gfx909", 0x31, XNACK, GFX9),
    row("gfx90a", 0x3f, BOTH, None),
    row("gfx90c", 0x32, XNACK, GFX9),
    row("gfx940", 0x40, BOTH, None),
    row("gfx941", 0x4b, BOTH, None),
    row("gfx942", 0x4c, BOTH, GFX9_4),
    row("gfx950", 0x4f, BOTH, GFX9_4),
    row("gfx1010", 0x33, XNACK, GFX10_1),
    row("gfx1011", 0x34, XNACK, GFX10_1),
    row("gfx1012", 0x35, XNACK, GFX10_1),
    row("gfx1013", 0x42, XNACK, GFX10_1),
    row("gfx1030", 0x36, NONE, GFX10_3),
    row("gfx1031", 0x37, NONE, GFX10_3),
    row("gfx1032", 0x38, NONE, GFX10_3),
    row("gfx1033", 0x39, NONE, GFX10_3),
    row("gfx1034", 0x3e, NONE, GFX10_3),
    row("gfx1035", 0x3d, NONE, GFX10_3),
    row("gfx1036", 0x45, NONE, GFX10_3),
    row("gfx1100", 0x41, NONE, GFX11),
    row("gfx1101", 0x46, NONE, GFX11),
    row("gfx1102", 0x47, NONE, GFX11),
    row("gfx1103", 0x44, NONE, GFX11),
    row("gfx1150", 0x43, NONE, GFX11),
    row("gfx1151", 0x4a, NONE, GFX11),
    row("gfx1152", 0x55, NONE, GFX11),
    row("gfx1153", 0x58, NONE, GFX11),
    row("gfx1154", 0x57, NONE, GFX11),
    row("gfx1170", 0x5d, NONE, GFX11_7),
    row("gfx1171", 0x5e, NONE, GFX11_7),
    row("gfx1172", 0x5c, NONE, GFX11_7),
    row("gfx1200", 0x48, NONE, GFX12),
    row("gfx1201", 0x4e, NONE, GFX12),
    row("gfx1250", 0x49, BOTH, GFX12_5),
    row("gfx1251", 0x5a, BOTH, GFX12_5),
    row("gfx1310", 0x50, NONE, GFX13),
    row("gfx9-generic", 0x51, XNACK, None),
    row("gfx9-4-generic", 0x5f, BOTH, None),
    row("gfx10-1-generic", 0x52, XNACK, None),
    row("gfx10-3-generic", 0x53, NONE, None),
    row("gfx11-generic", 0x54, NONE, None),
    row("gfx11-7-generic", 0x62, NONE, None),
    row("gfx12-generic", 0x59, NONE, None),
    row("gfx12-5-generic", 0x5b, BOTH, None),
    row("gfx13-generic", 0x63, NONE, None),
];

impl Processor {
    /// Every known processor, oldest first, then the generic targets.
    pub fn all() -> &'static [Processor] {
        PROCESSORS
    }

    /// The processor with exactly this name.
    pub fn named(name: &str) -> Option<&'static Processor> {
        PROCESSORS.iter().find(|processor| processor.name == name)
    }

    /// The processor that a mistyped name most likely stands for, if any is close.
    pub fn closest(name: &str) -> Option<&'static Processor> {
        let typed = name.to_ascii_lowercase().replace('_', "-");
        let typed = if typed.starts_with(|c: char| c.is_ascii_digit()) {
            format!("gfx{typed}")
        } else {
            typed
        };
        // Of equally close names, one that merely reorders the characters is the likeliest.
        let strangers = |name: &str| name.chars().filter(|&c| !typed.contains(c)).count();
        let distance = |name: &str| strsim::damerau_levenshtein(&typed, name);
        PROCESSORS
            .iter()
            .filter(|processor| distance(processor.name) <= 2)
            .min_by_key(|processor| (distance(processor.name), strangers(processor.name)))
    }
}
