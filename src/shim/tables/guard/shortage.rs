//! Why a buffer has no guard page, and what the user can do about it.

use crate::cuda::CuResult;

#[derive(Clone, Copy)]
pub enum Shortage {
    Budget,
    Memory,
    Addresses,
    Mappings,
    Driver(CuResult),
}

impl From<CuResult> for Shortage {
    fn from(error: CuResult) -> Self {
        if error == CuResult::OUT_OF_MEMORY { Self::Memory } else { Self::Driver(error) }
    }
}

impl Shortage {
    /// Why a launch is not fully checked while such a buffer lives.
    pub fn reason(self, is_padded: bool) -> String {
        let unchecked = match is_padded {
            true => {
                "reads outside some small buffers, and writes far outside them, were not checked: they had padding but no guard page"
            }
            false => "accesses outside some buffers were not checked: they had no guard page",
        };
        let cause = match self {
            Self::Budget => "the budget for guarding ran out; raise `--guard-budget`".into(),
            Self::Addresses => "there was too little address space; raise `ulimit -v`".into(),
            Self::Mappings => {
                "the process may have too few mappings; raise `vm.max_map_count`".into()
            }
            Self::Memory => "the device had too little memory to spare".into(),
            Self::Driver(error) => format!("the driver answered {error}"),
        };
        format!("{unchecked}, because {cause}")
    }
}
