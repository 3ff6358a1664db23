//! The three routes from CMake to fatcc, with Ninja and Make.

use crate::support::*;

const GENERATORS: [&str; 2] = ["Ninja", "Unix Makefiles"];

const SOURCE: &str = r#"#include <hip/hip_runtime.h>
#ifdef __HIP_DEVICE_COMPILE__
#include "device_only.h"
#endif
extern "C" __global__ void NAME(int *p) { *p = 7; }
extern "C" int answer(void);
int main() { return answer() - 42; }
"#;

fn project(lists: &str) -> Project {
    let p = Project::new().with_runtime();
    p.write("CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.21)\n{lists}"));
    p.write("main.hip", SOURCE)
        .write("main.cpp", SOURCE)
        .write("device_only.h", "#define NAME first\n");
    p.write("answer.c", "int answer(void) { return 42; }");
    p.fatcc("install").arg("my prefix").ok();
    p
}

fn configure(p: &Project, generator: &str, args: &str) -> Cmd {
    let prefix = format!("-DCMAKE_PREFIX_PATH={}", p.path("my prefix").display());
    p.command("cmake")
        .args("-S . -B b -DCMAKE_EXPORT_COMPILE_COMMANDS=1 --no-warn-unused-cli -G")
        .arg(generator)
        .arg(prefix)
        .args(args)
}

fn build(p: &Project) -> Run {
    p.command("cmake").args("--build b").explained().ok()
}

/// Builds, changes a header that only the device sees, and builds again.
fn check_builds(p: &Project, expected: &[&str]) {
    for name in ["first", "second"] {
        p.write("device_only.h", format!("#define NAME {name}\n"));
        build(p).says(&["]: pass: "]);
        assert_eq!(targets_of(&p.read("b/app")), expected);
        assert_eq!(p.kernels_for("b/app", expected[0]), [name]);
    }
    assert!(!build(p).stdout.contains("Linking"));
    p.run("rm -r b");
}

const LANGUAGE: &str =
    "project(demo LANGUAGES C HIP)\nadd_executable(app main.hip answer.c runtime.c)\n";

#[test]
fn as_the_launcher() {
    let p = project(LANGUAGE);
    for generator in GENERATORS {
        let clang = toolchain().bin.join("clang++");
        let args = format!(
            "-DCMAKE_HIP_COMPILER={} -DCMAKE_HIP_COMPILER_LAUNCHER={FATCC} -DCMAKE_HIP_ARCHITECTURES=gfx908",
            clang.display()
        );
        let mut command = configure(&p, generator, &args);
        // Debian 12's own packages do not configure.
        if toolchain().version < 17 {
            command = command
                .arg(format!("-DCMAKE_HIP_COMPILER_ROCM_ROOT={}", p.path("my prefix").display()));
            command = command.env("HIPFLAGS", toolchain().options.join(" "));
        }
        command.ok();
        check_builds(&p, &["gfx908"]);
    }
}

#[test]
fn as_the_hip_compiler_installed_or_not() {
    let p = project(&format!(
        "{LANGUAGE}find_package(hip REQUIRED)\ntarget_link_libraries(app hip::host)"
    ));
    let plain = p.command("cmake").args(&format!(
        "-S . -B b -G Ninja -DCMAKE_HIP_COMPILER={FATCC} -DCMAKE_HIP_ARCHITECTURES=gfx908"
    ));
    plain.ok();
    check_builds(&p, &["gfx908"]);
    let installed = format!("-DCMAKE_HIP_COMPILER={}", p.path("my prefix/bin/fatcc").display());
    configure(&p, GENERATORS[1], "-DGPU_TARGETS=gfx906").arg(installed).ok();
    p.run("cmake b -DGPU_TARGETS=gfx1030;gfx908");
    check_builds(&p, &["gfx1030", "gfx908"]);
}

#[test]
fn gcc_compiles_the_cxx_beside_the_language_hip() {
    let p = project(&format!(
        "{LANGUAGE}enable_language(CXX)\nfind_package(hip REQUIRED)
        target_sources(app PRIVATE plain.cpp)\ntarget_link_libraries(app hip::device)"
    ));
    let args =
        format!("-DCMAKE_CXX_COMPILER=g++ -DCMAKE_HIP_COMPILER={FATCC} -DGPU_TARGETS=gfx908");
    configure(p.write("plain.cpp", "int plain;"), GENERATORS[0], &args).ok();
    check_builds(&p, &["gfx908"]);
}

const PACKAGE: &str = r#"project(demo LANGUAGES C CXX)
find_package(hip 5 REQUIRED)
find_package(hip REQUIRED)
find_package(rocprim REQUIRED)
add_executable(app main.cpp answer.c runtime.c)
target_link_libraries(app hip::device)
add_library(host STATIC host.cpp)
target_link_libraries(host hip::host roc::rocprim)
add_library(device STATIC answer.c)
target_link_libraries(device PUBLIC hip::device)
export(TARGETS device FILE exported.cmake)
foreach(name INCLUDE_DIR INCLUDE_DIRS LIB_INSTALL_DIR BIN_INSTALL_DIR HIPCC_EXECUTABLE HIPCONFIG_EXECUTABLE)
  if(NOT EXISTS "${hip_${name}}" OR NOT EXISTS "${HIP_${name}}")
    message(FATAL_ERROR "${name}")
  endif()
endforeach()
message("${HIP_PLATFORM} ${HIP_COMPILER} ${HIP_RUNTIME} ${hip_LIBRARIES} ${ROCM_PATH} ${hip_VERSION_MAJOR}")
"#;

#[test]
fn through_the_package_with_fatcc_or_clang() {
    let p = project(PACKAGE);
    let host = "#include <hip/hip_runtime_api.h>\n#ifdef __OPTIMIZE__\n#error\n#endif\n";
    p.write("host.cpp", host);
    let clang = format!(
        "{} -DCMAKE_CXX_COMPILER_LAUNCHER={FATCC}",
        toolchain().bin.join("clang++").display()
    );
    for (generator, compiler) in [(0, FATCC), (1, FATCC), (0, &clang), (1, &clang)] {
        let args = format!(
            "-DCMAKE_CXX_COMPILER={compiler} -DCMAKE_BUILD_TYPE=Debug -DAMDGPU_TARGETS=gfx906 -DHIP_CLANG_NUM_PARALLEL_JOBS=2"
        );
        configure(&p, GENERATORS[generator], &args)
            .ok()
            .says(&["amd clang rocclr hip::host;hip::device /usr "]);
        p.run("cmake b -DAMDGPU_TARGETS=gfx90a");
        let commands: serde_json::Value =
            serde_json::from_str(&p.text("b/compile_commands.json")).unwrap();
        for entry in commands.as_array().unwrap() {
            let command = entry["command"].as_str().unwrap();
            let is_device = command.ends_with("main.cpp");
            for option in ["--offload-arch", "-x hip", "-parallel-jobs=2"] {
                assert_eq!(command.matches(option).count(), usize::from(is_device), "{command}");
            }
        }
        assert!(!p.text("b/exported.cmake").contains("gfx"));
        check_builds(&p, &["gfx90a"]);
    }
}

#[test]
fn as_the_cxx_compiler_it_builds_what_hipcc_builds() {
    let p = project(
        "project(demo LANGUAGES C CXX)\nadd_subdirectory(gpu)\nadd_executable(app main.cpp runtime.c)
        target_compile_options(app PRIVATE $<$<COMPILE_LANGUAGE:CXX>:--offload-arch=gfx908>)
        target_precompile_headers(app PRIVATE $<$<COMPILE_LANGUAGE:CXX>:\"${CMAKE_SOURCE_DIR}/debug.h\">)
        target_link_libraries(app \"${CMAKE_SOURCE_DIR}/libanswer.so.4.5d\")",
    );
    p.write("gpu/CMakeLists.txt", "find_package(hip REQUIRED)\nset(CMAKE_CXX_FLAGS -Wall)");
    p.write(
        "debug.h",
        "#if defined(__OPTIMIZE__) || !defined(__HIP__)\n#error\n#endif\n#define FROM_HEADER",
    );
    p.write("main.cpp", format!("#ifdef FROM_HEADER\n{SOURCE}#endif"))
        .run("gcc -shared answer.c -o libanswer.so.4.5d");
    configure(&p, "Ninja", &format!("-DCMAKE_CXX_COMPILER={FATCC} -DCMAKE_BUILD_TYPE=Debug")).ok();
    assert_eq!(build(&p).stdout.matches("snapshot: used up to").count(), 2);
    check_builds(&p, &["gfx908"]);
}

#[test]
fn a_project_that_does_not_name_fatcc_keeps_its_packages() {
    let p =
        project("project(demo LANGUAGES CXX)\nfind_package(hip REQUIRED)\nmessage(\"${hip_DIR}\")");
    p.write("theirs/lib/cmake/hip/hip-config.cmake", "");
    let path = format!(
        "{}:{}:/usr/bin:/bin",
        p.path("my prefix/bin").display(),
        p.path("theirs/bin").display()
    );
    let plain = |args: &str| {
        p.command("cmake").args("-S . -B b --fresh").args(args).env("PATH", &path).ok()
    };
    plain("").says(&["theirs/lib/cmake/hip"]);
    plain("-DCMAKE_CXX_COMPILER=fatcc").says(&["my prefix/lib/cmake/hip"]);
    configure(&p, GENERATORS[1], "--fresh")
        .env("PATH", &path)
        .ok()
        .says(&["my prefix/lib/cmake/hip"]);
}

#[test]
fn through_the_module_findhip() {
    let p = project(
        "project(demo LANGUAGES C CXX)\nfind_package(HIP 5 MODULE REQUIRED)
        set(HIP_HIPCC_FLAGS \"-DOWN_A -DOWN_B\")\nhip_include_directories(${CMAKE_SOURCE_DIR}/own)
        set_source_files_properties(main.cpp PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
        hip_add_library(more SHARED more.cu answer.c HIPCC_OPTIONS --offload-arch=gfx906 RELEASE -DOWN_C DEBUG -UOWN_A NVCC_OPTIONS -bad)
        target_compile_definitions(more PRIVATE \"OWN_D=1 + 1\" OWN_E)
        hip_add_executable(app main.cpp runtime.c answer.c CLANG_OPTIONS --offload-arch=gfx908 -fgpu-rdc)
        target_link_options(app PRIVATE -fgpu-rdc)",
    );
    p.write("own/own.h", "static_assert(OWN_A + OWN_B + OWN_C + OWN_D + OWN_E == 6, \"\");")
        .write("more.cu", "#include <own.h>\nint x; int *f() { return &x; }");
    for generator in GENERATORS {
        let modules =
            format!("-DCMAKE_MODULE_PATH={}", p.path("my prefix/lib/cmake/hip").display());
        configure(&p, generator, "-DCMAKE_BUILD_TYPE=Release").arg(modules).ok();
        check_builds(&p, &["gfx908"]);
    }
}

#[test]
fn what_is_missing_is_named() {
    let p = project(
        "project(demo LANGUAGES C)\nfind_package(hip ${WANTED} REQUIRED PATHS \"my prefix\" NO_DEFAULT_PATH)",
    );
    let configure = |args: &str| {
        let folder = format!("-Dhip_DIR={}", p.path("my prefix/lib/cmake/hip").display());
        p.command("cmake").args("-S . -B b --fresh").arg(folder).args(args)
    };
    configure("").ok();
    configure("-DWANTED=99").fails(&["99"]);
    configure("-DROCM_PATH=/nowhere").env("ROCM_PATH", "/usr").fails(&["/nowhere", "apt-get"]);
}

#[test]
#[ignore = "needs Debian unstable's clangd and rocRAND"]
fn clangd_reads_the_commands_and_rocrand_links() {
    let p = project(
        "project(demo LANGUAGES C CXX)\nfind_package(hip REQUIRED)\nfind_package(rocrand REQUIRED)\n\
         add_executable(app main.cpp answer.c)\ntarget_link_libraries(app hip::device roc::rocrand)",
    );
    configure(&p, "Ninja", &format!("-DCMAKE_CXX_COMPILER={FATCC} -DGPU_TARGETS=gfx1100")).ok();
    build(&p);
    toolchain()
        .tool(&p, "clangd")
        .args("--compile-commands-dir=b --check=main.cpp --check-lines=1")
        .ok()
        .says(&["0 errors"]);
}
