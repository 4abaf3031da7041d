//! `htj2k encode`: file jobs whose status 0 means that the output is whole.

mod claim;
mod job;
mod pipeline;
mod target;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use gst::prelude::*;
use itertools::{Either, Itertools};

use self::job::{Job, Settings};
use self::pipeline::Encoder;
use self::target::Container;
use crate::runner::{self, Monitor};
use crate::source::{self, Selection};

/// How often an output that another process is writing is tried again.
const RETRY: Duration = Duration::from_millis(200);

/// Encodes video files, without loss unless a property says otherwise.
///
/// Status 0 means that each output is whole, and holds all that its source held or that was asked for. An output gets
/// its name only then. A rerun skips what is done, and several processes can share the work.
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Arguments {
    /// Files, folders of numbered pictures, patterns such as %06d.dpx, or - for Y4M; and properties of htj2kenc
    #[arg(required = true, value_name = "INPUT | PROPERTY=VALUE")]
    words: Vec<PathBuf>,
    /// A .mov, .mp4, .mj2 or .mxf file, or a folder of frames. With several inputs, the folder for their outputs
    #[arg(short, long)]
    output: PathBuf,
    /// Take the output as a folder, and write one of these in it for each input. mov where there are several
    #[arg(long)]
    container: Option<Container>,
    /// Write an IMF App 2E package
    #[arg(long, conflicts_with = "container")]
    imf: bool,
    /// The title of an IMF package; by default its folder's name
    #[arg(long)]
    title: Option<String>,
    /// Move an HT source's codestreams to the output with no new encode
    #[arg(long)]
    copy: bool,
    #[command(flatten)]
    options: runner::Options,
    #[command(flatten)]
    selection: Selection,
}

pub fn encode(arguments: &Arguments) -> Result<()> {
    let (mut properties, inputs) = split(&arguments.words)?;
    let (container, jobs) = jobs(arguments, &inputs)?;
    ensure!(!arguments.copy || properties.is_empty(), "--copy takes no properties, since it encodes nothing");
    if container == Container::Imf {
        properties.insert(0, "preset=imf".into());
    }
    Encoder::new(&properties)?;
    let in_use = inputs.iter().chain(jobs.iter().map(|job| &job.output)).cloned().collect();
    let (selection, title) = (&arguments.selection, arguments.title.as_deref());
    let (copies, overwrites) = (arguments.copy, arguments.options.overwrite);
    let settings = Settings { container, selection, properties, copies, overwrites, title, inputs };

    let mut monitor = Monitor::new(&arguments.options, in_use)?;
    runner::on_stop(&arguments.options, source::interrupt)?;
    run_all(jobs, &settings, &mut monitor).and(monitor.finish(false))
}

/// One bad source does not stop the others.
fn run_all(jobs: Vec<Job>, settings: &Settings, monitor: &mut Monitor) -> Result<()> {
    let (total, mut failed) = (jobs.len(), 0);
    let mut queue: VecDeque<_> = jobs.into_iter().map(|job| (job, false)).collect();
    while let Some((job, has_waited)) = queue.pop_front() {
        let result = job.try_run(settings, monitor);
        let output = job.output.display();
        match result {
            Ok(Some(result)) => monitor.status(&format!("{output}: {result}")),
            Ok(None) if has_waited => {
                std::thread::sleep(RETRY);
                queue.push_back((job, true));
            }
            Ok(None) => {
                monitor.status(&format!("{output}: another process is writing it, and is waited for"));
                queue.push_back((job, true));
            }
            Err(error) => {
                // A signal from the terminal ends ffmpeg too, which then looks like a fault of the source.
                let error = source::check_interrupt().err().unwrap_or(error).context(job.input.display().to_string());
                if total == 1 {
                    return Err(error);
                }
                crate::print_error(&error);
                failed += 1;
            }
        }
        if !queue.is_empty() {
            source::check_interrupt()?;
        }
    }
    ensure!(failed == 0, "{failed} of {total} inputs have failed");
    Ok(())
}

/// Into properties and inputs.
fn split(words: &[PathBuf]) -> Result<(Vec<String>, Vec<PathBuf>)> {
    let encoder = gst::ElementFactory::make("htj2kenc").build()?;
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte));
    let sort = |word: &PathBuf| match word.to_str().and_then(|word| word.split_once('=')) {
        Some((name, value)) if is_plain(name) && !word.exists() => {
            ensure!(encoder.has_property(name) && name != "name", "htj2kenc has no property {name}");
            ensure!(is_plain(value) && !value.is_empty(), "{name} cannot be '{value}'");
            Ok(Either::Left(format!("{name}={value}")))
        }
        _ => Ok(Either::Right(word.clone())),
    };
    words.iter().map(sort).process_results(|words| words.partition_map(|word| word))
}

fn jobs(arguments: &Arguments, inputs: &[PathBuf]) -> Result<(Container, Vec<Job>)> {
    let (output, imf) = (&arguments.output, arguments.imf.then_some(Container::Imf));
    ensure!(output != "-", "the output must be a file or a folder, since it is checked before it counts");
    let names_file = Container::of_name(output).is_ok_and(|container| !container.is_folder());
    match (inputs, arguments.container) {
        ([], _) => bail!("no input is named"),
        ([input], None) => {
            ensure!(imf.is_none() || !names_file, "--imf writes a folder, and {} names a file", output.display());
            let job = Job { input: input.clone(), output: output.clone() };
            Ok((imf.map_or_else(|| Container::of_name(output), Ok)?, vec![job]))
        }
        (_, container) => {
            ensure!(
                !names_file,
                "with several inputs or --container, the output must be a folder, not {}",
                output.display()
            );
            let are_stills = inputs.len() > 1 && inputs.iter().all(|input| input.is_file() && source::is_still(input));
            ensure!(
                !are_stills || container.is_some(),
                "name a sequence by its folder, or by a pattern such as %06d.dpx"
            );
            let container = container.or(imf).unwrap_or(Container::Mov);
            let job = |input: &PathBuf| {
                let name = stem(input).with_context(|| format!("{} gives no name for its output", input.display()))?;
                Ok(Job { input: input.clone(), output: output.join(name).with_added_extension(container.extension()) })
            };
            let jobs = inputs.iter().map(job).collect::<Result<Vec<_>>>()?;
            if let Some(twice) = jobs.iter().map(|job| &job.output).duplicates().next() {
                bail!("two inputs would both go to {}", twice.display());
            }
            Ok((container, jobs))
        }
    }
}

/// A pattern goes by its folder's name.
fn stem(input: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(input).ok().filter(|_| input != "-")?;
    let is_pattern = !path.exists() && path.file_name()?.as_encoded_bytes().contains(&b'%');
    Some(
        if is_pattern {
            path.parent()?.file_name()
        } else if path.is_dir() {
            path.file_name()
        } else {
            path.file_stem()
        }?
        .into(),
    )
}
