//! Both elements over UDP on loopback.

use gst::ClockTime;
use gst::prelude::*;

use crate::common::cases::Case;
use crate::common::decode::Decoder;
use crate::common::frame::Frame;
use crate::link::*;

fn raw(case: &Case) -> Vec<u8> {
    Frame::new(&case.picture(), Default::default()).bytes
}

#[test]
fn lossless_pixels_cross_a_wrap_of_the_sequence_number_and_the_timestamp() {
    init();
    let launch = |line: String| gst::parse::launch(&line).unwrap().downcast::<gst::Pipeline>().unwrap();
    let receiver = launch(format!(
        "udpsrc name=socket address=127.0.0.1 port=0 caps={RTP_CAPS} ! rtpjitterbuffer mode=none ! \
         rtpj2kscldepay name=depay ! appsink name=out sync=false"
    ));
    receiver.set_state(gst::State::Playing).unwrap();
    let port: i32 = receiver.by_name("socket").unwrap().property("port");
    let sender = launch(format!(
        "appsrc name=in format=time caps=video/x-raw,format=I422_10LE,width=160,height=96,framerate=50/1 ! \
         htj2kenc backend=cpu preset=low-latency ! rtpj2ksclpay seqnum-offset=65400 timestamp-offset=4294960000 ! \
         udpsink host=127.0.0.1 port={port}"
    ));
    sender.set_state(gst::State::Playing).unwrap();
    let input: gst_app::AppSrc = sender.by_name("in").unwrap().downcast().unwrap();
    let output: gst_app::AppSink = receiver.by_name("out").unwrap().downcast().unwrap();

    let mut first_pts = None;
    for index in 0..10 {
        let case = Case { seed: index, ..low_latency(160, 96) };
        input.push_buffer(buffer(&raw(&case), FRAME * index)).unwrap();
        let frame = output.try_pull_sample(ClockTime::from_seconds(60)).unwrap().buffer_owned().unwrap();
        let picture = case.picture();
        assert!(Decoder::OpenJpeg.decode(&bytes(&frame), picture.format, picture.size) == picture);
        assert_eq!(frame.pts(), Some(*first_pts.get_or_insert(frame.pts().unwrap()) + FRAME * index));
    }
    let stats: gst::Structure = receiver.by_name("depay").unwrap().property("stats");
    assert!(stats.get::<u32>("seqnum").unwrap() < 1000 && stats.get::<u32>("timestamp") == Ok(8904), "{stats}");
    assert_eq!(stats.get("packets-lost"), Ok(0u64));
    [sender, receiver].iter().for_each(|pipeline| assert!(pipeline.set_state(gst::State::Null).is_ok()));
}
