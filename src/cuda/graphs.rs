//! A slot's graphs, one for each script that it has run lately.

use std::sync::Arc;

use super::driver::{Current, Gpu, Graph, GraphBuilder, Stream};
use super::script::{Script, Step};
use super::timeline::Timeline;
use crate::engine::{EncodeError, MAX_BATCH_PARTS};

/// Rate control has four scripts for each size of batch.
const MOST_GRAPHS: usize = 4 * MAX_BATCH_PARTS;

/// The most recently used is last.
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
        let graph = match self.0.iter().rposition(|(known, _)| *known == script) {
            Some(index) => self.0.remove(index).1,
            None => build(current, timeline, &script)?.finish(gpu)?,
        };
        let mut launches = 0;
        for step in &script.steps {
            match step {
                Step::Launch(..) => launches += 1,
                Step::Mark(mark) => timeline.expect(*mark),
            }
        }
        graph.launch(current, stream)?;
        self.0.drain(..self.0.len().saturating_sub(MOST_GRAPHS - 1));
        self.0.push((script, graph));
        Ok(launches)
    }
}

fn build<'a>(current: &'a Current, timeline: &Timeline, script: &Script) -> Result<GraphBuilder<'a>, EncodeError> {
    let mut builder = GraphBuilder::new(current)?;
    for step in &script.steps {
        match step {
            Step::Launch(kernel, shape, second) => {
                builder.launch(*kernel, *shape, [bytemuck::bytes_of(&script.tables), second])?
            }
            Step::Mark(mark) => builder.record(timeline.event(*mark))?,
        }
    }
    Ok(builder)
}
