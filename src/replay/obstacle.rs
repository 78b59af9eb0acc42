//! Why some launches cannot run again outside their program.

use anyhow::{Result, bail};

use crate::capsule::{Capsule, Launch};
use crate::code::Program;
use crate::frameworks::collectives;

/// The capsule's launch, unless there is none that could run again.
pub fn repeatable(capsule: &Capsule) -> Result<&Launch> {
    let launch = capsule.sole_launch()?;
    let program = capsule.program().ok().flatten();
    match obstacle(launch, program.as_deref()) {
        Some(reason) => bail!("the launch cannot be replayed: {reason}"),
        None => Ok(launch),
    }
}

/// The reason why a replay of this launch would mean nothing, if there is one.
pub fn obstacle(launch: &Launch, program: Option<&Program>) -> Option<String> {
    let name = &launch.kernel.name;
    if let Some(library) = collectives::library_of(name) {
        return Some(format!("it is one of {library}'s kernels, which wait for the other ranks"));
    }
    // Texture instructions are not lifted.
    let program = program.filter(|program| !program.is_lifted());
    let uses_texture =
        program.map_or(launch.is_given_texture, |program| program.uses_textures(name));
    uses_texture.then(|| "it uses a texture or a surface, which cufault does not capture".into())
}
