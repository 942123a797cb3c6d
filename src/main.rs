//! The `polyad` command.

fn main() -> std::process::ExitCode {
    // Without a desktop session, Mesa's device picker prints an error that is none of ours.
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: this is the first thing that the process does, so it has no other thread.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    polyad::cli::main(std::env::args_os()).into()
}
