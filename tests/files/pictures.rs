//! Samples and labels.

use serde_json::Value;

use crate::clips::*;

const HDR: &str = "-c:v libx265 -pix_fmt yuv420p10le -color_primaries bt2020 -color_trc smpte2084 -colorspace bt2020nc \
    -x265-params log-level=error:colorprim=bt2020:transfer=smpte2084:colormatrix=bt2020nc:max-cll=900,300:\
    master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)";

#[test]
fn each_kind_of_master_keeps_its_samples_and_leaves_ffmpegs_checksums() {
    // The scaler fills the low bits, and the alpha varies.
    let deep = "-vf format=yuva444p16le,geq=lum=lum(X\\,Y)+X*3:cb=cb(X\\,Y):a=X*Y*9";
    let cases = [
        (format!("{PATTERN} {deep} -c:v png -pix_fmt rgb48be"), "in.mov", "out.mov", "rgb48be"),
        (format!("{PATTERN} {deep} -c:v prores_ks -profile:v 4444"), "in.mov", "out.mp4", "yuva444p12le"),
        (format!("{PATTERN} {deep} -c:v png -pix_fmt rgba"), "in.mov", "out.mxf", "rgba"),
        (format!("{PATTERN} {deep},scale=93:61 -c:v ffv1 -pix_fmt yuv422p16le"), "in.mkv", "out.mj2", "yuv422p16le"),
        (format!("{PATTERN} {deep} -c:v ffv1 -pix_fmt gray10le"), "in.mkv", "out", "gray10le"),
        (format!("{PATTERN} -s 720x480 -r 30000/1001 -frames:v 2 -pix_fmt yuv411p"), "in.dv", "out.mov", "yuv411p"),
        (
            format!("{PATTERN} -s 256x128 -c:v dnxhd -profile:v dnxhr_hqx -pix_fmt yuv422p10le"),
            "in.mxf",
            "out.mxf",
            "yuv422p10le",
        ),
        (format!("{PATTERN} {deep} -pix_fmt gbrp10le"), "in.%04d.dpx", "out.mxf", "gbrp10le"),
        (format!("{PATTERN} -c:v rawvideo -pix_fmt uyvy422"), "in.mov", "out.mov", "yuv422p"),
    ];
    for (source, input, output, format) in cases {
        let folder = Folder::with_clip(&format!("{source} {input}"));
        folder.encode(&format!("{input} -o {output}"));
        folder.assert_pictures(output, input, format);
        let expected = sums(&folder.ffmpeg(&format!("-i {input} -pix_fmt {format} -f framemd5 -")));
        assert_eq!(sums(&folder.read(&format!("{output}.framemd5"))), expected, "{format}");
    }
}

#[test]
fn interlace_aspect_and_timecode_survive_a_file_and_a_folder_of_fields() {
    let source = "-s 720x486 -r 30000/1001 -frames:v 3 -vf setfield=bff,setdar=4/3 -c:v v210 -field_order bb";
    let folder = Folder::with_clip(&format!("{PATTERN} {source} -timecode 01:02:03;04 in.mov"));
    folder.encode("in.mov -o first.mxf");
    folder.encode("first.mxf -o fields preset=imf");
    assert!(folder.path.join("fields/000005.j2c").exists());
    folder.encode("fields -o back.mov --copy");

    folder.assert_pictures("back.mov", "in.mov", "yuv422p10le");
    let video = &folder.streams("back.mov")[0];
    let labels = [&video["sample_aspect_ratio"], &video["r_frame_rate"], &video["tags"]["timecode"]];
    assert_eq!(labels, ["9:10", "30000/1001", "01:02:03;04"]);
    assert!(["bb", "bt"].contains(&video["field_order"].as_str().unwrap()), "{video}");
    folder.refuse("in.mov -o package --imf", "cannot hold interlaced video; write a .mov");
}

#[test]
fn hdr_labels_survive_each_container() {
    let folder = Folder::with_clip(&format!("{PATTERN} {HDR} in.mp4"));
    for (input, output) in
        [("in.mp4", "frames"), ("frames", "first.mov"), ("first.mov", "next.mxf"), ("next.mxf", "last.mov")]
    {
        folder.encode(&format!("{input} -o {output}"));
    }
    folder.assert_pictures("last.mov", "in.mp4", "yuv420p10le");
    let video = &folder.streams("last.mov")[0];
    let colours = ["color_range", "color_space", "color_transfer", "color_primaries"].map(|name| &video[name]);
    assert_eq!(colours, ["tv", "bt2020nc", "smpte2084", "bt2020"]);
    let side_data = |name| video["side_data_list"].as_array().unwrap().iter().find_map(|data| data.get(name)).unwrap();
    let display = ["red_x", "green_y", "max_luminance", "min_luminance"].map(side_data);
    assert_eq!(display, ["34000/50000", "34500/50000", "10000000/10000", "50/10000"]);
    assert_eq!(["max_content", "max_average"].map(side_data), [900, 300]);
}

#[test]
fn full_range_is_kept_and_no_label_is_made_up() {
    let folder = Folder::with_clip(&format!("{PATTERN} -c:v ffv1 -pix_fmt yuv420p -color_range pc in.mkv"));
    folder.encode("in.mkv -o out.mov qfactor=90");
    let video = &folder.streams("out.mov")[0];
    assert_eq!([&video["color_range"], &video["color_primaries"]], [&Value::from("pc"), &Value::Null]);
    assert!(psnr(&folder.pictures("out.mov", "yuv420p"), &folder.ffmpeg("-i in.mkv -f rawvideo -")) > 30.0);
    assert!(!folder.path.join("out.mov.framemd5").exists());
}

/// Writes the track header's matrix, as a phone does.
pub fn turn(folder: &Folder, name: &str, [a, b, c, d]: [i32; 4]) {
    folder.edit(name, |file| {
        let matrix = file.windows(4).position(|name| name == b"tkhd").unwrap() + 44;
        file[matrix..][..20].copy_from_slice([a, b, 0, c, d].map(|sign| (sign << 16).to_be_bytes()).as_flattened());
    });
}

#[test]
fn a_rotation_is_kept_or_applied_or_refused() {
    let folder = Folder::with_clip(&format!("{PATTERN} -c:v png -pix_fmt rgb24 in.mov"));
    for matrix in [[0, 1, -1, 0], [0, -1, -1, 0], [1, 0, 0, -1]] {
        turn(&folder, "in.mov", matrix);
        folder.encode("in.mov -o kept.mov --overwrite");
        folder.encode("kept.mov -o upright.mxf --upright --overwrite");
        assert!(folder.pictures("upright.mxf", "rgb24") == folder.ffmpeg("-i in.mov -f rawvideo -"), "{matrix:?}");
    }
    folder.assert_pictures("kept.mov", "in.mov", "rgb24");
    folder.refuse("in.mov -o out.mxf", "cannot hold its rotation; write a .mov, or add --upright");
}

#[test]
fn a_size_and_a_format_make_a_proxy_or_an_imf_package() {
    let source = format!("{PATTERN} {} -vf setsar=2 -pix_fmt yuv420p -c:v ffv1 -c:a pcm_s16le", noise(48_000, 2, 0.24));
    let folder = Folder::with_clip(&format!("{source} in.mkv"));
    folder.encode("in.mkv -o proxy.mov --size x16");
    folder.assert_pictures("proxy.mov", "in.mkv -s 48x16", "yuv420p");

    folder.refuse("in.mkv -o package --imf", "add --pixel-format yuv422p10le");
    folder.encode("in.mkv -o package --imf --pixel-format yuv422p10le --colorimetry bt709");
    folder.encode("package -o back.mov --copy");
    folder.assert_pictures("back.mov", "in.mkv", "yuv422p10le");
    assert!(folder.samples("back.mov", 0, "s24le") == folder.samples("in.mkv", 0, "s24le"));
}

#[test]
fn a_transport_stream_whose_size_changes_needs_one_size() {
    let folder = Folder::with_clip(&format!("{PATTERN} -c:v libx264 in.ts"));
    let second =
        folder.ffmpeg(&format!("{PATTERN} -s 64x96 -c:v libx264 -f mpegts -mpegts_flags initial_discontinuity -"));
    folder.edit("in.ts", |stream| stream.extend(second));
    folder.refuse("in.ts -o out.mov --allow-damage", "size changes after");
    folder.encode("in.ts -o out.mov --allow-damage --size 96x64");
    folder.assert_pictures("out.mov", "in.ts", "yuv420p");
}

#[test]
fn a_transport_stream_whose_format_changes_needs_one_format() {
    let folder = Folder::with_clip(&format!("{PATTERN} -c:v libx264 in.ts"));
    let second = folder.ffmpeg(&format!("{PATTERN} -pix_fmt yuv422p -c:v libx264 -output_ts_offset 0.32 -f mpegts -"));
    folder.edit("in.ts", |stream| stream.extend(second));
    folder.refuse("in.ts -o out.mov --allow-damage --size 96x64", "pixel format changes after");
    folder.encode("in.ts -o out.mov --allow-damage --pixel-format yuv422p");
    folder.assert_pictures("out.mov", "in.ts", "yuv422p");
}

#[test]
fn what_no_output_holds_is_refused_until_it_is_dropped() {
    let folder = Folder::new();
    std::fs::write(folder.path.join("text.srt"), "1\n00:00:00,000 --> 00:00:00,200\nHello\n").unwrap();
    folder.ffmpeg(&format!("{PATTERN} -i text.srt -map 0 -map 0 -map 1 -c:v ffv1 in.mkv"));
    folder.refuse("in.mkv -o out.mov", "--drop captions");
    folder.refuse("in.mkv -o out.mov --drop captions", "--drop other-video");
    folder.encode("in.mkv -o out.mov --drop captions,other-video");
}

#[test]
fn chapters_are_left_out_with_a_warning() {
    let folder = Folder::new();
    std::fs::write(folder.path.join("list.txt"), ";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/25\nSTART=0\nEND=3\n").unwrap();
    folder.ffmpeg(&format!("{PATTERN} -i list.txt -map_chapters 1 -c:v ffv1 in.mkv"));
    let outcome = crate::process::outcome(&mut folder.command("encode in.mkv -o out.mov"));
    assert!(outcome.status.success() && outcome.errors.contains("chapters is left out"), "{outcome:?}");
}
