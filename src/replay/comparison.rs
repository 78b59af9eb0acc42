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
use crate::code::ptx::{InputPlace, Space};
use crate::code::sass::{Disassembly, disassemble, lift};
use crate::finding::{Atom, Explanation, Formula, Relation, ThreadFault};
use crate::interpreter::Target;

/// What is compared, and the percentage that must agree.
const ASPECTS: [(&str, usize); 4] = [("access", 95), ("formula", 90), ("bounds", 85), ("uses", 85)];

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
            Atom::Variable { space: space @ (Space::Shared | Space::Local), .. } => format!("{space:?}"),
            Atom::Builtin(name) | Atom::Variable { name, .. } => name.clone(),
            Atom::Iteration => format!("iteration={}", factor.value),
            Atom::Load(load) => format!("[{}]:{}", canonical(&load.address), load.size),
            Atom::Op { name, operands } => {
                format!("{name}({})", Vec::from_iter(operands.iter().map(canonical)).join(", "))
            }
            Atom::Wrapped(wrap) => format!("wrap({})", canonical(&wrap.exact)),
            Atom::Opaque => "opaque".to_owned(),
        });
        let mut parts = Vec::from_iter(each);
        parts.extend((term.coefficient != 1 || parts.is_empty()).then(|| term.coefficient.to_string()));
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
            (format!("{:?} at {at:#x}", access.kind), format!("{} of {iterations:?}", canonical(address)))
        }
        other => (format!("{other:?}"), String::new()),
    };
    let varies = |text: &str| ["Idx", "iteration", "["].iter().any(|part| text.contains(part));
    let bounds = found.conditions.iter().filter_map(|it| {
        let (left, right) = (canonical(&it.left), canonical(&it.right));
        let is_ordered = matches!(it.relation, Relation::Less | Relation::LessOrEqual);
        (is_ordered && varies(&left) && !varies(&right)).then(|| format!("{left} {:?} {right}", it.relation))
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

fn explained(capsule: &Capsule, ptx: &str) -> Result<[String; 4]> {
    let block = capsule.explanation().context("the capsule has no explanation")?.block;
    let program = Program::parse(ptx)?;
    let found = Interpreter::new(capsule, capsule.sole_launch()?, &program).explain(Target::FirstIn(block));
    described(&found.map_err(|why| anyhow!("{why:?}"))?, &program, capsule)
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
            paths.extend(Some(entry?.path()).filter(|it| it.extension() == Some("capsule".as_ref())));
        }
    }
    let (mut total, mut agreed) = (0, [0; ASPECTS.len()]);
    for path in paths {
        let capsule = Capsule::open(&path)?;
        let Some(ptx) = capsule.ptx()? else { continue };
        let Ok(expected) = explained(&capsule, &ptx) else { continue };
        for architecture in architectures.split(',') {
            total += 1;
            let name = format!("{}, sm_{architecture}", path.display());
            let code = compiled(&ptx, &capsule.sole_launch()?.kernel.name, architecture.parse()?);
            match code.and_then(|code| explained(&capsule, &lift(&code)?)) {
                Err(why) => println!("{name}: {why:#}"),
                Ok(found) => {
                    for (number, (found, expected)) in found.iter().zip(&expected).enumerate() {
                        // ptxas adds tests of its own where it unrolls a loop.
                        let has = |bound: &str| found.split("; ").any(|it| it == bound);
                        let aspect = ASPECTS[number].0;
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
    let shares = ASPECTS.into_iter().zip(agreed);
    shares.clone().for_each(|((aspect, _), agreed)| println!("{aspect}: {agreed} of {total} agree"));
    for ((aspect, least), agreed) in shares {
        ensure!(100 * agreed >= least * total, "{aspect}: fewer than {least}% agree");
    }
    Ok(())
}
