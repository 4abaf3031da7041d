//! A slot's graphs: one for each sequence of kernels, of which there are only a few.
//!
//! A batch of another size changes the graph's nodes. A graph for each size would cost GPU memory that
//! the driver never gives back.

use std::sync::Arc;
use std::time::Instant;

use super::driver::{Current, Gpu, Graph, Launch, Node, Stream};
use super::script::{Script, Step};
use super::timeline::Timeline;
use crate::engine::EncodeError;

/// Each with the script that it last ran.
#[derive(Default)]
pub struct Graphs(Vec<(Script, Graph)>);

impl Graphs {
    /// Returns the count of kernels launched.
    pub fn launch(
        &mut self,
        gpu: &Arc<Gpu>,
        current: &Current,
        stream: &Stream,
        timeline: &mut Timeline,
        script: Script,
    ) -> Result<u64, EncodeError> {
        let nodes = script.steps.iter().map(|step| match *step {
            Step::Launch(kernel, shape, ref second) => {
                Node::Launch(Launch { kernel, shape, parameters: [bytemuck::bytes_of(&script.tables), second] })
            }
            Step::Mark(mark) => Node::Record(timeline.event(mark)),
        });
        let graph = match self.0.iter().position(|(last, _)| has_same_sequence(last, &script)) {
            None => Graph::new(gpu, current, nodes)?,
            Some(found) => {
                let (last, mut graph) = self.0.swap_remove(found);
                for (index, node) in nodes.enumerate() {
                    if let Node::Launch(launch) = node
                        && (last.tables != script.tables || last.steps[index] != script.steps[index])
                    {
                        graph.change(current, index, launch)?;
                    }
                }
                graph
            }
        };
        let before = Instant::now();
        graph.launch(current, stream)?;
        let mut launches = 0;
        for step in &script.steps {
            match step {
                Step::Launch(..) => launches += 1,
                Step::Mark(mark) => timeline.expect(*mark, before),
            }
        }
        self.0.push((script, graph));
        Ok(launches)
    }
}

fn has_same_sequence(a: &Script, b: &Script) -> bool {
    let is_alike = |pair: (&Step, &Step)| match pair {
        (Step::Launch(a, ..), Step::Launch(b, ..)) => a == b,
        (a, b) => a == b,
    };
    a.steps.len() == b.steps.len() && a.steps.iter().zip(&b.steps).all(is_alike)
}
