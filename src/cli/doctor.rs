//! `cufault doctor`: what works on this machine, and what to do about the rest.

use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::output::print;
use crate::code::sass::{INSTALL_NVDISASM, Unavailable, nvdisasm};
use crate::demo;
use crate::gpu::{Abilities, Backend, Workers};
use crate::replay::Replayer;
use crate::report::{Check, checklist};

/// The first driver that says where a kernel's parameters lie.
const OLDEST_DRIVER: i32 = 12040;
const OLDEST_ARCHITECTURE: i32 = 75;

#[derive(clap::Args)]
pub struct Args {
    /// The device to check
    #[arg(long, value_enum, default_value = "gpu")]
    device: Backend,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let workers = Workers::new(args.device)?;
    let abilities = Replayer::new(&workers, Duration::ZERO).abilities();
    let mut checks = match &abilities {
        Ok(abilities) => of_device(abilities),
        Err(error) => vec![Check::lacks(
            "driver",
            format!("{error:#}"),
            "Install NVIDIA's driver; in a container, pass the GPU in. Until then `demo`, `report` \
             and `inspect` work, and capsules with PTX replay on the CPU device.",
        )],
    };
    // A device in exclusive mode has room for the test program only once the worker has gone.
    drop(workers);
    let device = if abilities.is_ok() { args.device } else { Backend::Cpu };
    checks.push(match record_a_launch(device) {
        Ok(on) => Check::works("shim", format!("recorded a test program's launch on {on}")),
        Err(error) => Check::lacks(
            "shim",
            format!("{error:#}"),
            "The shim is unpacked into TMPDIR and preloaded from there. Point TMPDIR at a short \
             path on a file system that is not mounted noexec.",
        ),
    });
    // Kernels that come with PTX need no nvdisasm, so a machine is fit for use without it.
    let is_lacking = checks.iter().any(|check| check.advice.is_some());
    let architecture = abilities.map_or(OLDEST_ARCHITECTURE, |it| it.architecture);
    checks.push(of_nvdisasm(architecture.unsigned_abs()));
    print(&checklist(&checks))?;
    Ok(ExitCode::from(u8::from(is_lacking)))
}

fn of_nvdisasm(architecture: u32) -> Check {
    let variable = nvdisasm::VARIABLE;
    let found = match (nvdisasm::working(architecture), std::env::var_os(variable)) {
        (Ok(program), _) => return Check::works("nvdisasm", program.display().to_string()),
        (Err(Unavailable::Failed(why)), _) => why,
        (Err(Unavailable::TimedOut(seconds)), _) => format!("it gave no answer in {seconds} s"),
        (_, Some(path)) if !path.is_empty() => {
            format!("{variable} is {}, which is no program", path.display())
        }
        _ => "it is not on PATH, in a CUDA toolkit or among Python's packages".into(),
    };
    let advice = format!(
        "Add it with `{INSTALL_NVDISASM}`, or set {variable} to its path. Without it, a kernel that \
         has no PTX gets no instruction, thread or formula."
    );
    Check::lacks("nvdisasm", found, &advice)
}

fn of_device(device: &Abilities) -> Vec<Check> {
    let version = |code: i32| format!("CUDA {}.{}", code / 1000, code % 1000 / 10);
    let (driver, model) =
        (version(device.driver), format!("{}, sm_{}", device.name, device.architecture));
    let tried = |what, lack: &Option<String>, works: &str, advice: &str| match lack {
        None => Check::works(what, works.into()),
        Some(why) => Check::lacks(what, why.clone(), advice),
    };
    let exclusive = device.exclusive.then(|| "the GPU is in an exclusive compute mode".to_owned());
    vec![
        if device.driver >= OLDEST_DRIVER {
            Check::works("driver", driver)
        } else {
            let advice = format!(
                "Update it to {} or later. An older one does not say where a kernel's parameters \
                 lie, so most launches are recorded without their arguments.",
                version(OLDEST_DRIVER)
            );
            Check::lacks("driver", driver, &advice)
        },
        if device.architecture >= OLDEST_ARCHITECTURE {
            Check::works("device", model)
        } else {
            let advice = format!(
                "It is older than sm_{OLDEST_ARCHITECTURE}. If replays fail, use `run --no-replay`, \
                 and then `diagnose --device cpu`."
            );
            Check::lacks("device", model, &advice)
        },
        tried(
            "guard pages",
            &device.no_guard_pages,
            "pages can be mapped at chosen addresses",
            "`--guard` and replay on this GPU need them. On a virtual GPU, turn unified memory on. \
             Or use `run --no-replay`, and then `diagnose --device cpu`.",
        ),
        tried(
            "sharing",
            &exclusive.or(device.no_sharing.clone()),
            "a second process can be given a failed program's memory",
            "Memory cannot be read after a fault, so replays have only what was copied to the \
             device. If the mode is exclusive, `nvidia-smi -c DEFAULT` changes it.",
        ),
    ]
}

/// Runs a corrected demo as a user would, and gives the device that it was seen on.
fn record_a_launch(device: Backend) -> Result<String> {
    let (cufault, scratch) = (std::env::current_exe()?, crate::gpu::scratch::private_folder()?);
    let device = device.to_possible_value().expect("no device is hidden");
    let mut command = Command::new(&cufault);
    command.current_dir(&scratch).args(["run", "--allow-unchecked", "--json", "report"]);
    command.args(["--device", device.get_name()]);
    let ran =
        command.arg(&cufault).args([demo::COMMAND, demo::ALL[0].cause, "--fixed"]).output()?;
    let said = String::from_utf8_lossy(&ran.stderr);
    let said = said.lines().take(2).map(str::trim).collect::<Vec<_>>().join("; ");
    ensure!(ran.status.success(), "a test program failed: {said}");
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(scratch.path().join("report"))?)?;
    let seen = report["device"].as_str().filter(|_| report["launches"] != 0);
    Ok(seen.with_context(|| format!("a test program's launch was not seen: {said}"))?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lack_comes_with_its_advice() {
        let checks = of_device(&Abilities {
            name: "Tesla P4".into(),
            driver: 11080,
            architecture: 61,
            exclusive: true,
            no_guard_pages: Some("cuMemCreate: operation not supported".into()),
            no_sharing: None,
        });
        let found: Vec<_> = checks.iter().map(|check| check.found.as_str()).collect();
        let expected = [
            "CUDA 11.8",
            "Tesla P4, sm_61",
            "cuMemCreate: operation not supported",
            "the GPU is in an exclusive compute mode",
        ];
        assert_eq!(found, expected);
        assert!(checks.iter().all(|check| check.advice.is_some()));
    }
}
