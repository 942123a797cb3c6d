//! The `polyad` command.

fn main() -> std::process::ExitCode {
    polyad::cli::main(std::env::args_os()).into()
}
