use serde_json::{Value, json};

use super::*;
use crate::capsule::{Buffer, Contents, Data, Extent};
use crate::code::CodeLoc;
use crate::cuda::CuResult;
use crate::finding::{
    Atom, Condition, Factor, Formula, NotRun, Outcome, Relation, Term, ThreadFault, Trial,
};
use crate::trace::AllocationId;

fn sample() -> Capsule {
    let path = "tests/formats/trace-1/trace/launch-1.capsule";
    Capsule::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The sample's story, with this JSON text at the key of its case.
fn story_with(key: &str, text: &str) -> Vec<u8> {
    let mut story = json!({"case": sample().case, "diagnosis": null});
    story["case"][key] = Value::from("HERE");
    story.to_string().replace("\"HERE\"", text).into_bytes()
}

/// A body as another program might write it, with no padding.
fn body(story: &[u8], images: BTreeMap<ModuleId, Packed>) -> Vec<u8> {
    let story = Packed::new(story).unwrap();
    postcard::to_stdvec(&Body { story, images, memory: Memory::new() }).unwrap()
}

fn refusal(body: &[u8]) -> String {
    format!("{:#}", Capsule::decode(body).map(drop).unwrap_err())
}

fn list(item: &str, count: usize) -> String {
    format!("[{}{item}]", format!("{item},").repeat(count - 1))
}

#[test]
fn a_small_file_of_millions_of_notes_is_refused_by_the_limit() {
    let body = body(&story_with("gaps", &list("\"\"", 3_000_000)), BTreeMap::new());
    assert!(body.len() < 16 << 10);
    let refusal = refusal(&body);
    assert!(
        refusal.contains("the limit for its size (128 MiB and 256 times the file)"),
        "{refusal}"
    );
}

#[test]
fn every_kind_of_value_is_paid_for_with_at_least_its_size() {
    const COUNT: usize = 20_000;
    let map = |value: &str| {
        let entries = Vec::from_iter((0..COUNT).map(|key| format!("\"{key}\":{value}")));
        format!("{{{}}}", entries.join(","))
    };
    let record = |event: &str| format!(r#"{{"seq":1,"time":0,"thread":0,"event":{event}}}"#);
    let finished = list("[1,1]", COUNT);
    let nested = format!(r#"{{"Dropped":[{finished},0,[0,0,0]]}}"#);
    let kinds = [
        ("gaps", list("\"\"", COUNT), size_of::<String>()),
        ("gaps", list(&format!("\"{}\"", "a".repeat(100)), COUNT), 100),
        ("blocks", list("0", COUNT), 8),
        ("stacks", map("[]"), size_of::<Vec<u8>>()),
        ("sources", map(r#"{"1":""}"#), 11 * size_of::<String>()),
        ("history", list(&record(r#"{"Texture":0}"#), COUNT), size_of::<crate::trace::Record>()),
        ("history", list(&record(&nested), 1), 16),
        ("unknown", format!("\"{}\"", "\\n".repeat(COUNT)), 8),
    ];
    for (key, text, size) in kinds {
        let parse = |text: &[u8], limit| {
            let parsed = Story::parse(text, &Allowance::new(limit as u64, "refused".into()));
            parsed.map(drop).map_err(|error| format!("{error:#}"))
        };
        assert_eq!(parse(&story_with("unknown", "0"), COUNT * size), Ok(()));
        let story = story_with(key, &text);
        assert_eq!(parse(&story, COUNT * size), Err("refused".into()), "{key}: {text:.60}");
        assert_eq!(parse(&story, COUNT * size * 8), Ok(()), "{key}: {text:.60}");
    }
}

#[test]
fn extents_and_pointers_are_paid_for() {
    let extents = vec![Extent { offset: 0, size: 0, data: Data::Initial }; 1000];
    let pointers = (0..4000).collect();
    for contents in
        [Contents { extents, ..Default::default() }, Contents { pointers, ..Default::default() }]
    {
        let bytes =
            postcard::to_stdvec(&Memory::store(&[(AllocationId(1), contents)].into())).unwrap();
        let read = |limit| take::<Memory>(&bytes, &Allowance::new(limit, "refused".into()));
        assert_eq!(read(32_000).map(drop).unwrap_err().to_string(), "refused");
        assert!(read(128_000).is_ok());
    }
}

#[test]
fn images_are_paid_for_together_before_any_is_unpacked() {
    // Only the header of a frame, so that unpacking it would give another error.
    let claim = Packed::new(&vec![0; 1 << 20]).unwrap().bytes()[..12].to_vec();
    let images = (0..100).map(|id| (ModuleId(id), Packed(Blob(claim[..].into()))));
    let refusal = refusal(&body(&story_with("unknown", "0"), images.collect()));
    assert!(refusal.contains("the limit for its size"), "{refusal}");
}

#[test]
fn no_size_of_file_lifts_the_last_limit() {
    let allowance = Allowance::to_unpack(u64::MAX);
    allowance.spend(4 << 30).unwrap();
    assert!(allowance.spend(1).unwrap_err().to_string().contains("4 GiB, the limit for any"));
}

#[test]
fn nesting_is_refused_by_the_limit_and_an_error_stays_short() {
    let nested = |depth| story_with("unknown", &("[".repeat(depth) + &"]".repeat(depth)));
    assert!(Capsule::decode(&body(&nested(125), BTreeMap::new())).is_ok());
    assert!(refusal(&body(&nested(126), BTreeMap::new())).contains("limit of 127 levels"));
    let long = story_with("time", &format!("\"{}\"", "[".repeat(10_000)));
    let refusal = refusal(&body(&long, BTreeMap::new()));
    assert!(refusal.contains("invalid type") && refusal.len() < 400, "{refusal}");
}

#[test]
fn a_formula_as_deep_as_the_interpreter_makes_is_saved_with_its_value() {
    let formula =
        |atom| Formula::from(Term { coefficient: 1, factors: vec![Factor { atom, value: 7 }] });
    let wrap = |inner, _| formula(Atom::Op { name: ">>".into(), operands: vec![inner] });
    let with_depth = |depth: u32, innermost| {
        let mut capsule = sample();
        let explanation =
            capsule.diagnosis.as_mut().unwrap().evidence.explanation.as_mut().unwrap();
        let ThreadFault::Access { address, .. } = &mut explanation.fault else { panic!() };
        *address = (0..depth).fold(formula(innermost), wrap);
        let (left, right) = (address.clone(), address.clone());
        explanation.conditions.push(Condition {
            left,
            relation: Relation::Less,
            right,
            at: CodeLoc::PtxLine(1),
        });
        capsule
    };
    let saved = |capsule: &Capsule| Capsule::decode(&capsule.encode().unwrap()).unwrap().diagnosis;
    let deepest = with_depth(14, Atom::Param { offset: 0, size: 8 });
    assert_eq!(saved(&deepest), deepest.diagnosis);
    assert_eq!(saved(&with_depth(96, Atom::Iteration)), with_depth(14, Atom::Opaque).diagnosis);
}

#[test]
fn what_packs_too_well_is_padded_so_that_it_opens() {
    let mut capsule = sample();
    let plain = capsule.encode().unwrap().len();
    capsule.images.insert(ModuleId(9), vec![0; 80 << 20].into());
    let padded = capsule.encode().unwrap();
    assert!(plain < 8 << 10 && (128 << 10..136 << 10).contains(&padded.len()), "{}", padded.len());
    assert!(Capsule::decode(&padded).unwrap().images == capsule.images);
}

#[test]
fn a_capsule_of_many_allocations_and_suspects_opens() {
    let mut capsule = sample();
    let case = &mut capsule.case;
    let buffer = case.buffers[0].clone();
    case.buffers.extend((100..200_100).map(|id| Buffer { id: AllocationId(id), ..buffer.clone() }));
    case.suspects = vec![case.suspects[0].clone(); 50_000];
    assert!(Capsule::decode(&capsule.encode().unwrap()).unwrap().case == capsule.case);
}

fn stored_json(body: &[u8]) -> Value {
    let (body, _): (Body, _) = take(body, &Allowance::for_tables()).unwrap();
    serde_json::from_slice(&body.story.unpack().unwrap()).unwrap()
}

/// Keys may be added, and nothing else may change.
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (key, then) in then {
                let now = now.get(key).unwrap_or_else(|| panic!("{path}/{key} is lost"));
                assert_keeps(now, then, &format!("{path}/{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_keeps(now, then, path));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn all_that_version_1_stored_survives_a_read_and_a_write() {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    let folders = ["formats/capsules-1", "formats/trace-1/trace", "recorded", "recorded/core"];
    let entries = folders.iter().flat_map(|folder| tests.join(folder).read_dir().unwrap());
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|it| it == "capsule"));
    assert!(!paths.is_empty());
    for path in paths {
        let then = &std::fs::read(&path).unwrap()[HEADER..];
        let now = &Capsule::open(&path).unwrap().encode().unwrap();
        assert_keeps(&stored_json(now), &stored_json(then), &path.to_string_lossy());
        let rest = |body| {
            let ((_story, images), memory): ((Packed, BTreeMap<ModuleId, Packed>), _) =
                take(body, &Allowance::for_tables()).unwrap();
            (Vec::from_iter(images.iter().map(|(id, it)| (*id, it.unpack().unwrap()))), memory)
        };
        assert!(rest(now) == rest(then), "{}", path.display());
    }
}

#[test]
fn a_machine_code_offset_and_a_busy_device_are_stored() {
    let mut capsule = sample();
    let evidence = &mut capsule.diagnosis.as_mut().unwrap().evidence;
    evidence.explanation.as_mut().unwrap().at = CodeLoc::SassOffset(0x1a0);
    // Each says the opposite of what its words suggest.
    for (why, device_busy) in [("?".into(), true), (CuResult::OUT_OF_MEMORY.to_string(), false)] {
        let outcome = Outcome::NotRun(NotRun { why, device_busy });
        evidence.trials.push(Trial { what: String::new(), outcome });
    }
    let body = capsule.encode().unwrap();
    assert_eq!(stored_json(&body)["diagnosis"]["evidence"]["explanation"]["sass_offset"], 0x1a0);
    assert_eq!(Capsule::decode(&body).unwrap().diagnosis, capsule.diagnosis);
}

#[test]
fn a_file_that_does_not_say_whether_the_device_was_busy_is_judged_by_its_words() {
    let mut story = stored_json(&sample().encode().unwrap());
    for (error, device_busy) in [
        (CuResult::OUT_OF_MEMORY, true),
        (CuResult::DEVICE_UNAVAILABLE, true),
        (CuResult::INVALID_VALUE, false),
    ] {
        let why = format!("cuMemCreate: {error}");
        story["diagnosis"]["evidence"]["trials"] =
            json!([{"what": "", "outcome": {"not-run": why}}]);
        let read = Capsule::decode(&body(story.to_string().as_bytes(), BTreeMap::new())).unwrap();
        let outcome = &read.diagnosis.unwrap().evidence.trials[0].outcome;
        assert_eq!(*outcome, Outcome::NotRun(NotRun { why, device_busy }));
    }
}

/// A view makes a row for every eight bytes of a launch's parameters.
#[test]
fn an_earlier_kernel_with_impossibly_large_parameters_is_refused() {
    let mut capsule = sample();
    let launch = capsule.case.launch().unwrap().clone();
    let mut signature = launch.signature;
    signature.params[0].size = 1 << 30;
    capsule.case.kernels.insert(launch.kernel.id, signature);
    let error = capsule.check().unwrap_err().to_string();
    assert!(error.contains("32 KiB of parameters"), "{error}");
}
