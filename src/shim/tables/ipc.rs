//! The guarded buffers that this process offers to others, and the memory that it has imported.

use std::collections::HashMap;
use std::io::{self};

use crate::cuda::DeviceAddr;
use crate::shim::sys::ipc_socket::{self, Offers};
use crate::shim::sys::sync::lock;

#[derive(Default)]
pub struct IpcTable {
    /// The number in the name of this process's socket, once it has one.
    socket: Option<u64>,
    pub offers: Offers,
    /// By the address that the program was given.
    pub imports: HashMap<DeviceAddr, Import>,
    /// That address, by the import's source.
    pub sources: HashMap<(u64, u64), DeviceAddr>,
    /// How often each address from one of the driver's own handles is open.
    pub opens: HashMap<DeviceAddr, u32>,
}

pub struct Import {
    /// The exporter's socket and the buffer's serial number.
    pub source: (u64, u64),
    pub start: DeviceAddr,
    pub room: u64,
    pub opens: u32,
}

impl IpcTable {
    /// Lets go of a buffer that is being freed.
    pub fn withdraw(&self, serial: u64) {
        lock(&self.offers).remove(&serial);
    }

    pub fn listen(&mut self) -> io::Result<u64> {
        if let Some(socket) = self.socket {
            return Ok(socket);
        }
        let socket = ipc_socket::listen(self.offers.clone())?;
        Ok(*self.socket.insert(socket))
    }
}
