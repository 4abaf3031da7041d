//! The shared reader of headers and packet headers, and the plan that is built from them.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use fastrand::Rng;
use gsthtj2k::codec::geometry::{Log2Size, Rect, Size};
use gsthtj2k::codec::plan::Plan;
use gsthtj2k::codec::syntax::markers::{PPM, PPT, SOP_BYTES, starts_with_sop};
use gsthtj2k::codec::syntax::*;
use gsthtj2k::cpu::CpuBackend;

use crate::common::cases::Case;
use crate::common::decode::{peer, run};
use crate::common::picture::Content;

type Failure = Box<dyn std::error::Error>;

fn encoded(case: &Case) -> Vec<u8> {
    case.job().encode(&CpuBackend::new(1))
}

fn written(header: &MainHeader) -> Vec<u8> {
    let mut bytes = Vec::new();
    header.write(&mut bytes);
    bytes.extend(markers::SOT.to_be_bytes());
    bytes
}

#[derive(Default)]
struct TileBytes<'a> {
    headers: Vec<Segments<'a>>,
    /// From PPM or PPT.
    packet_headers: Option<Vec<u8>>,
    data: Vec<u8>,
}

/// Reads every packet header, as a decoder would. Fails unless the packets fill each tile exactly.
fn read_all(bytes: &[u8]) -> Result<(Plan, Vec<Contribution>), Failure> {
    let (header, headers) = (MainHeader::parse(bytes)?, Headers::parse(bytes)?);
    Plan::check_image(&header.image)?;
    let components = header.image.components.len();
    let joined =
        |segments: Segments, marker| Vec::from_iter(segments.fields_of(marker).flat_map(|f| f.iter().skip(1).copied()));
    let ppm = joined(headers.main, PPM);
    let (mut ppm, mut tiles) = (&ppm[..], BTreeMap::<usize, TileBytes>::new());
    for (part, end) in headers.tile_parts(bytes) {
        let tile = tiles.entry(part.id.tile.into()).or_default();
        tile.headers.push(part.segments);
        tile.data.extend(&bytes[part.header.end..end]);
        if let Some(length) = ppm.split_off(..4) {
            let own = ppm.split_off(..u32::from_be_bytes(length.try_into()?) as usize).ok_or("PPM is cut short")?;
            tile.packet_headers.get_or_insert_default().extend(own);
        } else if part.segments.contains(PPT) {
            tile.packet_headers.get_or_insert_default().extend(joined(part.segments, PPT));
        }
    }
    let mut styles = BTreeMap::new();
    for (&index, tile) in &tiles {
        let style = header.coding.for_tile(&tile.headers, components)?;
        header.quantisation.for_tile(tile.headers[0], components)?.check(&style, components)?;
        styles.insert(index, style);
    }

    let (plan, mut found) = (Plan::new(header.image.clone(), header.coding.clone(), styles)?, Vec::new());
    for (index, tile) in plan.tiles.iter().enumerate() {
        let bytes = tiles.get(&index).ok_or("a tile is missing")?;
        let (mut data, mut packed) = (&bytes.data[..], bytes.packet_headers.as_deref());
        let (packets, mut readers) = (&plan.packets[tile.packets.clone()], BTreeMap::<usize, PacketReader>::new());
        let mut read_packet = |index: usize, layer| -> Result<(), Failure> {
            let (packet, reader, mut body) = (&packets[index], readers.entry(index).or_default(), 0);
            if layer == 0 {
                reader.start(plan.grids[packet.grids.clone()].iter().map(|grid| grid.size));
            }
            data = &data[if starts_with_sop(data) { SOP_BYTES } else { 0 }..];
            let source = packed.as_mut().unwrap_or(&mut data);
            let length = reader.read(source, |part| {
                body += part.bytes as usize;
                found.push(Contribution { block: packet.blocks.start + part.block, ..part });
            })?;
            *source = &source[length..];
            data = data.get(body..).ok_or("a packet overruns its tile")?;
            Ok(())
        };
        let visit = |index, layer| read_packet(index, layer).map_or_else(ControlFlow::Break, ControlFlow::Continue);
        if let ControlFlow::Break(failure) = tile.style.for_each_packet(packets.iter().map(|p| &p.precinct), visit) {
            return Err(failure);
        }
        if !data.is_empty() {
            return Err("bytes are left in a tile".into());
        }
    }
    Ok((plan, found))
}

#[test]
fn our_codestreams_give_back_their_header_plan_and_packets() {
    for case in (0..60).map(|seed| Case::random(seed, 100)) {
        let job = case.job();
        let codestream = encoded(&case);
        let rewritten = written(&MainHeader::parse(&codestream).unwrap());
        assert!(codestream.starts_with(&rewritten[..rewritten.len() - 2]), "{case:?}");

        let (plan, found) = read_all(&codestream).unwrap();
        let blocks = |plan: &Plan| Vec::from_iter(plan.blocks.iter().map(|b| (b.area, b.component, b.band)));
        assert_eq!(blocks(&plan), blocks(&job.plan), "{case:?}");
        for part in found {
            let block = &plan.blocks[part.block];
            let planes = job.steps.band(block.component.into(), block.band).bit_planes;
            assert_eq!((part.first_pass, part.passes, part.missing_planes), (0, 1, planes - 1), "{case:?}");
        }
    }
}

#[test]
fn packet_headers_with_placeholders_and_refinement_are_read() {
    let layers = [
        // Not empty, included, Z = 2, two passes, Lblock stays 3, and a zero length of 4 bits: placeholders.
        ("1 1 001 10 0 0000", vec![]),
        // Included, three passes, Lblock 4. Passes 2 and 3 have 9 bytes in 5 bits, and SigProp has 3 in 4 bits.
        ("1 1 1100 10 01001 0011", vec![(3, 1, 9), (4, 1, 3)]),
        ("0", vec![]),
        // Four passes: MagRef, then the next set's cleanup, and its two refinement passes in one length of 5 bits.
        ("1 1 1101 0 0010 0111 00110", vec![(5, 1, 2), (6, 1, 7), (7, 2, 6)]),
    ];
    let mut reader = PacketReader::default();
    reader.start([Size::new(1, 1)]);
    for (bits, expected) in layers {
        let digits = Vec::from_iter(bits.chars().filter_map(|digit| digit.to_digit(2)));
        let header = Vec::from_iter(
            digits.chunks(8).map(|byte| byte.iter().zip(0..).map(|(&bit, at)| (bit as u8) << (7 - at)).sum::<u8>()),
        );
        let mut found = Vec::new();
        assert_eq!(reader.read(&header, |part| found.push(part)), Ok(header.len()), "{bits}");
        assert!(found.iter().all(|part| part.missing_planes == 2));
        assert_eq!(Vec::from_iter(found.iter().map(|part| (part.first_pass, part.passes, part.bytes))), expected);
    }
}

fn small_header() -> MainHeader {
    MainHeader::parse(&encoded(&Case::new("RGB", 16, 16, Content::Natural).at(80.0))).unwrap()
}

#[test]
fn origins_and_a_style_for_each_component_and_tile_shape_the_plan() {
    let mut header = small_header();
    let image = &mut header.image;
    (image.area, image.tile_origin, image.tile_size) =
        (Rect { x0: 5, y0: 3, x1: 20, y1: 8 }, (2, 1), Size::new(10, 50));
    image.components[2] = ImageComponent { depth: 4, signed: true, subsampling: Size::new(3, 1) };
    let style = &mut header.coding.components;
    style.default.precincts.truncate(1);
    style.overrides.insert(2, ComponentStyle { block: Log2Size { x: 2, y: 2 }, ..style.default.clone() });
    let mut second_tile =
        CodingStyle { components: PerComponent::uniform(style.default.clone()), ..header.coding.clone() };
    second_tile.components.default.precincts = vec![Log2Size { x: 4, y: 4 }];
    assert_eq!(MainHeader::parse(&written(&header)).as_ref(), Ok(&header));

    let plan = Plan::new(header.image.clone(), header.coding.clone(), [(1, second_tile)].into()).unwrap();
    let blocks = Vec::from_iter(plan.blocks.iter().map(|b| (b.component, b.area.x0..b.area.x1, b.area.y0..b.area.y1)));
    let first = [(0, 5..12, 3..8), (1, 5..12, 3..8), (2, 2..4, 3..4), (2, 2..4, 4..8)];
    let second = [(0, 12..16, 3..8), (1, 12..16, 3..8), (2, 4..7, 3..8), (0, 16..20, 3..8), (1, 16..20, 3..8)];
    assert_eq!(blocks, [&first[..], &second].concat());
}

#[test]
fn errors_name_the_marker_the_field_and_the_limit() {
    let good = written(&small_header());
    let cod = good.windows(2).position(|pair| pair == markers::COD.to_be_bytes()).unwrap();
    for (at, value, message) in [
        (6, 0xC0, "Part 2"),
        (41, 0, "SIZ gives 0 as the count of components, where 1 to 16384"),
        (41, 4, "SIZ is too short"),
        (43, 0, "SIZ gives 0 as a horizontal subsampling"),
        (cod + 1, 0x64, "has no COD"),
        (cod + 5, 5, "COD gives 5 as the progression order, where 0 to 4"),
        (cod + 9, 33, "COD gives 33 as the count of levels, where 0 to 32"),
    ] {
        let mut bytes = good.clone();
        bytes[at] = value;
        let error = MainHeader::parse(&bytes).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    for (side, log2_precinct, message) in [(16_385, 15, "1 to 16384"), (16_384, 1, "4194304 packets")] {
        let mut header = small_header();
        (header.image.area, header.image.tile_size) = (Rect::of_size(Size::new(side, side)), Size::new(side, side));
        header.coding.components.default.precincts.fill(Log2Size { x: log2_precinct, y: log2_precinct });
        let error = Plan::new(header.image.clone(), header.coding.clone(), BTreeMap::new()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn damaged_codestreams_give_errors_and_no_panic() {
    let corpus = Vec::from_iter((0..12).map(|seed| encoded(&Case::random(seed, 24))));
    let (mut rng, mut refused) = (Rng::with_seed(1), 0);
    for _ in 0..4000 {
        let mut bytes = rng.choice(&corpus).unwrap().clone();
        for _ in 0..rng.u8(1..4) {
            let reach = *rng.choice(&[80, bytes.len()]).unwrap();
            let (at, any) = (rng.usize(..reach.min(bytes.len())), rng.u8(..));
            bytes[at] = rng.choice([0, 1, 0xFF, any]).unwrap();
        }
        refused += usize::from(read_all(&bytes).is_err());
        if let Ok(header) = MainHeader::parse(&bytes) {
            assert_eq!(MainHeader::parse(&written(&header)), Ok(header));
        }
    }
    assert!((1000..3900).contains(&refused), "{refused}");
}

#[test]
#[ignore = "needs current OpenJPH"]
fn peers_codestreams_with_origins_and_tile_parts_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.pgm"), folder.path().join("out.j2c"));
    let picture = Case::new("GRAY8", 150, 90, Content::Natural).picture();
    let samples = picture.planes[0].iter().map(|&sample| sample as u8);
    std::fs::write(&input, Vec::from_iter(b"P5\n150 90\n255\n".iter().copied().chain(samples))).unwrap();
    for order in ["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"] {
        let options = "-image_offset {37,21} -tile_offset {9,2} -tile_size {61,47} -precincts {16,8} -tileparts R";
        let mut command = peer("ojph_compress");
        run(command.arg("-i").arg(&input).arg("-o").arg(&output).args(options.split(' ')).args(["-prog_order", order]));
        let (plan, _) = read_all(&std::fs::read(&output).unwrap()).unwrap();
        assert_eq!((plan.image.area, plan.tiles.len()), (Rect { x0: 37, y0: 21, x1: 187, y1: 111 }, 9), "{order}");
    }
}

#[test]
#[ignore = "needs a folder of other encoders' codestreams in HTJ2K_CODESTREAMS"]
fn a_folder_of_codestreams_is_read() {
    let folder = std::env::var("HTJ2K_CODESTREAMS").expect("HTJ2K_CODESTREAMS names a folder");
    let mut read = 0;
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if !path.extension().is_some_and(|extension| ["j2c", "j2k", "jph"].iter().any(|known| extension == *known)) {
            continue;
        }
        let file = std::fs::read(&path).unwrap();
        let bytes = &file[file.windows(4).position(|start| start == markers::SIGNATURE).unwrap()..];
        let Ok(header) = MainHeader::parse(bytes) else {
            assert!(Headers::parse(bytes).unwrap().image.has_extensions(), "{path:?}");
            println!("{path:?} is of Part 2");
            continue;
        };
        assert_eq!(MainHeader::parse(&written(&header)).as_ref(), Ok(&header), "{path:?}");
        if header.coding.components.default.block_style.is_ht() && Plan::check_image(&header.image).is_ok() {
            read_all(bytes).unwrap_or_else(|failure| panic!("{path:?}: {failure}"));
            read += 1;
        } else {
            println!("{path:?} has Part 1 code-blocks, or is past a limit");
        }
    }
    println!("The packets of {read} files were read");
    assert!(read > 0);
}
