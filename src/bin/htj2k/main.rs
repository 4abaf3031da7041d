//! The `htj2k` command, which has the plugin's elements built in. Each subcommand is a module.

mod advice;
mod bench;
mod decode;
mod encode;
mod launch;
mod link;
mod output;
mod record;
mod run;
mod runner;
mod source;
mod text;
mod totals;
mod verify;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Runs and times GStreamer pipelines with htj2kenc, the High-Throughput JPEG 2000 encoder.
#[derive(Parser)]
#[command(name = "htj2k", version)]
enum Command {
    Decode(decode::Arguments),
    Encode(encode::Arguments),
    Verify(verify::Arguments),
    Run(run::Arguments),
    Bench(bench::Arguments),
    Record(record::Arguments),
    Send(link::send::Arguments),
    Receive(link::receive::Arguments),
}

/// Starts GStreamer with the built-in elements. Further calls do nothing.
fn init() -> anyhow::Result<()> {
    gst::init()?;
    Ok(gsthtj2k::register()?)
}

fn execute(command: Command) -> anyhow::Result<()> {
    init()?;
    match command {
        Command::Decode(arguments) => decode::decode(&arguments),
        Command::Encode(arguments) => encode::encode(&arguments),
        Command::Verify(arguments) => verify::verify(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Bench(arguments) => bench::bench(&arguments),
        Command::Record(arguments) => record::record(&arguments),
        Command::Send(arguments) => link::send::send(&arguments),
        Command::Receive(arguments) => link::receive::receive(&arguments),
    }
}

fn print_error(error: &anyhow::Error) {
    // A failure to write to standard error cannot be reported.
    writeln!(std::io::stderr(), "htj2k: {}", text::printable(&format!("{error:#}"))).ok();
}

fn main() -> ExitCode {
    execute(Command::parse()).inspect_err(print_error).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
