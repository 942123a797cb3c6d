use anyhow::Result;
use serde_json::json;

use super::console::Console;
use super::print;

/// List what --device can name, and what `auto` picks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad devices
  polyad fit svo.tsv.gz --device 1")]
pub struct Args {}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let (devices, auto) = (polyad::devices(), polyad::Device::auto().info());
        console.result(
            || json!({ "devices": devices, "auto": auto.name }),
            || {
                let row = |(number, device): (usize, &polyad::DeviceInfo)| {
                    let software = if device.kind == polyad::DeviceKind::SoftwareGpu {
                        "a software adapter: "
                    } else {
                        ""
                    };
                    [number.to_string(), device.name.clone(), format!("{software}{}", device.details)]
                };
                let sizes = if auto.kind == polyad::DeviceKind::Gpu {
                    " for large jobs, and cpu for small ones"
                } else {
                    ""
                };
                format!(
                    "{}\nauto picks {}{sizes}",
                    print::table("><<", devices.iter().enumerate().map(row)),
                    auto.name
                )
            },
        )
    }
}
