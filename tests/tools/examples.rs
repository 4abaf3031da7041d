//! Both examples write the same ramps, and print what the bus says of them.

use std::process::Command;

use gsthtj2k::codec::Format;
use gsthtj2k::codec::geometry::Size;

use crate::common::decode::Decoder;
use crate::process::*;

fn check(mut example: Command) {
    let (_parent, folder) = scratch();
    let output = outcome(example.arg(&folder)).success();
    assert_eq!(output.lines().count(), 10);
    for (index, line) in output.lines().enumerate() {
        let codestream = std::fs::read(folder.join(format!("{index}.j2c"))).unwrap();
        assert!(line.starts_with(&format!("frame {index}: {} bytes in ", codestream.len())), "{line}");
        let picture = Decoder::OpenJpeg.decode(&codestream, Format::by_name("GRAY8").unwrap(), Size::new(640, 360));
        assert!(
            picture.planes[0].iter().enumerate().all(|(at, &value)| usize::from(value) == (at % 640 + index) % 256)
        );
    }
    std::fs::remove_dir_all(&folder).unwrap();
    assert_eq!(outcome(&mut example).status.code(), Some(1));
}

#[test]
fn the_rust_example() {
    // `cargo test` builds the examples, unless it is told to build one test only.
    check(Command::new(std::path::Path::new(env!("CARGO_BIN_EXE_htj2k")).with_file_name("examples/embed")));
}

#[test]
fn the_python_example() {
    check(python("examples/embed.py"));
}
