//! Other encoders' codestreams, from the folder `$HTJ2K_CONFORMANCE`, which has a `manifest.json`.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::reference;
use crate::streams::plan_for;

pub struct Sample {
    pub name: String,
    pub codestream: Vec<u8>,
    pub reduce: u32,
    case: Value,
}

fn folder() -> PathBuf {
    std::env::var_os("HTJ2K_CONFORMANCE").expect("HTJ2K_CONFORMANCE names the folder of the codestreams").into()
}

pub fn samples() -> Vec<Sample> {
    let manifest: Value = serde_json::from_slice(&std::fs::read(folder().join("manifest.json")).unwrap()).unwrap();
    let sample = |case: &Value| {
        let (name, number) = (case["file"].as_str().unwrap(), |key: &str| case[key].as_u64().unwrap());
        let codestream = std::fs::read(folder().join(name)).unwrap().split_off(number("offset") as usize);
        Sample { name: name.into(), codestream, reduce: number("reduce") as u32, case: case.clone() }
    };
    manifest["cases"].as_array().unwrap().iter().map(sample).collect()
}

/// Their samples fit no raw video format.
const UNFIT: [&str; 6] = ["ds0_ht_03", "ds0_ht_05", "ds0_ht_06", "ds0_ht_13", "ds0_ht_15", "ds1_ht_07"];

#[test]
#[ignore = "needs the conformance files"]
fn conformance_of_the_reference() {
    for Sample { name, codestream, reduce, case } in samples() {
        if case["need"] == "refuse" || UNFIT.iter().any(|unfit| name.starts_with(unfit)) {
            assert!(plan_for(&codestream, reduce).unwrap_err().is_unsupported(), "{name}");
            continue;
        }
        let plan = plan_for(&codestream, reduce).unwrap_or_else(|error| panic!("{name}: {error}"));
        let (picture, faults) = reference::decode(&plan, &codestream).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(faults, 0, "{name}");
        let word_bytes = picture.format.word_bytes();
        if let Some(wanted) = case["sha256"].as_str() {
            let bytes: Vec<u8> = picture
                .planes
                .concat()
                .iter()
                .flat_map(|sample| sample.to_le_bytes().into_iter().take(word_bytes))
                .collect();
            let hash = gst::glib::compute_checksum_for_data(gst::glib::ChecksumType::Sha256, &bytes).unwrap();
            assert_eq!(hash, wanted, "{name}");
            continue;
        }
        let bytes = Command::new("xz")
            .arg("-dc")
            .arg(folder().join(case["reference"].as_str().unwrap()))
            .output()
            .unwrap()
            .stdout;
        let mut wanted =
            bytes.chunks(word_bytes).map(|word| word.iter().rfold(0.0, |sum, &byte| 256.0 * sum + f64::from(byte)));
        let stride = case["stride"].as_u64().unwrap() as usize;
        for (index, plane) in picture.planes.iter().enumerate().take(case["peak"].as_array().unwrap().len()) {
            let rows = plane.chunks(picture.plane_size(index).width as usize).step_by(stride);
            let errors: Vec<f64> = rows
                .flat_map(|row| row.iter().step_by(stride))
                .map(|&s| f64::from(s) - wanted.next().unwrap())
                .collect();
            let peak = errors.iter().fold(0.0, |peak, error| error.abs().max(peak));
            let mse = errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64;
            let limit = |key: &str| case[key][index].as_f64().unwrap();
            assert!(peak <= limit("peak") && mse <= limit("mse"), "{name}, component {index}: peak {peak}, mse {mse}");
        }
    }
}
