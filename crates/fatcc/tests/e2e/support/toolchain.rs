use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{Cmd, Project, Run};

/// A clang that fatcc accepts, and what it takes to run it without fatcc.
pub struct Toolchain {
    pub bin: PathBuf,
    pub version: u32,
    pub device_libraries: PathBuf,
    pub options: Vec<String>,
}

/// The one that fatcc finds by itself.
pub fn toolchain() -> &'static Toolchain {
    static FOUND: OnceLock<Toolchain> = OnceLock::new();
    FOUND.get_or_init(|| Toolchain::chosen_by(|command| command))
}

impl Toolchain {
    pub fn chosen_by(prepare: impl Fn(Cmd) -> Cmd) -> Self {
        let plan = prepare(Project::new().fatcc("-### --offload-arch=gfx906 -c k.hip")).ok().stderr;
        let line = plan.lines().find(|line| line.contains("-cc1")).unwrap();
        let words: Vec<&str> = line.split('"').skip(1).step_by(2).collect();
        let after = |option: &str| {
            Path::new(words[words.iter().position(|word| *word == option).unwrap() + 1])
        };
        let resources = after("-resource-dir").file_name().unwrap().to_str().unwrap();
        let version = resources.split('.').next().unwrap().parse().unwrap();
        let device_libraries = after("-mlink-builtin-bitcode").parent().unwrap().to_owned();

        let mut options = vec![
            "--rocm-path=/usr".into(),
            format!("--hip-device-lib-path={}", device_libraries.display()),
        ];
        if version < 17 {
            options.push("--hip-version=5.2.21153".into());
        }
        if version >= 20 && !device_libraries.join("oclc_abi_version_600.bc").exists() {
            options.push("-mcode-object-version=5".into());
        }
        Self {
            bin: Path::new(words[0]).parent().unwrap().into(),
            version,
            device_libraries,
            options,
        }
    }

    pub fn release(version: u32) -> Self {
        Self::chosen_by(|command| command.env("FATCC_CLANG", format!("clang++-{version}")))
    }

    /// Makes fatcc use it.
    pub fn chosen(&self, command: Cmd) -> Cmd {
        command.env("FATCC_CLANG", self.bin.join("clang++")).env("CPATH", super::OLD_HIP)
    }

    /// Every clang of the distribution that can use the installed device libraries.
    pub fn all() -> Vec<Self> {
        let paths = (toolchain().version..=23)
            .map(|version| PathBuf::from(format!("/usr/lib/llvm-{version}/bin/clang++")));
        let complete = paths.filter(|clang| clang.exists() && clang.with_file_name("lld").exists());
        complete
            .map(|clang| Self::chosen_by(|command| command.env("FATCC_CLANG", &clang)))
            .collect()
    }

    pub fn clang(&self, project: &Project) -> Cmd {
        let command = project.command(self.bin.join("clang++")).arg("--start-no-unused-arguments");
        self.options.iter().fold(command, Cmd::arg).arg("--end-no-unused-arguments")
    }

    /// Compiles with fatcc in `folder`, and checks that `out.o` is this clang's under the same unit ID.
    #[track_caller]
    pub fn same_object(&self, project: &Project, folder: &str, args: &str) -> Run {
        // clang 21 takes only the first of a list.
        let args = args.replace(",gfx", " --offload-arch=gfx");
        let (args, output) = (format!("{args} -c -o out.o"), Path::new(folder).join("out.o"));
        let there = |command: Cmd| self.chosen(command).in_folder(project.path(folder)).args(&args);
        let plan = there(project.fatcc("-###")).ok().stderr;
        there(self.clang(project))
            .arg(plan.split('"').find(|word| word.starts_with("-cuid=")).unwrap())
            .ok();
        let expected = project.read(&output);
        std::fs::remove_file(project.path(&output)).unwrap();
        let run = there(project.fatcc("")).explained().ok();
        assert!(
            project.read(&output) == expected,
            "not clang {}'s object: {args}\n{}",
            self.version,
            run.stderr
        );
        run
    }

    /// One of LLVM's tools, of the same release.
    pub fn tool(&self, project: &Project, name: &str) -> Cmd {
        project.command(self.bin.join(name))
    }
}
