//! `htj2k run`: plays a gst-launch line.

use anyhow::Result;

use crate::{launch, runner};

/// Runs a gst-launch line, and shows what its encoders report.
///
/// Ctrl-C, SIGTERM and SIGHUP end the stream, so that files close whole.
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Arguments {
    #[command(flatten)]
    options: runner::Options,
    /// Accepted as by gst-launch-1.0; a signal always sends EOS
    #[arg(short, long)]
    eos_on_shutdown: bool,
    /// As for gst-launch-1.0
    #[arg(required = true, allow_negative_numbers = true)]
    pipeline: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    runner::run(&launch::parse(&arguments.pipeline)?, &arguments.options)
}
