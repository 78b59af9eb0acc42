//! Which code a replay runs, and whether that is the code that the program ran.
//!
//! `#if __CUDA_ARCH__` makes each target of a fatbin a program of its own. So a failure in other
//! code is evidence, but a clean run of it shows nothing.

use anyhow::{Context as _, Result};

use super::scene::LaunchSetup;
use crate::capsule::Capsule;
use crate::checks::bounds::Checked;
use crate::code::container::Image;
use crate::code::ptx;
use crate::code::ptx::{Module, Target};
use crate::gpu::{Context, LoadedModule};

/// Says so if the capsule's PTX is not what the kernel's machine code was compiled from.
pub fn stand_in(capsule: &Capsule, ptx: &str) -> Option<String> {
    let image = Image::parse(capsule.image()?).ok()?;
    mismatch(image.compiled_from(capsule.case.device.architecture), Target::of(ptx))
}

fn mismatch(wanted: Option<Target>, found: Option<Target>) -> Option<String> {
    let (wanted, found) = wanted.zip(found).filter(|(wanted, found)| wanted != found)?;
    Some(format!("the kernel's {found} code stands in for its {wanted} code, which may differ"))
}

/// The accesses of the capsule's kernel that a checked replay does not check.
pub fn unchecked(capsule: &Capsule) -> Option<String> {
    let ptx = capsule.ptx().ok()??;
    if let Some(stand_in) = stand_in(capsule, &ptx) {
        return Some(format!("with only guard pages for its machine code ({stand_in})"));
    }
    let checked = crate::checks::bounds::instrument(
        &Module::parse(&ptx).ok()?,
        &capsule.case.launch()?.kernel.name,
    );
    let kinds = Vec::from_iter(checked.ok()?.unchecked);
    (!kinds.is_empty()).then(|| format!("with no check of {}", kinds.join(" or ")))
}

pub struct Loaded {
    pub module: LoadedModule,
    pub checked: Option<Checked>,
    /// Why a clean run cannot stand for one of the program's own code.
    pub doubt: Option<String>,
}

pub fn load(context: &Context, scene: &LaunchSetup) -> Result<Loaded> {
    let (driver, gpu) = (context.driver_version()?, context.architecture()?);
    let threads = u32::try_from(scene.call.shape.block.count()).ok();
    let compile = |text: &str| {
        let part = (!scene.blocks.is_empty())
            .then(|| ptx::only_blocks(text, scene.call.shape.grid, &scene.blocks))
            .transpose()?;
        let text = ptx::relabelled(part.as_deref().unwrap_or(text), driver, gpu);
        anyhow::Ok(LoadedModule::load(context, text.as_bytes(), threads)?)
    };
    if scene.checked {
        let text = scene.ptx.as_ref().context("the kernel has no PTX to check")?;
        let checked = crate::checks::bounds::instrument(&Module::parse(text)?, &scene.kernel.name)?;
        return Ok(Loaded { module: compile(&checked.text)?, checked: Some(checked), doubt: None });
    }

    let image = Image::parse(&scene.image).ok();
    let compiled_from = |gpu| image.as_ref()?.compiled_from(gpu);
    let wanted = compiled_from(scene.architecture);
    let from_ptx = || {
        let text = scene.ptx.as_ref().context("the kernel has no PTX")?;
        let doubt = mismatch(wanted, Target::of(text));
        Ok(Loaded { module: compile(text)?, checked: None, doubt })
    };
    let doubt = (gpu != scene.architecture).then(|| mismatch(wanted, compiled_from(gpu))).flatten();
    let as_it_is = || {
        let module = LoadedModule::load(context, &scene.image, None)?;
        anyhow::Ok(Loaded { module, checked: None, doubt: doubt.clone() })
    };
    match &scene.ptx {
        _ if !scene.blocks.is_empty() => from_ptx(),
        None => as_it_is(),
        // This GPU would pick another of the image's targets than the program's GPU did.
        Some(_) if doubt.is_some() => from_ptx().or_else(|_| as_it_is()),
        Some(_) => as_it_is().or_else(|_| from_ptx()),
    }
}
