//! Names, reruns, several inputs, and several processes.

use std::fs;
use std::process::Command;

use crate::clips::*;
use crate::process::*;

fn clips(names: &[&str]) -> Folder {
    let outputs = names.iter().enumerate().map(|(index, name)| format!("-vf hue=h={index}0 -c:v ffv1 {name} "));
    Folder::with_clip(&format!("{PATTERN} {}", outputs.collect::<String>()))
}

#[test]
fn a_rerun_skips_its_own_result_and_nothing_else_is_replaced_unasked() {
    let folder = clips(&["a.mkv", "b.mkv"]);
    folder.encode("a.mkv -o out.mov");
    assert!(folder.encode("a.mkv -o out.mov threads=1").contains("already done"));
    for other in ["b.mkv -o out.mov", "a.mkv -o out.mov qfactor=50", "a.mkv -o out.mov --size x32"] {
        folder.refuse(other, "add --overwrite");
    }
    folder.edit("out.mov", |file| file.truncate(100));
    folder.refuse("a.mkv -o out.mov", "add --overwrite");
    folder.encode("b.mkv -o out.mov qfactor=50 --overwrite");
    assert!(!folder.path.join("out.mov.framemd5").exists());

    folder.refuse("out.mov -o ./out.mov --overwrite", "would overwrite the input");
    folder.refuse("a.mkv -o . --overwrite", "would overwrite the input");
    fs::create_dir_all(folder.path.join("mine/inner")).unwrap();
    folder.refuse("a.mkv -o mine --overwrite", "holds other files");
}

#[test]
fn wrong_arguments_are_refused_before_any_work() {
    let folder = clips(&["a.mkv", "a.avi"]);
    for (arguments, cause) in [
        ("a.mkv -o out.mkv", "must end in .mov"),
        ("a.mkv -o out.mov qfacter=9", "no property qfacter"),
        ("a.mkv -o out.mov qfactor=900", "out of range"),
        ("a.mkv a.avi -o out.mov", "must be a folder"),
        ("a.mkv a.avi -o out", "would both go to"),
        ("absent.mkv -o out.mov", "cannot read"),
    ] {
        folder.refuse(arguments, cause);
    }
    outcome(folder.command("encode a.mkv -o out.mov").env("PATH", "/nowhere")).failure("install FFmpeg");
}

#[test]
fn one_bad_input_does_not_stop_the_others() {
    let folder = clips(&["a.mkv", "c.mkv"]);
    fs::write(folder.path.join("b.mkv"), "no video").unwrap();
    let outcome = folder.htj2k("encode a.mkv b.mkv c.mkv -o out --container mxf");
    assert!(
        outcome.errors.contains("b.mkv: ") && outcome.errors.contains("1 of 3") && !outcome.status.success(),
        "{outcome:?}"
    );
    assert!(outcome.output.contains("out/a.mxf: 6 frames") && !folder.path.join("out/b.mxf").exists(), "{outcome:?}");
    folder.assert_pictures("out/c.mxf", "c.mkv", "yuv420p");
}

#[test]
fn two_runs_of_gnu_parallel_share_a_folder_and_encode_each_clip_once() {
    let folder = clips(&["a.mkv", "b.mkv", "c.mkv"]);
    let runs = ["a.mkv b.mkv c.mkv", "a.mkv c.mkv b.mkv"].map(|order| {
        let mut parallel = folder.within(Command::new("parallel"), "--plain --jobs 2 --quote");
        parallel.arg(env!("CARGO_BIN_EXE_htj2k")).env("PARALLEL_HOME", &folder.path);
        Process::start(&mut folder.within(parallel, &format!("encode {{}} -o masters --container mov ::: {order}")))
    });
    let output = runs.map(|run| run.wait().success()).concat();
    assert_eq!(
        (output.matches("lossless, and checked").count(), output.matches("already done").count()),
        (3, 3),
        "{output}"
    );
    folder.assert_pictures("masters/b.mov", "b.mkv", "yuv420p");
    assert_eq!(files_in(&folder.path.join("masters"), "").len(), 9);
}
