//! `fatcc install`

use crate::support::*;

#[test]
fn the_tree_can_be_moved_and_shadows_nothing() {
    let p = Project::new();
    p.fatcc("install first").ok();
    p.fatcc("install first").ok();
    p.run("mv first moved");
    assert_eq!(files_under(&p.path("moved/bin")), [p.path("moved/bin/fatcc")]);
    p.run(&format!("moved/libexec/fatcc/hipcc {BARE} -c k.hip"));
    assert_eq!(targets_of(&p.read("k.o")), ["gfx1030", "gfx906"]);
    assert!(
        p.text("moved/share/man/man1/fatcc.1").contains("FATCC_CACHE")
            && p.text("moved/share/man/man1/fatcc-thin.1").contains("keep")
    );
    p.run("bash -n moved/share/bash-completion/completions/fatcc");
    p.run("moved/bin/fatcc install moved");
}

#[test]
fn no_file_of_anothers_is_overwritten() {
    let p = Project::new();
    p.write("prefix/lib/cmake/hip/hip-config.cmake", "theirs");
    p.fatcc("install prefix").fails(&["lib/cmake/hip/hip-config.cmake", "another prefix"]);
    assert!(!p.has("prefix/bin") && p.text("prefix/lib/cmake/hip/hip-config.cmake") == "theirs");

    p.fatcc("install own").ok();
    p.write("own/share/man/man1/fatcc.1", "edited").fatcc("install own").fails(&["fatcc.1"]);
}

#[test]
fn uninstall_removes_only_what_was_installed_and_is_unchanged() {
    let p = Project::new();
    p.write("prefix/lib/cmake/theirs.cmake", "").fatcc("install prefix").ok();
    p.write("prefix/share/man/man1/fatcc.1", "edited");
    p.run("prefix/bin/fatcc uninstall").says(&["Kept", "fatcc.1"]);
    assert_eq!(
        files_under(&p.path("prefix")),
        ["lib/cmake/theirs.cmake", "share/man/man1/fatcc.1"]
            .map(|name| p.path("prefix").join(name))
    );
    assert!(!p.has("prefix/libexec/fatcc"));
    p.fatcc("uninstall prefix").fails(&["not installed in prefix"]);
    p.fatcc("uninstall").fails(&["cargo uninstall"]);
}
