//! Tests on containers that nvcc made from `tests/fixtures/layout.cu`.

use super::*;

const PTX: &[u8] = include_bytes!("../../../../tests/fixtures/layout.ptx");
const CUBIN: &[u8] = include_bytes!("../../../../tests/fixtures/lineinfo.cubin");
/// PTX for `sm_75`.
const PLAIN: &[u8] = include_bytes!("../../../../tests/fixtures/plain.fatbin");
/// Machine code for `sm_80`, and no PTX.
const LZ4: &[u8] = include_bytes!("../../../../tests/fixtures/lz4.fatbin");
/// PTX for `sm_75` and for `sm_90a`.
const ZSTD: &[u8] = include_bytes!("../../../../tests/fixtures/zstd.fatbin");
const ALL: [&[u8]; 5] = [PTX, CUBIN, PLAIN, LZ4, ZSTD];

const SCALE: &str = "_ZN5audio5scaleIfEEvcPT_6Window";

#[test]
fn every_container_gives_the_same_layout() {
    for bytes in ALL {
        let image = Image::parse(bytes).unwrap();
        let signature = image.signature(SCALE, 90).unwrap().unwrap();
        let layout: Vec<_> = signature.params.iter().map(|it| (it.offset, it.size)).collect();
        assert_eq!(layout, [(0, 1), (8, 8), (16, 16)]);
        assert_eq!(signature.name, "audio::scale<float>");
        assert_eq!(signature.params[1].source_type.as_deref(), Some("float*"));
        assert_eq!(image.signature("fil", 90).unwrap(), None);
    }
}

#[test]
fn chooses_the_newest_ptx_that_the_gpu_can_compile() {
    let target = |bytes, gpu| {
        let ptx = Image::parse(bytes).unwrap().ptx("fill", gpu).unwrap();
        ptx.map(|ptx| Target::of(&ptx).unwrap().architecture)
    };
    assert_eq!(
        [70, 80, 90, 100].map(|gpu| target(ZSTD, gpu)),
        [None, Some(75), Some(90), Some(75)]
    );
    assert_eq!(target(LZ4, 80), None);
}

#[test]
fn ptx_ends_at_a_nul() {
    let padded = [PTX, b"\0\xff"].concat();
    let ptx = Image::parse(&padded).unwrap().ptx("fill", 90).unwrap().unwrap();
    assert_eq!(ptx.as_bytes(), PTX);
}

#[test]
fn ptx_and_cubin_agree_on_where_a_kernel_is() {
    for bytes in [PTX, CUBIN] {
        let source = Image::parse(bytes).unwrap().kernel_source("fill", 90).unwrap();
        assert_eq!(source, SourceLine { file: "tests/fixtures/layout.cu".into(), line: 16 });
    }
    assert_eq!(Image::parse(LZ4).unwrap().kernel_source("fill", 80), None);
}

#[test]
fn a_cubins_ptx_gets_its_source_lines_back() {
    let lines_of_accesses = |ptx: &str| {
        let mut line = String::new();
        let mut found = Vec::new();
        for words in ptx.lines().map(|it| it.split_whitespace().collect::<Vec<_>>()) {
            match words[..] {
                [".loc", _, number, ..] => line = number.to_owned(),
                [opcode, ..] if opcode.contains(".global.f") || opcode.starts_with("st.") => {
                    found.push(line.clone());
                }
                _ => {}
            }
        }
        found
    };
    let recovered = Image::parse(CUBIN).unwrap().ptx(SCALE, 90).unwrap().unwrap();
    assert_eq!(lines_of_accesses(&recovered), ["17", "10", "11"]);
    assert!(recovered.contains(".file 1 \"tests/fixtures/layout.cu\""));
}

#[test]
fn an_entry_cannot_claim_a_huge_size() {
    for (size, expected) in [(1_u64 << 40, "the limit is"), (1 << 29, "cannot hold")] {
        let mut bytes = LZ4.to_vec();
        bytes[72..80].copy_from_slice(&size.to_le_bytes());
        let error = Image::parse(&bytes).unwrap().signatures().unwrap_err();
        assert!(format!("{error:#}").contains(expected), "{error:#}");
    }
}

macro_rules! fixture {
    ($name:literal) => {
        &include_bytes!(concat!("../../../../tests/fixtures/targets/", $name, ".fatbin"))[..]
    };
}

#[test]
fn finds_the_ptx_of_the_code_that_the_driver_would_run() {
    let none = "none";
    for (bytes, gpu, runs, ptx) in [
        (fixture!("specific"), 90, "compute_90a", "compute_90a"),
        (fixture!("specific"), 100, "compute_90", "compute_90"),
        (fixture!("family"), 103, "compute_100f", "compute_100f"),
        (fixture!("family"), 90, none, none),
        (fixture!("older_ptx"), 90, "compute_90", "compute_75"),
        (fixture!("older_ptx"), 86, "compute_75", "compute_75"),
        (fixture!("newer_ptx"), 90, "compute_90", none),
        (fixture!("from_older_ptx"), 90, "compute_75", "compute_75"),
        (fixture!("concat"), 86, "compute_80", "compute_80"),
        (fixture!("concat"), 90, "compute_90a", "compute_90a"),
    ] {
        let image = Image::parse(bytes).unwrap();
        let found = image.ptx("store", gpu).unwrap().and_then(|text| Target::of(&text));
        let shown = [image.compiled_from(gpu), found]
            .map(|target| target.map_or(none.into(), |target| target.to_string()));
        assert_eq!(shown, [runs, ptx], "on sm_{gpu}");
    }
}

#[test]
fn linked_code_has_ptx_only_if_all_that_it_calls_has() {
    let ptx = |parts: &[&[u8]]| Image::parse(&parts.concat()).unwrap().ptx("store", 90).unwrap();
    let [linked, caller, callee] = [fixture!("linked"), fixture!("caller"), fixture!("callee")];
    assert!(ptx(&[linked, caller, callee]).is_some_and(|text| text.contains("st.")));
    assert_eq!(ptx(&[linked, caller]), None);
}
