//! `cufault lift`: what cufault makes of the machine code in a file.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use goblin::elf::Elf;

use super::output::{print, tell};
use crate::code::container::{self, base_name, map};
use crate::code::sass::{self, Disassembly, Unavailable};
use crate::frameworks::{is_nvidia_entry_point, is_nvidia_kernel, is_nvidia_object};
use crate::report::{printable, printable_json};

#[derive(clap::Args)]
pub struct Args {
    /// A cubin, fatbin, library or executable
    file: PathBuf,
    /// A kernel's name or symbol [default: every kernel]
    kernel: Option<String>,
    /// Take the code that this GPU runs, as in 90 for sm_90 [default: the newest in the file]
    #[arg(long, value_name = "N")]
    arch: Option<u32>,
    /// Print each kernel's disassembly as a line of JSON instead
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = args.file.display();
    let unreadable = || format!("cannot read {path}");
    let real = args.file.canonicalize().with_context(unreadable)?;
    let bytes = map(&real).with_context(unreadable)?;
    let is_named = [&args.file, &real].iter().any(|it| is_nvidia_object(&it.to_string_lossy()));
    ensure!(
        !is_named && !links_nvidia_library(&bytes),
        "{path} holds one of NVIDIA's libraries, whose licence forbids disassembly"
    );

    // A template that several source files use is in each of their fatbins.
    let (mut done, mut refused) = (BTreeSet::new(), Vec::new());
    for image in container::images(&bytes).with_context(unreadable)? {
        let Some(gpu) = args.arch.or(image.cubin_architectures().pop()) else { continue };
        for signature in image.signatures().with_context(unreadable)? {
            let names = [signature.symbol.as_str(), &signature.name, base_name(&signature.name)];
            let is_wanted = args.kernel.as_deref().is_none_or(|it| names.contains(&it));
            if !is_wanted || done.contains(&signature.symbol) {
                continue;
            }
            let kernel = match is_nvidia_kernel(&signature.symbol) {
                true => Err(Unavailable::NvidiaLibrary),
                false => sass::disassemble(&image, &signature.symbol, gpu),
            };
            if kernel == Err(Unavailable::NoNvdisasm) {
                bail!(Unavailable::NoNvdisasm);
            }
            match kernel.map_err(Into::into).and_then(|kernel| text(&kernel, args.json)) {
                Ok(text) => {
                    print(&text)?;
                    done.insert(signature.symbol);
                }
                Err(why) => refused.push((signature, why)),
            }
        }
    }
    refused.retain(|(signature, _)| !done.contains(&signature.symbol));
    if done.is_empty() && refused.is_empty() {
        let which = args.kernel.map_or("any kernel".into(), |it| format!("a kernel `{it}`"));
        bail!("{path} has no machine code for {which}");
    }
    for (signature, why) in &refused {
        tell(&(printable(&format!("{}: {why:#}", signature.name)) + "\n"));
    }
    Ok(if refused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// With no stack to tell them apart by, the user's kernels in such a file are refused too.
fn links_nvidia_library(file: &[u8]) -> bool {
    let Ok(elf) = Elf::parse(file) else { return false };
    [(&elf.syms, &elf.strtab), (&elf.dynsyms, &elf.dynstrtab)].iter().any(|(symbols, names)| {
        let defined = symbols.iter().filter(|it| it.is_function() && it.st_shndx != 0);
        defined.filter_map(|it| names.get_at(it.st_name)).any(is_nvidia_entry_point)
    })
}

fn text(kernel: &Disassembly, json: bool) -> Result<String> {
    Ok(match json {
        true => printable_json(&serde_json::to_string(kernel)?) + "\n",
        false => sass::lift(kernel)?,
    })
}
