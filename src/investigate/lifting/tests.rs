use std::time::Duration;

use super::*;
use crate::checks::CheckKind;
use crate::code::CodeLoc;
use crate::finding::{Layout, Outcome};
use crate::gpu::Workers;
use crate::investigate::blocks;
use crate::investigate::investigation::Investigation;
use crate::replay::{Experiment, Interpreter, is_divisible};

/// `word_increment`, which faulted on a GPU with a stride in bytes.
fn recorded() -> Capsule {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/machine_code.capsule");
    Capsule::open(path.as_ref()).unwrap()
}

fn lifted() -> Capsule {
    let kernel = serde_json::from_str(include_str!("../../../tests/recorded/machine_code.json"));
    let mut capsule = recorded();
    let text = fitted(kernel.unwrap(), &capsule, capsule.case.launch().unwrap()).unwrap();
    capsule.set_lifted(text.into());
    capsule
}

fn with_replayer<T>(backend: Backend, work: impl FnOnce(&Replayer) -> T) -> T {
    work(&Replayer::new(&Workers::new(backend).unwrap(), Duration::from_secs(1)))
}

#[test]
fn lifted_code_is_stored_and_an_older_capsule_has_none() {
    assert!(recorded().program().unwrap().is_none());
    let (capsule, file) = (lifted(), tempfile::NamedTempFile::new().unwrap());
    capsule.save(file.path()).unwrap();
    let opened = Capsule::open(file.path()).unwrap();
    assert_eq!(opened.lifted(), capsule.lifted());
    assert!(opened.program().unwrap().unwrap().is_lifted());
    assert!(opened.ptx().unwrap().is_none() && !is_divisible(&opened));
}

#[test]
fn the_cpu_device_gets_no_lifted_code() {
    with_replayer(Backend::Cpu, |replayer| {
        let capsule = lifted();
        assert!(lift(&recorded(), replayer).unwrap().is_none());
        assert!(for_device(&capsule, replayer).lifted().is_none());
        assert!(Investigation::new(capsule.clone(), replayer).code.is_none());
        let plain = Experiment::plain(Layout::Recorded, capsule.lifted().map(|text| &**text));
        let checked = Experiment { checks: [CheckKind::Bounds].into(), ..plain };
        let outcome = replayer.run(&capsule, &checked).outcome;
        assert!(matches!(&outcome, Outcome::NotRun(it) if it.why.contains("no machine code")));
    });
}

#[test]
fn a_kernel_launched_by_one_of_nvidias_libraries_gets_a_note_in_place_of_code() {
    let mut capsule = recorded();
    let stack = capsule.case.launch().unwrap().origin().unwrap();
    capsule.case.stacks.get_mut(&stack).unwrap()[0].object = "/lib/libcublas.so.13".into();
    with_replayer(Backend::Gpu, |replayer| {
        // Nor does it once the capsule is cut down to a few suspects.
        for capsule in [capsule.among(0..1), capsule] {
            let capsule = Capsule { programs: Default::default(), ..capsule };
            let mut investigation = Investigation::new(capsule, replayer);
            investigation.lift();
            assert!(investigation.code.is_none());
            assert_eq!(investigation.evidence.limits, [Unavailable::NvidiaLibrary.to_string()]);
        }
    });
}

#[test]
fn the_interpreter_alone_finds_the_machine_instruction() {
    let capsule = lifted();
    let (launch, program) = (capsule.case.launch().unwrap(), capsule.program().unwrap().unwrap());
    let interpreter = Interpreter::new(&capsule, launch, &program);
    let found = blocks::search(&capsule, &interpreter, launch.call.shape).unwrap();
    assert!(matches!(found.first.at, CodeLoc::SassOffset(_)));
    assert!(program.text(found.first.at).unwrap().contains("LDG"));
    let input = capsule.case.live_at(launch.value(launch.spans().next().unwrap())).unwrap();
    let coverage = found.coverage(&capsule, input).unwrap();
    assert!(coverage.is_interpreted());
    assert!(coverage.buffers[&input.id].strayed.as_ref().unwrap().end > input.size as i64);
}
