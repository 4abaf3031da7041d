//! Other encoders' codestreams.

use fastrand::Rng;

use crate::common::cases::Case;
use crate::common::decode::{Decoder, peer, run};
use crate::common::picture::{Content, Picture};
use crate::link::*;

/// What `program` makes of the picture, without loss.
fn compressed(program: &str, options: &str, picture: &Picture) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.ppm"), folder.path().join("out.j2c"));
    let mut file = format!("P6\n{} {}\n255\n", picture.size.width, picture.size.height).into_bytes();
    file.extend((0..picture.size.area()).flat_map(|at| picture.planes.iter().map(move |plane| plane[at] as u8)));
    std::fs::write(&input, file).unwrap();
    run(peer(program).arg("-i").arg(input).arg("-o").arg(&output).args(options.split_whitespace()));
    std::fs::read(output).unwrap()
}

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    NoResync,
    ResyncOnly,
    Concealment,
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn peers_codestreams_pass_and_are_concealed_where_they_allow_it() {
    use Expect::*;
    let picture = Case::new("RGB", 200, 140, Content::Natural).picture();
    for (program, options, expect) in [
        ("ojph_compress", "-reversible true", NoResync),
        ("ojph_compress", "-reversible true -tile_size {64,64} -tileparts R -tlm_marker true", NoResync),
        ("opj_compress", "", NoResync),
        ("opj_compress", "-PLT -t 64,64", NoResync),
        ("opj_compress", "-PLT -POC T1=0,0,1,3,3,CPRL/T1=3,0,1,6,3,LRCP", NoResync),
        ("opj_compress", "-PLT -p LRCP -r 40,10,1", ResyncOnly),
        ("opj_compress", "-PLT -p RLCP -r 40,10,1 -c [64,64]", ResyncOnly),
        ("opj_compress", "-PLT", Concealment),
        ("opj_compress", "-PLT -p PCRL -c [64,64] -SOP -EPH -r 40,10,1", Concealment),
        ("opj_compress", "-PLT -p RPCL -c [64,32] -n 4 -d 37,21 -TLM -TP R -SOP", Concealment),
        ("opj_compress", "-PLT -p CPRL -c [32,64] -n 3 -d 5,70 -EPH -TP C", Concealment),
    ] {
        let codestream = compressed(program, options, &picture);
        let packets = Sender::new("").send(&codestream);
        assert!(Receiver::new("").codestreams(&packets) == [codestream], "{options}");
        assert_eq!(packets.iter().any(|packet| resync(packet).is_some()), expect != NoResync, "{options}");
        let bodies = || packets.iter().filter(|packet| !is_main(packet));
        let position = |packet: &Packet| u16::from_be_bytes([packet[16], packet[17]]) >> 4;
        let behind_sop = if options.contains("-SOP") { 6 } else { 0 };
        assert!(bodies().filter(|packet| resync(packet).is_some()).all(|packet| position(packet) == behind_sop));
        let highest_layer = bodies().map(|packet| packet[13] >> 4 & 7).max();
        assert_eq!(highest_layer, Some(if expect == ResyncOnly { 2 } else { 0 }), "{options}");

        let mut rng = Rng::with_seed(3);
        for _ in 0..10 {
            let lost = [rng.usize(1..packets.len()), rng.usize(1..packets.len())];
            let frames = Receiver::new("").receive_to_the_end(&without(&packets, &lost));
            assert_eq!(frames.len(), usize::from(expect == Concealment), "{options}");
            for frame in frames {
                let psnr = Decoder::OpenJpeg.decode(&bytes(&frame), picture.format, picture.size).psnr(&picture);
                assert!(psnr > 15.0, "{options} without {lost:?}: {psnr} dB");
            }
        }
    }
}

#[test]
fn a_part_1_stream_passes_through_the_parser_and_into_the_decoder() {
    init();
    let frame = |between: &str| {
        let source = "videotestsrc num-buffers=1 ! video/x-raw,format=Y42B,width=160,height=90";
        let mut harness = gst_check::Harness::new_parse(&format!("{source} {between} ! identity"));
        harness.play();
        bytes(&harness.pull().unwrap())
    };
    let link =
        "! openjpegenc tile-width=64 tile-height=64 ! jpeg2000parse ! rtpj2ksclpay ! rtpj2kscldepay ! openjpegdec";
    assert!(frame(link) == frame(""));
}

#[test]
fn a_last_tile_part_may_leave_out_its_length() {
    let mut codestream = encoded(&low_latency(100, 100));
    let sot = codestream.windows(4).position(|bytes| bytes == [0xFF, 0x90, 0, 10]).unwrap();
    codestream[sot + 6..sot + 10].fill(0);
    let packets = Sender::new("").send(&codestream);
    assert!(packets.iter().any(|packet| resync(packet).is_some()));
    assert!(Receiver::new("").codestreams(&packets) == [codestream]);
}
