//! The set-up that the demo and `tests/run.sh` share, with stand-ins for the programs that it calls.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::process::*;

fn with_programs(command: &mut Command, programs: &[(&str, &str)]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    for (name, body) in programs {
        fs::write(folder.path().join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    outcome(command.env("PATH", path).env_remove("HTJ2K"))
}

#[test]
fn both_commands_say_how_to_fix_a_rust_that_is_old_or_absent() {
    for (rustc, found) in [("echo rustc 1.9.0", "finds 1.9.0"), ("exit 127", "finds none")] {
        for path in ["pipelines/demo.sh", "tests/run.sh"] {
            let outcome =
                with_programs(&mut script(path), &[("rustc", rustc), ("cargo", "exit 0"), ("apt-get", "exit 9")]);
            let says_how = outcome.errors.contains(found) && outcome.errors.contains("rustup update");
            assert!(outcome.status.code() == Some(1) && says_how, "{outcome:?}");
        }
    }
}

#[test]
fn only_missing_packages_are_installed() {
    for (absent, expected) in [("g++", Some("--no-install-recommends g++\n")), ("nothing", None)] {
        let query = format!(r#"[ "$4" != {absent} ] && echo installed"#);
        let programs = [
            ("rustc", "echo rustc 1.100.0"),
            ("dpkg-query", &query),
            ("sudo", r#""$@""#),
            ("apt-get", r#"echo "$@" >&2"#),
            ("cargo", r#"echo "$@""#),
        ];
        let outcome = with_programs(&mut script("tests/run.sh"), &programs);
        assert!(expected.map_or(outcome.errors.is_empty(), |end| outcome.errors.ends_with(end)), "{outcome:?}");
        assert!(outcome.success().starts_with("test --locked"));
    }
}
