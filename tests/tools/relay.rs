//! A network on loopback: UDP relays that delay and lose datagrams, in both directions.

use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::{Duration, Instant};

/// Sockets on four neighbouring free ports: RTP and RTCP of the video, and then of the audio.
pub fn sockets() -> [UdpSocket; 4] {
    // Below the ports that the kernel hands out, so that no other socket takes one between this and its use.
    let attempt = |_| {
        let first = 4 * fastrand::u16(2_500..8_000);
        (first..first + 4)
            .map(|port| UdpSocket::bind(("127.0.0.1", port)).ok())
            .collect::<Option<Vec<_>>>()?
            .try_into()
            .ok()
    };
    (0..100).find_map(attempt).unwrap()
}

pub fn free_ports() -> u16 {
    sockets()[0].local_addr().unwrap().port()
}

#[derive(Clone, Copy, Default)]
pub struct Impairment {
    pub delay: Duration,
    /// The share of datagrams that is lost, at random.
    pub loss: f64,
    pub seed: u64,
}

/// Its threads end when it is dropped.
pub struct Path {
    /// The first of its four.
    pub port: u16,
    /// For each of its ports.
    pub impairments: Mutex<[Impairment; 4]>,
    pub bytes_offered: AtomicU64,
    pub datagrams_lost: AtomicU64,
}

impl Path {
    /// Passes what comes to its four ports on to `to` and the three above, and the answers back.
    pub fn new(to: u16, impairment: Impairment) -> Arc<Path> {
        let (sockets, (bytes_offered, datagrams_lost)) = (sockets(), Default::default());
        let port = sockets[0].local_addr().unwrap().port();
        let path = Arc::new(Path { port, impairments: Mutex::new([impairment; 4]), bytes_offered, datagrams_lost });
        for (index, socket) in sockets.into_iter().enumerate() {
            let path = Arc::downgrade(&path);
            std::thread::spawn(move || {
                relay(socket, SocketAddr::from(([127, 0, 0, 1], to + index as u16)), index, impairment.seed, path)
            });
        }
        path
    }
}

fn relay(socket: UdpSocket, server: SocketAddr, index: usize, seed: u64, path: Weak<Path>) {
    socket.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    rustix::net::sockopt::set_socket_recv_buffer_size(&socket, 16 << 20).unwrap();
    let ((queue, queued), output) = (mpsc::channel::<(Instant, SocketAddr, Vec<u8>)>(), socket.try_clone().unwrap());
    std::thread::spawn(move || {
        for (due, to, datagram) in queued {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            output.send_to(&datagram, to).ok();
        }
    });
    let (mut client, mut datagram, mut rng) =
        (None, vec![0; 1 << 16], fastrand::Rng::with_seed(4 * seed + index as u64));
    while let (received, Some(path)) = (socket.recv_from(&mut datagram), path.upgrade()) {
        let Ok((length, from)) = received else { continue };
        let Some(to) = (if from == server { client } else { Some(server) }) else { continue };
        client = if from == server { client } else { Some(from) };
        path.bytes_offered.fetch_add(length as u64, Relaxed);
        let Impairment { delay, loss, .. } = path.impairments.lock().unwrap()[index];
        if rng.f64() < loss {
            path.datagrams_lost.fetch_add(1, Relaxed);
        } else {
            queue.send((Instant::now() + delay, to, datagram[..length].to_vec())).unwrap();
        }
    }
}
