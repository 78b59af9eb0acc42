//! Why some launches cannot run again outside their program.

use anyhow::{Result, bail};

use crate::capsule::{Capsule, Launch};
use crate::code::ptx::{Module, Reach};
use crate::frameworks::collectives;

const TEXTURE_OPCODES: [&str; 7] = ["tex", "tld4", "txq", "suld", "sust", "sured", "suq"];

/// The capsule's launch, unless there is none that could run again.
pub fn repeatable(capsule: &Capsule) -> Result<&Launch> {
    let launch = capsule.sole_launch()?;
    let code = capsule.ptx().ok().flatten().and_then(|text| Module::parse(&text).ok());
    match obstacle(launch, code.as_ref()) {
        Some(reason) => bail!("the launch cannot be replayed: {reason}"),
        None => Ok(launch),
    }
}

/// The reason why a replay of this launch would mean nothing, if there is one.
pub fn obstacle(launch: &Launch, code: Option<&Module>) -> Option<String> {
    let name = &launch.kernel.name;
    if let Some(library) = collectives::library_of(name) {
        return Some(format!("it is one of {library}'s kernels, which wait for the other ranks"));
    }
    let uses_texture = code.map_or(launch.is_given_texture, |code| reads_textures(code, name));
    uses_texture.then(|| "it uses a texture or a surface, which cufault does not capture".into())
}

fn reads_textures(code: &Module, kernel: &str) -> bool {
    let reach = code.function_number(kernel).map(|kernel| Reach::new(code, kernel).functions);
    let bodies =
        reach.into_iter().flatten().flat_map(|number| code.body(&code.functions()[number]));
    let mut instructions = bodies.filter_map(|statement| code.instruction(statement));
    instructions.any(|instruction| TEXTURE_OPCODES.contains(&instruction.opcode()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_texture_counts_only_for_the_kernels_that_reach_it() {
        let text = ".version 8.0\n.target sm_75\n.address_size 64
            .func fetch() { tex.1d.v4.f32.s32 {%f0, %f1, %f2, %f3}, [%rd0, {%r0}]; ret; }
            .entry sampled() { call fetch; ret; }
            .entry plain() { ret; }";
        let code = Module::parse(text).unwrap();
        assert_eq!(["sampled", "plain"].map(|kernel| reads_textures(&code, kernel)), [true, false]);
    }
}
