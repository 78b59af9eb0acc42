//! `cufault signature`: the kernels in a file, and where their parameters lie.

use std::fmt::Write as _;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use regex::Regex;

use super::output::{print, tell};
use crate::code::container::{self, Image};
use crate::code::ptx::Signature;
use crate::report::{printable, printable_json};

/// A larger file is not read for the names of parameters.
const MAX_SOURCE: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A PTX file, cubin, fatbin, library or executable
    file: PathBuf,
    /// Show only the kernels whose name or symbol matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = args.file.display();
    let signatures =
        read(&args.file, args.kernel.as_ref()).with_context(|| format!("cannot read {path}"))?;
    let text = if args.json {
        printable_json(&serde_json::to_string_pretty(&signatures)?) + "\n"
    } else {
        signatures.iter().map(table).collect::<Vec<_>>().join("\n")
    };
    print(&text)?;
    if !signatures.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let none = match args.kernel {
        Some(pattern) => format!("no kernel in {path} matches `{pattern}`"),
        None => format!("{path} holds no kernels"),
    };
    tell(&(printable(&none) + "\n"));
    Ok(ExitCode::FAILURE)
}

fn read(path: &Path, filter: Option<&Regex>) -> Result<Vec<Signature>> {
    let bytes = container::map(path)?;
    let mut all = Vec::new();
    for image in container::images(&bytes)? {
        let mut signatures = image.signatures()?;
        signatures
            .retain(|it| filter.is_none_or(|f| f.is_match(&it.name) || f.is_match(&it.symbol)));
        add_names(&image, &mut signatures);
        all.extend(signatures);
    }
    // A template that several source files use is in each of their fatbins.
    all.sort_by(|a, b| (&a.name, &a.symbol).cmp(&(&b.name, &b.symbol)));
    all.dedup();
    Ok(all)
}

fn add_names(image: &Image, signatures: &mut [Signature]) {
    let symbols: Vec<_> = signatures.iter().map(|it| it.symbol.as_str()).collect();
    let sources = image.kernel_sources(&symbols, u32::MAX);
    for (signature, source) in signatures.iter_mut().zip(sources) {
        if let Some(source) = source
            && fs::metadata(&source.file).is_ok_and(|it| it.is_file() && it.len() <= MAX_SOURCE)
            && let Ok(text) = fs::read(&source.file)
        {
            container::name_params(signature, &String::from_utf8_lossy(&text), Some(source.line));
        }
    }
}

fn table(signature: &Signature) -> String {
    let mut text = format!("{}: {} bytes\n", printable(&signature.name), signature.size());
    if signature.symbol != signature.name {
        let _ = writeln!(text, "  symbol {}", printable(&signature.symbol));
    }
    let mut rows = vec![["#", "offset", "size", "PTX", "type", "name"].map(String::from)];
    let mut end = 0;
    for (index, param) in signature.params.iter().enumerate() {
        if param.offset > end {
            let (offset, size) = (format!("{end:#04x}"), (param.offset - end).to_string());
            rows.push(["", &offset, &size, "(padding)", "", ""].map(String::from));
        }
        let [ptx, source, name] = [&param.ptx_type, &param.source_type, &param.name]
            .map(|known| known.as_deref().map_or("-".into(), printable));
        let offset = format!("{:#04x}", param.offset);
        rows.push([index.to_string(), offset, param.size.to_string(), ptx, source, name]);
        end = param.offset.saturating_add(param.size);
    }
    if signature.params.is_empty() {
        return text;
    }
    // One very long type should not push every other row's name off the screen.
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count().min(40)).max();
    let widths = [0, 1, 2, 3, 4, 5].map(|column| width(column).unwrap_or(0));
    for row in &rows {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}"));
        let _ = writeln!(text, "{}", cells.collect::<String>().trim_end());
    }
    text
}
