//! Hooks for the program's own sharing of memory between processes.
//!
//! The driver has no IPC handle for a guarded slot. The shim makes one up that names a socket, at
//! which a thread of the exporting process hands out the slot's descriptor to the same user.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::net::{self, RecvAncillaryMessage, RecvFlags, SendAncillaryMessage, SendFlags};

use super::allocations;
use super::{contexts, memory};
use crate::cuda::CuResult;
use crate::cuda::structs::{FILE_DESCRIPTOR, IpcHandle};
use crate::shim::entry::call::Call;
use crate::shim::entry::driver;
use crate::shim::entry::driver::get;
use crate::shim::entry::peek;
use crate::shim::guard::physical;
use crate::shim::{lock, supervisor};
use crate::trace::MemoryKind;

const MAGIC: u64 = u64::from_le_bytes(*b"cufault\0");
const PATIENCE: Duration = Duration::from_secs(10);

/// The context and the physical memory of each buffer on offer, by its serial number. A descriptor
/// is made only while it is handed out, so offers cost the program none.
type Offers = Arc<Mutex<HashMap<u64, (u64, u64)>>>;

#[derive(Default)]
pub struct Table {
    /// The number in the name of this process's socket, once it has one.
    socket: Option<u64>,
    offers: Offers,
    /// By the address that the program was given.
    imports: HashMap<u64, Import>,
    /// That address, by the import's source.
    sources: HashMap<(u64, u64), u64>,
    /// How often each address from one of the driver's own handles is open.
    opens: HashMap<u64, u32>,
}

struct Import {
    /// The exporter's socket and the buffer's serial number.
    source: (u64, u64),
    start: u64,
    room: u64,
    opens: u32,
}

impl Table {
    /// Lets go of a buffer that is being freed.
    pub fn withdraw(&self, serial: u64) {
        lock(&self.offers).remove(&serial);
    }

    fn listen(&mut self) -> io::Result<u64> {
        if let Some(socket) = self.socket {
            return Ok(socket);
        }
        let socket = RandomState::new().hash_one(std::process::id());
        let (listener, offers) = (UnixListener::bind_addr(&address(socket)?)?, self.offers.clone());
        std::thread::Builder::new().name("cufault-ipc".into()).spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let _ = serve(client, &offers);
            }
        })?;
        Ok(*self.socket.insert(socket))
    }
}

fn address(socket: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("cufault-ipc-{socket:016x}"))
}

fn serve(mut client: UnixStream, offers: &Offers) -> io::Result<()> {
    if net::sockopt::socket_peercred(&client)?.uid != rustix::process::geteuid() {
        return Ok(());
    }
    let mut serial = [0; 8];
    client.set_read_timeout(Some(PATIENCE))?;
    client.read_exact(&mut serial)?;
    // The lock keeps the buffer from being withdrawn, and its handle from being released.
    let export = |&(context, physical): &(u64, u64)| {
        driver::within(context, || driver::outside_capture(|| supervisor::export(physical))).ok()
    };
    let file = lock(offers).get(&u64::from_le_bytes(serial)).and_then(export);
    if let Some(file) = file {
        let (files, mut space) =
            ([file.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        net::sendmsg(&client, &[IoSlice::new(&[1])], &mut control, SendFlags::NOSIGNAL)?;
    }
    Ok(())
}

fn fetch(socket: u64, serial: u64) -> io::Result<OwnedFd> {
    let mut server = UnixStream::connect_addr(&address(socket)?)?;
    server.set_read_timeout(Some(PATIENCE))?;
    server.write_all(&serial.to_le_bytes())?;
    let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    let packet = &mut [IoSliceMut::new(&mut byte)];
    rustix::io::retry_on_intr(|| {
        net::recvmsg(&server, packet, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or(io::ErrorKind::NotFound.into())
}

pub fn export(call: &Call, out: u64, address: u64) -> CuResult {
    let lease = call.session.guard.as_ref().and_then(|guard| {
        let mut books = lock(&guard.books);
        let (lease, slot) = books.lease_at(address)?;
        lease.is_exported = true;
        Some((*lease, slot.handle, slot.start, slot.room))
    });
    let Some((buffer, physical, start, room)) = lease else { return call.forward() };
    let table = &mut call.state().ipc;
    let Ok(socket) = table.listen() else { return CuResult::NOT_SUPPORTED };
    lock(&table.offers).insert(buffer.id.0, (buffer.context, physical));
    let handle = [MAGIC, socket, buffer.id.0, room, buffer.address - start, buffer.size, 0, 0];
    if peek::write(out, IpcHandle(handle)) { CuResult::SUCCESS } else { CuResult::INVALID_VALUE }
}

pub fn open(call: &Call, out: u64, handle: IpcHandle) -> CuResult {
    let [MAGIC, socket, serial, room, offset, size, ..] = handle.0 else {
        return call.forward_output(out, |address| {
            let opens = *call.state().ipc.opens.entry(address).and_modify(|n| *n += 1).or_insert(1);
            if opens == 1 {
                add_imported(call, address, extent(address));
            }
        });
    };
    let source = (socket, serial);
    let known = {
        let Table { sources, imports, .. } = &mut call.state().ipc;
        let known = sources.get(&source).copied();
        known.inspect(|&address| _ = imports.entry(address).and_modify(|import| import.opens += 1))
    };
    let address = known.map(Ok).unwrap_or_else(|| {
        let file = fetch(socket, serial).map_err(|_| CuResult::INVALID_HANDLE)?;
        let start = map(&file, room, contexts::current(call).device)?;
        call.state().ipc.imports.insert(start + offset, Import { source, start, room, opens: 1 });
        call.state().ipc.sources.insert(source, start + offset);
        add_imported(call, start + offset, size);
        Ok(start + offset)
    });
    match address {
        Ok(address) if peek::write(out, address) => CuResult::SUCCESS,
        Ok(_) => CuResult::INVALID_VALUE,
        Err(error) => error,
    }
}

fn map(file: &OwnedFd, room: u64, device: u32) -> driver::Result<u64> {
    let number = file.as_raw_fd() as u64;
    let handle =
        get(|handle| driver::cuMemImportFromShareableHandle(handle, number, FILE_DESCRIPTOR))?;
    let mapped = get(|start| driver::cuMemAddressReserve(start, room, 0, 0, 0)).and_then(|start| {
        physical::attach(handle, start, room, device).map(|()| start).inspect_err(|_| {
            let _ = driver::cuMemAddressFree(start, room);
        })
    });
    // The mapping keeps the memory.
    let _ = driver::cuMemRelease(handle);
    mapped
}

/// Each open of a handle gives the same address, and needs its own close.
pub fn close(call: &Call, address: u64) -> CuResult {
    let mut state = call.state();
    let table = &mut state.ipc;
    if let Some(import) = table.imports.get_mut(&address) {
        import.opens -= 1;
        let Import { source, start, room, opens: 0 } = *import else { return CuResult::SUCCESS };
        table.imports.remove(&address);
        table.sources.remove(&source);
        drop(state);
        let unmapped = driver::cuCtxSynchronize()
            .and_then(|()| driver::cuMemUnmap(start, room))
            .and_then(|()| driver::cuMemAddressFree(start, room))
            .map(|()| allocations::remove(call, allocations::find(call, address), None));
        return unmapped.err().unwrap_or(CuResult::SUCCESS);
    }
    let left = table.opens.remove(&address).map_or(0, |opens| opens - 1);
    table.opens.extend((left > 0).then_some((address, left)));
    drop(state);
    if left > 0 { call.forward() } else { memory::forward_free(call, address) }
}

pub fn import_from_pool(call: &Call, out: u64) -> CuResult {
    call.forward_output(out, |address| add_imported(call, address, extent(address)))
}

fn extent(address: u64) -> u64 {
    get(|size| driver::cuMemGetAddressRange_v2(&mut 0, size, address)).unwrap_or(0)
}

fn add_imported(call: &Call, address: u64, size: u64) {
    let context = contexts::current(call);
    allocations::add(call, memory::unshared(&context, address, size, MemoryKind::Imported));
}
