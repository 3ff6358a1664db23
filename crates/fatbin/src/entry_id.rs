use std::fmt;

/// The name of a bundle entry: `kind-arch-vendor-os-environment-target`.
///
/// LLVM's releases spell the same entry in several ways. All of them parse to the same value, and
/// [`Display`](fmt::Display) gives the spelling of LLVM 17 and later, which the runtime requires.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EntryId {
    /// `host`, `hip`, `hipv4`, `hcc` or `openmp`.
    pub kind: String,
    /// The target triple with four fields, of which the last may be empty.
    pub triple: String,
    /// The target ID as it was written; empty for the host.
    pub target: String,
}

impl EntryId {
    /// Parses an ID, or returns `None` if it has no kind and triple.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.splitn(5, '-');
        let [kind, arch, vendor, os] = [(); 4].map(|()| fields.next());
        let (kind, arch, vendor, os) = (kind?, arch?, vendor?, os?);
        let rest = fields.next().unwrap_or_default();
        // Target IDs contain dashes themselves, so only the first word tells whether the
        // environment field was left out.
        let (environment, target) =
            if ["gfx", "sm_", "compute_", "amdgcnspirv"].iter().any(|p| rest.starts_with(p)) {
                ("", rest)
            } else {
                rest.split_once('-').unwrap_or((rest, ""))
            };
        let environment = if os == "amdhsa" { "" } else { environment };
        (!kind.is_empty() && !arch.is_empty()).then(|| Self {
            kind: kind.to_owned(),
            triple: format!("{arch}-{vendor}-{os}-{environment}"),
            target: target.to_owned(),
        })
    }

    /// Whether this is the host's entry.
    pub fn is_host(&self) -> bool {
        self.kind == "host"
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.kind, self.triple, self.target)
    }
}
