//! Today's ggml, whose time goes into the back end: many GPUs, an edit of a header, and other folders.

use std::process::Command;

use crate::compile::{HARMLESS_EDIT, fat_binary, ggml_options, make, rule};
use crate::measure::{Cost, FATCC, Place, download, output};
use crate::report::Report;

pub const SOURCES: &str = "ggml/src/ggml-cuda";
/// Of 209 files, 74 are plain, 64 are `fattn-vec`, 22 `mmq`, 21 `fattn-mma`, 16 `mmf` and 12 `fattn-tile`.
const SAMPLE: [&str; 10] = [
    "template-instances/mmq-instance-q4_0",
    "template-instances/mmf-instance-ncols_4",
    "template-instances/fattn-mma-f16-instance-ncols1_1-ncols2_16",
    "template-instances/fattn-tile-instance-dkq320-dv256",
    "template-instances/fattn-vec-instance-f16-q4_0",
    "template-instances/fattn-vec-instance-q4_1-q5_0",
    "template-instances/fattn-vec-instance-q8_0-f16",
    "rope",
    "norm",
    "unary",
];
const HEAVY: [&str; 4] = [
    "template-instances/mmq-instance-q4_0",
    "template-instances/fattn-mma-f16-instance-ncols1_4-ncols2_4",
    "template-instances/mmf-instance-ncols_8",
    "template-instances/fattn-tile-instance-dkq64-dv64",
];
/// Those of llama.cpp's releases.
const RELEASED: &str = "908 90a 942 950 1010 1011 1012 1030 1031 1032 1033 1034 1035 1036 1100 1101 1102 1103 1150 1151 1152 1200 1201";

/// One build folder of a checkout.
pub struct Build<'a> {
    pub place: &'a Place,
    pub folder: String,
    objects: Vec<String>,
}

pub fn check_out(place: &Place, checkout: &str) {
    std::fs::create_dir_all(place.path(checkout)).unwrap();
    for (from, to) in [("ggml-new", "ggml"), ("blas/usr/include", "blas")] {
        output(place.command("cp", "-rL").arg(download(from)).arg(format!("{checkout}/{to}")));
    }
}

impl<'a> Build<'a> {
    /// As CMake does, it names everything by its whole path. `ROOT` in `options` is the checkout.
    pub fn new(
        place: &'a Place,
        checkout: &str,
        name: &str,
        files: &[&str],
        gpus: &str,
        options: &str,
    ) -> Self {
        let (root, folder) =
            (place.path(checkout).display().to_string(), format!("{checkout}/{name}"));
        std::fs::create_dir(place.path(&folder)).unwrap();
        let objects: Vec<String> =
            (0..files.len()).map(|number| format!("{folder}/{number}.o")).collect();
        let targets: String =
            gpus.split(' ').map(|gpu| format!(" --offload-arch=gfx{gpu}")).collect();
        let options = format!(
            "{} {options}{targets}",
            ggml_options().replace("-I", "-IROOT/").replace("blas", "ROOT/blas")
        );
        let mut makefile = format!(
            "all: {}\n",
            Vec::from_iter((0..files.len()).map(|number| format!("{number}.o"))).join(" ")
        );
        for (number, (file, object)) in files.iter().zip(&objects).enumerate() {
            let args = format!(
                "{options} -c ROOT/{SOURCES}/{file}.cu -o {}",
                place.path(object).display()
            );
            makefile += &rule(place, "hipcc", &format!("{number}.o"), &args.replace("ROOT", &root));
        }
        place.write(&format!("{folder}/Makefile"), makefile);
        Self { place, folder, objects }
    }

    pub fn make(&self, compiler: &str) -> Command {
        let mut make = make(self.place, compiler);
        make.args(["-C", &self.folder]);
        make
    }

    pub fn code(&self) -> Vec<Vec<u8>> {
        self.objects.iter().map(|object| fat_binary(self.place, object)).collect()
    }

    /// With hipcc and then with fatcc, whose code must be the same.
    pub fn both(&self) -> [Cost; 2] {
        let [(hipccs, expected), (ours, found)] = ["hipcc", FATCC]
            .map(|compiler| (self.place.cost(&mut self.make(compiler), true), self.code()));
        let differing = self
            .objects
            .iter()
            .zip(found.iter().zip(expected))
            .filter(|(_, (found, expected))| *found != expected);
        assert_eq!(
            Vec::from_iter(differing.map(|(object, _)| object)),
            [] as [&String; 0],
            "not clang's code"
        );
        [hipccs, ours]
    }
}

pub fn targets(place: &Place, report: &mut Report) {
    check_out(place, "first");

    for (work, name, gpus) in [
        ("Clean, gfx1030 to gfx1036", "seven", "1030 1031 1032 1033 1034 1035 1036"),
        ("Clean, llama.cpp's 23 targets", "all", RELEASED),
    ] {
        place.empty_cache();
        report.row(work, "hipcc", Build::new(place, "first", name, &SAMPLE, gpus, "").both());
    }
}

pub fn heavy(place: &Place, report: &mut Report) {
    let build = |checkout, name| {
        Build::new(place, checkout, name, &HEAVY, "1100", "-ffile-prefix-map=ROOT=.")
    };
    let edit = |checkout| place.append(&format!("{checkout}/{SOURCES}/common.cuh"), HARMLESS_EDIT);
    ["first", "second"].into_iter().for_each(|checkout| check_out(place, checkout));
    let first = build("first", "build");
    report.row("Heavy files, one GPU, clean", "hipcc", first.both());
    ["first", "second"].into_iter().for_each(edit);
    report.row("The same after a harmless edit of `common.cuh`", "hipcc", first.both());
    report.row("The same in a second build folder", "hipcc", build("first", "other").both());
    report.row("The same in a second checkout", "hipcc", build("second", "build").both());
}
