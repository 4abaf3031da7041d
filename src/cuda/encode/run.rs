//! One batch's way through the GPU.
//!
//! With fixed steps, one round uploads and codes it, and a second downloads the packets, whose sizes the host then
//! knows. Rate control has a round for each trial, and gathers the packets only in the last.

use std::sync::Arc;

use super::abi::{self, CYCLES_BYTES, Cycles};
use super::launches::{self, Launches};
use super::placement::Placement;
use super::program::{Kernels, Program};
use crate::codec::encode::{BatchSearch, Body, EncodePlan, Steps, Trial, TrialKind};
use crate::codec::plan::Packet;
use crate::cuda::Result;
use crate::cuda::job::{Job, Round};
use crate::cuda::merge::{self, Request, SamePlan};
use crate::cuda::timeline::Mark;
use crate::cuda::transfer::Download;
use crate::cuda::workspace::WorkspaceSize;
use crate::metrics::Stage;
use crate::metrics::cost::Cost;
use crate::task::encode::Batch;

struct Run<'a, 'job> {
    program: &'a Program,
    kernels: &'a Kernels,
    batch: &'a Batch,
    placement: Placement,
    /// The address of the workspace's memory.
    base: u64,
    parts: Vec<abi::Part>,
    /// With `profile-stages`, what each round has counted.
    cycles: Vec<Cycles>,
    job: Job<'job>,
}

pub fn encode(program: &Program, batch: &Batch) -> Result<(Vec<Body>, Cost)> {
    assert!(Arc::ptr_eq(&program.plan, &batch.plan), "a slot serves the plan that it was prepared for");
    // Compiling kernels and mapping frames can be slow, so both come before the batch's turn.
    let kernels = program.kernels(batch.profile_stages)?;
    let (placement, inputs) = Placement::new(program, batch)?;
    let request = Request {
        channel: program.channel.clone(),
        plan: program.plan.clone(),
        parts: batch.parts.clone(),
        samples: batch.parts.iter().map(|part| batch.plan.samples_of(&part.tiles)).sum(),
        kernels: kernels.common,
        size: WorkspaceSize {
            memory: placement.bytes,
            params: placement.params.bytes(),
            staging: inputs.staging_bytes(),
        },
    };
    merge::run(request, &inputs, |parts, job| {
        encode_on(job, program, kernels, &Batch { plan: batch.plan.clone(), parts, ..*batch })
    })
}

impl SamePlan for EncodePlan {
    fn is_same(&self, other: &EncodePlan) -> bool {
        (self.format.name, self.size, &self.coding) == (other.format.name, other.size, &other.coding)
            && self.serves(other.mode)
    }
}

fn encode_on(mut job: Job, program: &Program, kernels: &Kernels, batch: &Batch) -> Result<(Vec<Body>, Cost)> {
    let (placement, mut inputs) = Placement::new(program, batch)?;
    let base = job.memory_address(placement.bytes);
    assert!(placement.params.bytes() <= job.params().len(), "a batch is no larger than its back end was told");
    let parts = placement.parts_at(base);
    let mut run = Run { program, kernels, batch, placement, base, parts, cycles: Vec::new(), job };

    let has_fixed_steps = batch.parts.iter().all(|part| part.quantisation.fixed().is_some());
    let mut is_first = true;
    let mut search = BatchSearch::new(&batch.plan, batch.parts.iter().map(|part| &part.quantisation));
    while let Some(next) = search.next_round() {
        let round = run.describe(&next.trials, |launches| {
            if std::mem::take(&mut is_first) {
                launches.transform(batch.profile_stages);
            }
            if next.is_sampling { launches.sample() } else { launches.code(has_fixed_steps) }
        });
        run.execute(Round { inputs: std::mem::take(&mut inputs), ..round })?;
        let (params, bytes) = (&run.placement.params, &*run.job.params());
        search.record(&next, |part| params.result(bytes, part));
    }
    let steps = search.steps();
    let last_coding = |steps: &Arc<Steps>| Some(Trial { kind: TrialKind::Code, steps: vec![steps.clone()] });
    let last = if has_fixed_steps {
        Round::default()
    } else {
        run.describe(&steps.iter().map(last_coding).collect::<Vec<_>>(), |launches| launches.gather())
    };
    Ok((run.download(last, steps)?, run.cost()))
}

impl Run<'_, '_> {
    /// Writes a round's description into the params, and returns the round.
    fn describe(&mut self, trials: &[Option<Trial>], add: impl FnOnce(&mut Launches)) -> Round<'static> {
        let (mut parts, params) = (self.parts.clone(), &self.placement.params);
        for (part, trial) in parts.iter_mut().zip(trials) {
            match trial {
                None => (part.blocks, part.packets, part.points) = (0, 0, 0),
                Some(Trial { kind: TrialKind::Code, .. }) => {}
                Some(Trial { kind: TrialKind::Errors, .. }) => part.points = 0,
                Some(Trial { kind: TrialKind::Size { period }, steps }) => {
                    (part.points, part.sampling_period, part.step_sets) = (0, *period, steps.len() as u32);
                }
            }
        }
        let description = params.describe(&mut parts, trials, self.base, self.job.params_address());
        self.job.params()[..description.len()].copy_from_slice(&description);

        let tables = abi::Tables { cycles: self.base, parts: self.base + CYCLES_BYTES as u64, ..self.program.tables };
        let (program, kernels, is_alone) = (self.program, self.kernels, self.job.is_alone());
        let mut launches = Launches { program, kernels, is_alone, tables, parts: &parts, list: Vec::new() };
        add(&mut launches);
        Round { launches: launches.list, description_bytes: description.len(), ..Round::default() }
    }

    #[allow(unsafe_code)]
    fn execute(&mut self, round: Round) -> Result<()> {
        let (mut cycles, mut round) = (Cycles::default(), round);
        let counts_cycles = self.batch.profile_stages && round.downloads.is_empty();
        if counts_cycles {
            round.downloads.push(Download {
                offset: 0,
                to: bytemuck::bytes_of_mut(&mut cycles).into(),
                is_pinned: false,
            });
        }
        // SAFETY: the kernels reach the program's tables, the batch's device planes, and the placement, which was
        // checked against the workspace. All outlive the round. abi.rs asserts the sizes of the parameters.
        unsafe { self.job.run(round) }?;
        self.cycles.extend(counts_cycles.then_some(cycles));
        Ok(())
    }

    /// Runs the last round, with a download of each part's packets.
    fn download(&mut self, round: Round, steps: Vec<Arc<Steps>>) -> Result<Vec<Body>> {
        let (plan, mut outputs) = (&self.program.plan, Vec::new());
        let headroom = Body::headroom(plan);
        for (index, part) in self.batch.parts.iter().enumerate() {
            let packets = &plan.packets[plan.packets_of(&part.tiles)];
            let lengths = self.placement.params.result(self.job.params(), index).packet_lengths.to_vec();
            let gaps: usize = packets.iter().map(Packet::gap_bytes).sum();
            let bytes = gaps + lengths.iter().map(|&length| length as usize).sum::<usize>();
            outputs.push((self.job.output_buffer(index, headroom + bytes + Body::TAILROOM)?, bytes, lengths));
        }
        let downloads = outputs.iter_mut().zip(&self.parts).map(|((buffer, bytes, _), part)| Download {
            offset: part.output - self.base,
            is_pinned: buffer.pinned_address().is_some(),
            to: (&mut buffer.as_mut()[headroom..][..*bytes]).into(),
        });
        self.execute(Round { downloads: downloads.collect(), ..round })?;
        let (params, bytes) = (&self.placement.params, &*self.job.params());
        let bodies =
            outputs.into_iter().zip(steps).enumerate().map(|(part, ((buffer, _, packet_lengths), steps))| Body {
                storage: Box::new(buffer),
                packet_lengths,
                steps,
                errors: params.result(bytes, part).errors.to_vec(),
                thumbnail: params.thumbnail(bytes, part).to_vec(),
            });
        Ok(bodies.collect())
    }

    /// With `profile-stages`, fused stages share their kernel's time as they shared its cycles.
    fn cost(&mut self) -> Cost {
        let (mut cost, timeline) = (self.job.cost(), self.job.timeline());
        let sum = |of: fn(&Cycles) -> u64| self.cycles.iter().map(of).sum::<u64>() as f64;
        let share = |mark: Mark, part: f64, whole: f64| timeline.spent(mark).mul_f64(part / whole.max(1.0));
        let first_level = sum(|cycles| cycles.deinterleave + cycles.mct + cycles.first_level);
        let coder = sum(|cycles| cycles.quantize + cycles.ht_encode);
        let stages = &mut cost.stages;
        stages[Stage::Deinterleave] = share(launches::FIRST_LEVEL, sum(|cycles| cycles.deinterleave), first_level);
        stages[Stage::Mct] = share(launches::FIRST_LEVEL, sum(|cycles| cycles.mct), first_level);
        stages[Stage::Dwt] = (timeline.spent(launches::FIRST_LEVEL) + timeline.spent(launches::TRANSFORMED))
            .saturating_sub(stages[Stage::Deinterleave] + stages[Stage::Mct]);
        stages[Stage::Quantize] = share(launches::CODED, sum(|cycles| cycles.quantize), coder);
        stages[Stage::HtEncode] = timeline.spent(launches::CODED).saturating_sub(stages[Stage::Quantize]);
        stages[Stage::Packetize] = timeline.spent(launches::PACKETIZED);
        Cost { rate_control: timeline.spent(launches::SAMPLED), fused_stages: self.batch.fused_stages(), ..cost }
    }
}
