//! Runs the batches of several channels as one, in either direction.
//!
//! The frames of live channels tend to arrive together, and a batch of one frame leaves most of a GPU idle. So the batch
//! whose turn has come takes along those that wait with the same plan, as far as its workspace holds them. Their threads
//! sleep until it hands them their pieces. No batch ever waits for others to come.

use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Sender, bounded};

use super::job::{CommonKernels, Job};
use super::transfer::Inputs;
use super::workspace::WorkspaceSize;
use super::{Channel, Result};
use crate::engine::task::MAX_BATCH_PARTS;
use crate::metrics::cost::Cost;

pub trait SamePlan: Send + Sync + 'static {
    /// Whether either plan serves the other's pictures.
    fn is_same(&self, other: &Self) -> bool;
}

/// One channel's batch.
pub struct Request<Plan, Part> {
    pub channel: Arc<Channel>,
    pub plan: Arc<Plan>,
    pub parts: Vec<Part>,
    /// A merged batch's cost is shared out by them.
    pub samples: usize,
    /// They differ between modules, and so with `profile-stages`.
    pub kernels: CommonKernels,
    /// What it needs if it runs alone. Merged batches need no more than the sum.
    pub size: WorkspaceSize,
}

struct Member<Plan, Part, Piece> {
    request: Arc<Request<Plan, Part>>,
    reply: Sender<(Vec<Piece>, Cost)>,
}

/// Gives a piece for each part, and the request's share of the cost. `inputs` are its own.
///
/// `work` runs its parts, or those of several channels, unless another channel's thread does. If a merged batch fails,
/// each of its members runs alone, so that only one at fault gets the error.
pub fn run<Plan: SamePlan, Part: Clone + Send + Sync + 'static, Piece: Send + 'static>(
    request: Request<Plan, Part>,
    inputs: &Inputs,
    work: impl Fn(Vec<Part>, Job) -> Result<(Vec<Piece>, Cost)>,
) -> Result<(Vec<Piece>, Cost)> {
    let (own, began, (reply, result)) = (Arc::new(request), Instant::now(), bounded(1));
    let (channel, pool) = (&*own.channel, &own.channel.device.workspaces);
    let in_flight = channel.in_flight.clone();
    let allocation = channel.make_room(own.size, Arc::strong_count(&in_flight) - 1)?.then(|| began.elapsed());
    // A slow neighbour must hold up neither a workspace nor other channels' frames.
    let barriers = inputs.wait_for_streams(&channel.device.gpu)?;

    let queued = Instant::now();
    let member = || Member { request: own.clone(), reply: reply.clone() };
    let run_alone =
        |lease| work(own.parts.clone(), Job::new(channel, own.kernels, lease, vec![channel; own.parts.len()]));
    if let Some(mut lease) = pool.lease(Box::new(member())) {
        let (room, mut size, mut parts) = (lease.workspace().size(), own.size, own.parts.len());
        let tickets = pool.take_waiting(|waiting| {
            let Some(Member::<Plan, Part, Piece> { request: other, .. }) = waiting.downcast_ref() else { return false };
            let fits = room.holds(size + other.size) && parts + other.parts.len() <= MAX_BATCH_PARTS;
            let joins = fits && other.kernels == own.kernels && other.plan.is_same(&own.plan);
            if joins {
                (size, parts) = (size + other.size, parts + other.parts.len());
            }
            joins
        });
        if tickets.is_empty() {
            reply.send(run_alone(lease)?).ok();
        } else {
            let (first, others) = (member(), tickets.iter().filter_map(|ticket| ticket.request.downcast_ref()));
            let members: Vec<_> = [&first].into_iter().chain(others).collect();
            let requests = members.iter().map(|member| &member.request);
            let (parts, owners) =
                requests.flat_map(|from| from.parts.iter().map(|part| (part.clone(), &*from.channel))).unzip();
            match work(parts, Job::new(channel, own.kernels, lease, owners)) {
                Ok((pieces, cost)) => hand_out(pieces, &cost, &members),
                Err(error) => tracing::warn!(%error, "a merged batch failed"),
            }
        }
    }
    let lease_alone = || pool.lease(Box::new(())).expect("no batch takes a ticket without a request");
    let (pieces, mut cost) = result.try_recv().or_else(|_| run_alone(lease_alone()))?;
    cost.barriers += barriers;
    cost.host.queueing = cost.submit.saturating_duration_since(queued);
    cost.host.allocation += allocation.unwrap_or_default();
    cost.cache_hit &= allocation.is_none();
    Ok((pieces, cost))
}

fn hand_out<Plan, Part, Piece>(pieces: Vec<Piece>, cost: &Cost, members: &[&Member<Plan, Part, Piece>]) {
    let all = members.iter().map(|member| member.request.samples).sum();
    let (mut before, mut pieces) = (0, pieces.into_iter());
    for Member { request, reply } in members {
        let share = cost.share(before..before + request.samples, all);
        let share = Cost { share_of_batch: request.samples as f64 / all as f64, ..share };
        reply.send((pieces.by_ref().take(request.parts.len()).collect(), share)).ok();
        before += request.samples;
    }
}
