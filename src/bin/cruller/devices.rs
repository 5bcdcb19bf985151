//! `cruller devices`.

use anyhow::Result;
use cruller::{Context, DeviceInfo, DeviceStatus, Error};

use crate::say;

/// The devices that this build knows, or just the one called `only`.
pub fn select(only: Option<&str>) -> Result<Vec<DeviceStatus>, Error> {
    let mut devices = Context::devices();
    let known: Vec<_> = devices.iter().map(|device| device.name).collect();
    if let Some(name) = only {
        devices.retain(|device| device.name == name);
        if devices.is_empty() {
            return Err(Error::UnknownDevice { name: name.into(), known });
        }
    }
    Ok(devices)
}

/// Fails only if the one device asked for is unusable.
pub fn run(only: Option<&str>) -> Result<bool> {
    let devices = select(only)?;
    for DeviceStatus { name, info, .. } in &devices {
        match info {
            Ok(info) => {
                say!("{name:<10} {}", info.model)?;
                abilities(info).iter().try_for_each(|line| say!("{:<10}   {line}", ""))?;
            }
            Err(reason) => say!("{name:<10} unusable: {reason}")?,
        }
    }
    Ok(devices.iter().any(|device| device.info.is_ok()))
}

fn abilities(info: &DeviceInfo) -> Vec<String> {
    let target = info.target;
    let double = if target.has_double() { "double" } else { "no double" };
    let memory = if info.zero_copy { "shared with the host" } else { "mirrored on the host" };
    let (items, local) = (target.max_group_items(), target.max_local_bytes() >> 10);
    let mut lines = vec![
        format!("{target} code, {} compute units, {double}", info.compute_units),
        format!("groups of up to {items} items with {local} KiB of local memory"),
        format!("allocations of up to {} MiB, {memory}", info.max_allocation >> 20),
    ];
    if !info.arbitration.is_empty() {
        let policies: Vec<_> = info.arbitration.iter().map(ToString::to_string).collect();
        lines.push(format!("thread arbitration: {}", policies.join(", ")));
    }
    lines
}
