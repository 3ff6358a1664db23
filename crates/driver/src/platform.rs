//! Whose GPUs a command is for.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    #[default]
    Amd,
    Nvidia,
}

impl Platform {
    /// The values of `HIP_PLATFORM` and `HIP_RUNTIME`, and the language of clang's `-x`.
    pub fn names(self) -> [&'static str; 3] {
        match self {
            Self::Amd => ["amd", "rocclr", "hip"],
            Self::Nvidia => ["nvidia", "cuda", "cuda"],
        }
    }
}
