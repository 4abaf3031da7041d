//! What each property does to the stream, and what a wrong one does.

use gst::MessageType;
use gst::prelude::*;
use gsthtj2k::codec::encode::{Preset, Settings, Tune};
use gsthtj2k::codec::syntax::Progression;
use gsthtj2k::cpu::CpuBackend;

use crate::common::decode::Decoder;
use crate::common::encode::{Job, on_cpu};
use crate::leaks::is_alone_in_its_process;
use crate::rig::*;

#[test]
fn coding_properties_reach_the_codestream() {
    let picture = picture("I422_10LE", 150, 90, 1);
    let plain = Settings::default;
    let cases = [
        ("", plain()),
        ("levels=2", Settings { levels: Some(2), ..plain() }),
        ("block-width=128 block-height=16", Settings { block_width: Some(128), block_height: Some(16), ..plain() }),
        (
            "precinct-width=64 precinct-height=32",
            Settings { precinct_width: Some(64), precinct_height: Some(32), ..plain() },
        ),
        ("progression-order=cprl", Settings { progression: Some(Progression::Cprl), ..plain() }),
        ("tile-width=64 tile-height=32", Settings { tile_width: 64, tile_height: 32, ..plain() }),
        ("preset=imf", Settings { preset: Preset::Imf, ..plain() }),
        ("preset=low-latency", Settings { preset: Preset::LowLatency, ..plain() }),
        ("preset=low-latency levels=3", Settings { preset: Preset::LowLatency, levels: Some(3), ..plain() }),
    ];
    for (properties, settings) in cases {
        let coded = Rig::new(properties, &caps_of(&picture, "")).encode(buffer_of(&picture, 0));
        assert!(coded == on_cpu(&picture, &settings, 0.0), "{properties}");
    }
    let coded = Rig::new("qfactor=70 tune=psnr", &caps_of(&picture, "")).encode(buffer_of(&picture, 0));
    assert!(coded == Job::new(&picture, Default::default(), &plain(), 70.0, Tune::Psnr).encode(&CpuBackend::new(0)));
}

#[test]
fn every_property_starts_at_its_default_and_keeps_what_is_set() {
    let element = &Rig::stopped("").element;
    let specs = element.list_properties();
    for spec in specs.iter().filter(|spec| spec.owner_type() == element.type_() && spec.name() != "stats") {
        let read = || element.property_value(spec.name()).serialize().unwrap();
        let default = spec.default_value().serialize().unwrap();
        assert_eq!(read(), default, "{}", spec.name());
        let other = match spec.value_type() {
            gst::glib::Type::BOOL => (default != "true").to_string(),
            kind if kind.is_a(gst::glib::Type::ENUM) => "1".into(),
            _ => "8".into(),
        };
        element.set_property_from_str(spec.name(), &other);
        assert_eq!(read(), gst::glib::Value::deserialize(&other, spec.value_type()).unwrap().serialize().unwrap());
        assert!(include_str!("../../docs/properties.md").contains(&format!("`{}`", spec.name())), "{}", spec.name());
    }
}

#[test]
fn scheduling_never_changes_bytes() {
    let pictures: Vec<_> = (0..12).map(|seed| picture("RGB", 100, 70, seed)).collect();
    let settings = Settings { tile_width: 32, tile_height: 32, ..Settings::default() };
    let expected: Vec<_> = pictures.iter().map(|picture| on_cpu(picture, &settings, 80.0)).collect();
    let schedulings = [
        "pipeline-depth=1 threads=1",
        "pipeline-depth=8 row-batch-rows-max=1",
        "row-batch-target-tiles=17",
        "inflight-tiles=1",
        "inflight-tiles=9 profile-stages=true",
        "memory-budget=16 backend=cpu",
    ];
    for scheduling in schedulings {
        let rig =
            Rig::new(&format!("qfactor=80 tile-width=32 tile-height=32 {scheduling}"), &caps_of(&pictures[0], ""));
        pictures.iter().zip(0..).for_each(|(picture, index)| rig.push(buffer_of(picture, index)));
        assert!(rig.finish().iter().map(|buffer| bytes_of(buffer)).eq(expected.iter().cloned()), "{scheduling}");
    }
}

#[test]
fn qfactor_holds_from_the_next_frame() {
    let picture = picture("I420", 96, 64, 2);
    let (rig, qfactors) = (Rig::new("", &caps_of(&picture, "")), [0.0, 90.0, 90.0, 30.0, 0.0, 55.5]);
    for (qfactor, index) in qfactors.into_iter().zip(0..) {
        rig.element.set_property("qfactor", qfactor);
        rig.push(buffer_of(&picture, index));
    }
    let coded: Vec<_> = rig.finish().iter().map(|buffer| bytes_of(buffer)).collect();
    assert!(coded == qfactors.map(|qfactor| on_cpu(&picture, &Settings::default(), qfactor)));
    let psnr = |index: usize| Decoder::OpenJpeg.decode(&coded[index], picture.format, picture.size).psnr(&picture);
    assert!(psnr(4) == f64::INFINITY && psnr(1) > psnr(5) && psnr(5) > psnr(3) && psnr(3) > 25.0);
}

#[test]
fn a_wrong_qfactor_on_air_is_a_warning_and_changes_nothing() {
    let picture = picture("I420", 32, 32, 3);
    let rig = Rig::new("qfactor=60", &caps_of(&picture, ""));
    rig.element.set_property("qfactor", 0.5);
    assert!(rig.encode(buffer_of(&picture, 0)) == on_cpu(&picture, &Settings::default(), 60.0));
    assert!(matches!(&rig.texts(MessageType::Warning)[..], [warning] if warning.contains("qfactor=0.5")));
}

#[test]
fn an_illegal_setting_is_one_error_that_says_what_is_allowed() {
    let cases = [
        ("block-width=64 block-height=128", ["block-width=64 with block-height=128", "at most 4096"]),
        ("block-width=48", ["block-width=48", "power of two"]),
        ("precinct-height=100", ["precinct-height=100", "power of two"]),
        ("precinct-width=1", ["precinct-width=1", "from 2 to 32768"]),
        ("levels=16", ["levels=16", "lrcp or rlcp"]),
        ("qfactor=0.5", ["qfactor=0.5", "from 1 to 100"]),
        ("tile-width=2 tile-height=2", ["tile-width=2 with tile-height=2", "at most 65535 tiles"]),
        ("backend=cpu memory-budget=1", ["memory-budget=1", "one tile of 1920x1080 needs"]),
        ("preset=imf", ["I420", "preset=imf"]),
        ("backend=cuda cuda-device-id=99", ["backend=cuda with cuda-device-id=99", "backend=cpu"]),
    ];
    for (properties, words) in cases {
        let line = Line::new(&format!(
            "videotestsrc ! video/x-raw,format=I420,width=1920,height=1080 ! htj2kenc {properties} ! fakesink"
        ));
        if line.0.set_state(gst::State::Playing).is_ok() {
            let source = line.0.iterate_sources().next().unwrap().unwrap().static_pad("src").unwrap();
            eventually("the source stops", || source.sticky_event::<gst::event::Eos>(0));
        }
        let errors: Vec<_> =
            line.0.bus().unwrap().iter_filtered(&[MessageType::Error]).map(|error| text_of(&error)).collect();
        assert!(errors.len() == 1 && words.iter().all(|word| errors[0].contains(word)), "{properties}: {errors:?}");
    }
}

#[test]
fn auto_warns_when_the_gpu_that_was_asked_for_is_missing() {
    let picture = picture("GRAY8", 16, 16, 4);
    let rig = Rig::new("cuda-device-id=99", &caps_of(&picture, ""));
    assert!(rig.encode(buffer_of(&picture, 0)) == on_cpu(&picture, &Settings::default(), 0.0));
    let stats = rig.stats();
    assert!(stats.backend == "cpu" && !stats.fallback_reason.is_empty());
    assert!(matches!(&rig.texts(MessageType::Warning)[..], [warning] if warning.contains(&*stats.fallback_reason)));
}

#[test]
fn a_ready_only_property_set_while_playing_waits_for_the_next_start() {
    let pictures = [picture("I420", 32, 32, 5), picture("RGB", 48, 32, 5)];
    let rig = Rig::new("pipeline-depth=2", &caps_of(&pictures[0], ""));
    rig.element.set_properties(&[("levels", &1u32), ("pipeline-depth", &9u32)]);
    assert_eq!(rig.texts(MessageType::Warning).len(), 2);
    rig.set_caps(&caps_of(&pictures[1], ""));
    assert!(rig.encode(buffer_of(&pictures[1], 0)) == on_cpu(&pictures[1], &Settings::default(), 0.0));
    assert_eq!(rig.stats().pipeline_depth, 2);

    rig.stop();
    rig.start(&caps_of(&pictures[1], ""));
    let settings = Settings { levels: Some(1), ..Settings::default() };
    assert!(rig.encode(buffer_of(&pictures[1], 0)) == on_cpu(&pictures[1], &settings, 0.0));
}

#[test]
#[allow(unsafe_code)]
fn a_saved_preset_loads_and_codes_the_same() {
    if !is_alone_in_its_process("properties::a_saved_preset_loads_and_codes_the_same") {
        return;
    }
    let home = tempfile::tempdir().unwrap();
    // SAFETY: This test is alone in its process, and has started no thread.
    unsafe { std::env::set_var("XDG_DATA_HOME", home.path()) };
    let picture = picture("I422_10LE", 600, 300, 6);
    for properties in ["qfactor=80", "preset=imf", "preset=low-latency", "preset=low-latency precinct-width=64"] {
        let [saved, loaded] = [properties, "levels=2"].map(Rig::stopped);
        saved.element.dynamic_cast_ref::<gst::Preset>().unwrap().save_preset("test").unwrap();
        loaded.element.dynamic_cast_ref::<gst::Preset>().unwrap().load_preset("test").unwrap();
        let [expected, coded] = [saved, loaded].map(|rig| {
            rig.start(&caps_of(&picture, ""));
            rig.encode(buffer_of(&picture, 0))
        });
        assert!(coded == expected, "{properties}");
    }
}

#[test]
fn a_declared_range_is_the_range_that_encodes() {
    let picture = picture("GRAY8", 16, 16, 7);
    let element = &Rig::stopped("").element;
    let qfactor = element.find_property("qfactor").unwrap().downcast::<gst::glib::ParamSpecDouble>().unwrap();
    assert_eq!((qfactor.minimum(), qfactor.maximum()), (0.0, 100.0));
    let cases = [
        ("levels", 0, 32, "progression-order=lrcp"),
        ("block-width", 4, 1024, "block-height=4"),
        ("block-height", 4, 1024, "block-width=4"),
        ("precinct-width", 0, 32_768, ""),
        ("precinct-height", 0, 32_768, ""),
        ("tile-width", 0, 16_384, ""),
        ("tile-height", 0, 16_384, ""),
        ("pipeline-depth", 0, 32, ""),
    ];
    for (name, min, max, others) in cases {
        let spec = element.find_property(name).unwrap().downcast::<gst::glib::ParamSpecUInt>().unwrap();
        assert_eq!((spec.minimum(), spec.maximum()), (min, max), "{name}");
        for value in [min, max] {
            let coded =
                Rig::new(&format!("{name}={value} {others}"), &caps_of(&picture, "")).encode(buffer_of(&picture, 0));
            assert!(Decoder::OpenJpeg.decode(&coded, picture.format, picture.size) == picture, "{name}={value}");
        }
    }
}
