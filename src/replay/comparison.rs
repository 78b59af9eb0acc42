//! Explains capsules of PTX faults again from machine code, and compares the two explanations.
//!
//! `CAPSULES` lists folders of diagnosed capsules, as `PATH` lists folders. `ARCHITECTURES` can name
//! others than `80,90,120`. Disassemblies are kept in `target/disassemblies`.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::Interpreter;
use crate::capsule::Capsule;
use crate::code::Program;
use crate::code::container::Image;
use crate::code::ptx::{FailedCheck, InputPlace, Space, memory_effects};
use crate::code::sass::{Disassembly, disassemble, lift_with_stack};
use crate::finding::{Atom, Explanation, Formula, Relation, ThreadFault};
use crate::interpreter::Target;

const ASPECTS: [&str; 4] = ["access", "formula", "bounds", "uses"];

/// The percentage that must agree in each aspect.
const LEAST: usize = 90;

fn compiled(ptx: &str, kernel: &str, architecture: u32) -> Result<Disassembly> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/disassemblies");
    let key = xxh3_64(format!("{kernel} {architecture} {ptx}").as_bytes());
    let kept = folder.join(format!("{key:016x}.json"));
    if let Ok(json) = fs::read(&kept) {
        return Ok(serde_json::from_slice(&json)?);
    }
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("k.ptx"), ptx)?;
    let mut ptxas = Command::new("ptxas");
    ptxas.args([&format!("-arch=sm_{architecture}"), "-e", kernel, "k.ptx", "-o", "k.cubin"]);
    let output = ptxas.current_dir(&scratch).output().context("cannot run ptxas")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let cubin = fs::read(scratch.path().join("k.cubin"))?;
    let code = disassemble(&Image::parse(&cubin)?, kernel, architecture)?;
    fs::create_dir_all(folder)?;
    fs::write(kept, serde_json::to_vec(&code)?)?;
    Ok(code)
}

/// In an order that does not depend on the compiler's.
fn canonical(formula: &Formula) -> String {
    let mut terms = Vec::new();
    for term in &formula.terms {
        let each = term.factors.iter().map(|factor| match &factor.atom {
            Atom::Param { offset, size } => format!("p{offset}:{size}"),
            // Machine code does not name its shared and local variables.
            Atom::Variable { space: space @ (Space::Shared | Space::Local), .. } => {
                format!("{space:?}")
            }
            Atom::Builtin(name) | Atom::Variable { name, .. } => name.clone(),
            Atom::Iteration => format!("iteration={}", factor.value),
            Atom::Load(load) => format!("[{}]:{}", canonical(&load.address), load.size),
            Atom::Op { name, operands } => {
                let mut operands = Vec::from_iter(operands.iter().map(canonical));
                if ["min", "max", "&", "|", "^"].contains(&name.as_str()) {
                    operands.sort();
                }
                format!("{name}({})", operands.join(", "))
            }
            Atom::Wrapped(wrap) => format!("wrap({})", canonical(&wrap.exact)),
            Atom::Opaque => "opaque".to_owned(),
        });
        let mut parts = Vec::from_iter(each);
        parts.extend(
            (term.coefficient != 1 || parts.is_empty()).then(|| term.coefficient.to_string()),
        );
        parts.sort();
        terms.push(parts.join("*"));
    }
    terms.sort();
    terms.join(" + ")
}

/// One text for each of `ASPECTS`.
fn described(found: &Explanation, program: &Program, capsule: &Capsule) -> Result<[String; 4]> {
    let (access, formula) = match &found.fault {
        ThreadFault::Access { access, address, iterations, within } => {
            let from = within.as_ref().map_or(0, |window| window.start);
            let at = access.address.wrapping_sub(from);
            (
                format!("{:?} at {at:#x}", access.kind),
                format!("{} of {iterations:?}", canonical(address)),
            )
        }
        other => (format!("{other:?}"), String::new()),
    };
    let varies = |text: &str| ["Idx", "iteration", "["].iter().any(|part| text.contains(part));
    let bounds = found.conditions.iter().filter_map(|it| {
        let (left, right) = (canonical(&it.left), canonical(&it.right));
        let is_ordered = matches!(it.relation, Relation::Less | Relation::LessOrEqual);
        (is_ordered && varies(&left) && !varies(&right))
            .then(|| format!("{left} {:?} {right}", it.relation))
    });
    let launch = capsule.sole_launch()?;
    let uses = program.uses(&launch.kernel.name);
    let words = (0..launch.signature.size()).step_by(4);
    let used = words.map(|offset| Some(uses.as_ref()?.of(&InputPlace::Argument { offset }, 4)));
    Ok([
        format!("{:?} {access}", found.thread),
        formula,
        Vec::from_iter(BTreeSet::from_iter(bounds)).join("; "),
        format!("{:?}", used.collect::<Option<Vec<_>>>()),
    ])
}

fn explained(capsule: &Capsule, program: &Program, target: Target) -> Result<Explanation> {
    let interpreter = Interpreter::new(capsule, capsule.sole_launch()?, program);
    interpreter.explain(target).map_err(|why| anyhow!("{why:?}"))
}

/// ptxas reorders loads, so of two bad accesses another may come first. Then the original is sought.
fn explained_again(
    capsule: &Capsule,
    code: Disassembly,
    original: &Explanation,
) -> Result<[String; 4]> {
    let program = Program::parse(&lift_with_stack(code, capsule.sole_launch()?.stack_limit)?)?;
    let Explanation { block, thread, .. } = *original;
    let mut found = explained(capsule, &program, Target::FirstIn(block))?;
    if let (&ThreadFault::Access { access, .. }, ThreadFault::Access { access: first, .. }) =
        (&original.fault, &found.fault)
        && access.space == Space::Global
        && access.address != first.address
    {
        let module = program.ptx();
        let accesses = module.statements().iter().filter(|statement| {
            module
                .instruction(statement)
                .is_some_and(|it| !it.has("param") && memory_effects(&it).is_some())
        });
        let mut targets = accesses.map(|it| FailedCheck {
            block,
            thread,
            at: program.location(it),
            access: Some(access),
        });
        let same =
            targets.find_map(|it| explained(capsule, &program, Target::FailedCheck(it)).ok());
        found = same.unwrap_or(found);
    }
    described(&found, &program, capsule)
}

#[test]
#[ignore = "needs ptxas, nvdisasm and capsules"]
fn machine_code_is_explained_as_its_ptx_is() -> Result<()> {
    let Some(folders) = env::var_os("CAPSULES") else {
        eprintln!("skipped: CAPSULES names no folder of capsules");
        return Ok(());
    };
    let architectures = env::var("ARCHITECTURES").unwrap_or("80,90,120".to_owned());
    let mut paths = BTreeSet::new();
    for folder in env::split_paths(&folders) {
        for entry in fs::read_dir(folder)? {
            paths.extend(
                Some(entry?.path()).filter(|it| it.extension() == Some("capsule".as_ref())),
            );
        }
    }
    let (mut total, mut agreed) = (0, [0; ASPECTS.len()]);
    for path in paths {
        let capsule = Capsule::open(&path)?;
        let (Some(ptx), Some(recorded)) = (capsule.ptx()?, capsule.explanation()) else { continue };
        let program = Program::parse(&ptx)?;
        let Ok(original) = explained(&capsule, &program, Target::FirstIn(recorded.block)) else {
            continue;
        };
        let expected = described(&original, &program, &capsule)?;
        for architecture in architectures.split(',') {
            let name = format!("{}, sm_{architecture}", path.display());
            let code = compiled(&ptx, &capsule.sole_launch()?.kernel.name, architecture.parse()?);
            let code = code.inspect_err(|why| println!("{name}: left out: {why:#}"));
            let Ok(code) = code else { continue };
            total += 1;
            match explained_again(&capsule, code, &original) {
                Err(why) => println!("{name}: {why:#}"),
                Ok(found) => {
                    for (number, (found, expected)) in found.iter().zip(&expected).enumerate() {
                        // ptxas adds tests of its own where it unrolls a loop.
                        let has = |bound: &str| found.split("; ").any(|it| it == bound);
                        let aspect = ASPECTS[number];
                        let agrees = match aspect {
                            "bounds" => expected.split_terminator("; ").all(has),
                            _ => found == expected,
                        };
                        agreed[number] += usize::from(agrees);
                        if !agrees {
                            println!("{name}: {aspect}\n    PTX    {expected}\n    lifted {found}");
                        }
                    }
                }
            }
        }
    }
    ensure!(total > 0, "no capsule has PTX and an explanation");
    for (aspect, agreed) in ASPECTS.into_iter().zip(agreed) {
        println!("{aspect}: {agreed} of {total} agree");
    }
    ensure!(agreed.iter().all(|agreed| 100 * agreed >= LEAST * total), "fewer than {LEAST}% agree");
    Ok(())
}
