//! Lists of kernel launches, which run as CUDA graphs.

#![allow(unsafe_code)]

use std::time::Instant;

use super::Result;
use super::driver::{Graph, Launch, Node, Queue};
use super::timeline::{Mark, Timeline};

#[derive(PartialEq, Eq)]
pub enum Command {
    Launch(Launch),
    Mark(Mark),
}

pub type LaunchList = Vec<Command>;

/// A workspace's graphs, each with the list that it last ran. There is one for each sequence of kernels.
///
/// A batch of another size updates the graph's nodes. A graph for each size would cost GPU memory that
/// the driver never gives back.
#[derive(Default)]
pub struct GraphCache(Vec<(LaunchList, Graph)>);

impl GraphCache {
    /// Returns the count of kernels launched.
    ///
    /// # Safety
    /// Each launch is valid, and `timeline` is the same in every call.
    pub unsafe fn enqueue(&mut self, queue: &Queue, timeline: &mut Timeline, list: LaunchList) -> Result<u64> {
        let nodes = list.iter().map(|command| match command {
            Command::Launch(launch) => Node::Launch(launch),
            Command::Mark(mark) => Node::Record(timeline.event(*mark)),
        });
        let graph = match self.0.iter().position(|(last, _)| has_same_sequence(last, &list)) {
            // SAFETY: the caller's promise.
            None => unsafe { Graph::new(queue.gpu(), nodes) }?,
            Some(found) => {
                let (last, mut graph) = self.0.swap_remove(found);
                for (index, node) in nodes.enumerate().filter(|&(index, _)| last[index] != list[index]) {
                    let Node::Launch(launch) = node else { unreachable!("the marks are the same") };
                    // SAFETY: the caller's promise.
                    unsafe { graph.update(queue, index, launch) }?;
                }
                graph
            }
        };
        let (before, mut launches) = (Instant::now(), 0);
        // SAFETY: the graph now equals the list.
        unsafe { graph.enqueue(queue) }?;
        for command in &list {
            match command {
                Command::Launch(_) => launches += 1,
                Command::Mark(mark) => timeline.expect(*mark, before),
            }
        }
        self.0.push((list, graph));
        Ok(launches)
    }
}

fn has_same_sequence(a: &LaunchList, b: &LaunchList) -> bool {
    let is_alike = |pair: (&Command, &Command)| match pair {
        (Command::Launch(a), Command::Launch(b)) => a.kernel == b.kernel,
        (a, b) => a == b,
    };
    a.len() == b.len() && a.iter().zip(b).all(is_alike)
}
