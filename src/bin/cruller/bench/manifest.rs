//! The workload manifest: which kernels to time, on which grids and with which arguments.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use cruller::Image;
use serde::Deserialize;
use toml::{Table, Value};

use super::contents::{Element, Init};
use crate::{WrongCall, files, formats};

#[derive(Deserialize)]
struct Manifest {
    workload: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    /// The source file, if it is not named after the workload.
    source: Option<PathBuf>,
    kernel: String,
    #[serde(default)]
    options: String,
    /// The sizes by name, and `tolerance`, which only the comparison of dumps uses.
    #[serde(flatten)]
    tables: Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Size {
    global: Vec<usize>,
    local: Option<Vec<usize>>,
    args: Vec<Table>,
}

/// One workload at one size.
pub struct Workload {
    pub name: String,
    pub source: PathBuf,
    pub kernel: String,
    pub options: String,
    pub global: Vec<usize>,
    pub local: Option<Vec<usize>>,
    pub args: Vec<Arg>,
}

pub enum Arg {
    Scalar(Vec<u8>),
    Local(usize),
    Buffer(Buffer),
}

#[derive(Deserialize)]
pub struct Buffer {
    pub name: String,
    #[serde(rename = "buffer")]
    pub element: Element,
    pub len: usize,
    pub role: Role,
    /// Set if the buffer is passed as an image.
    pub image: Option<ImageEntry>,
    #[serde(flatten)]
    pub init: Init,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageEntry {
    order: String,
    #[serde(rename = "type")]
    channel: String,
    size: Vec<usize>,
}

impl ImageEntry {
    pub fn image(&self) -> Result<Image> {
        let order = formats::channel_order(&self.order)?;
        Ok(Image::new(order, formats::channel_type(&self.channel)?, &self.size[..]))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    In,
    Out,
    InOut,
}

/// Reads the workloads named in `only`, or all of them, at `size`.
pub fn load(path: &Path, size: &str, only: &[String]) -> Result<Vec<Workload>> {
    let manifest: Manifest = toml::from_str(&files::read_text(path)?)
        .with_context(|| format!("{} is not a workload manifest", path.display()))?;
    let mut entries = manifest.workload;
    if let Some(unknown) = only.iter().find(|&name| entries.iter().all(|e| e.name != *name)) {
        bail!(WrongCall(format!("`{unknown}` is not in the manifest")));
    }
    entries.retain(|entry| only.is_empty() || only.contains(&entry.name));
    let select = |entry: Entry| {
        let place = format!("{}: workload {}", path.display(), entry.name);
        entry.at(size, path).context(place)
    };
    entries.into_iter().map(select).collect()
}

impl Entry {
    fn at(mut self, size: &str, manifest: &Path) -> Result<Workload> {
        self.tables.remove("tolerance");
        let Some(table) = self.tables.remove(size) else {
            let sizes: Vec<_> = self.tables.keys().map(String::as_str).collect();
            bail!(WrongCall(format!("there is no size `{size}`; it has {}", sizes.join(", "))));
        };
        let Size { global, local, args } = table.try_into()?;
        let parse = |(position, table)| parse_arg(table).context(format!("argument {position}"));
        let source = self.source.unwrap_or_else(|| format!("{}.cl", self.name).into());
        Ok(Workload {
            source: manifest.with_file_name(source),
            name: self.name,
            kernel: self.kernel,
            options: self.options,
            global,
            local,
            args: args.into_iter().enumerate().map(parse).collect::<Result<_>>()?,
        })
    }
}

fn parse_arg(mut table: Table) -> Result<Arg> {
    if table.contains_key("buffer") {
        let buffer: Buffer = table.try_into()?;
        buffer.init.check()?;
        Ok(Arg::Buffer(buffer))
    } else if let Some(element) = table.remove("scalar") {
        scalar(element.try_into()?, table.get("value")).map(Arg::Scalar)
    } else if let Some(bytes) = table.remove("local") {
        Ok(Arg::Local(bytes.try_into()?))
    } else {
        bail!("it needs one of the keys `buffer`, `scalar` and `local`")
    }
}

fn scalar(element: Element, value: Option<&Value>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; element.size()];
    match value {
        Some(Value::Array(vector)) if vector.iter().all(|value| !value.is_array()) => {
            let parts = vector.iter().map(|value| scalar(element, Some(value)));
            bytes = parts.collect::<Result<Vec<_>>>()?.concat();
        }
        Some(&Value::Integer(value)) => {
            ensure!(element.holds(value), "{value} is out of its type's range");
            element.store_integer(value, &mut bytes);
        }
        Some(&Value::Float(value)) => {
            let whole = value.fract() == 0.0 && element.holds(value as i64);
            ensure!(element.is_float() || whole, "{value} is not an integer of its type");
            element.store_float(value, &mut bytes);
        }
        _ => bail!("a scalar needs a number as its `value`, or a list of them for a vector"),
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVERY_KEY: &str = r#"[[workload]]
        name = "w"
        source = "other.cl"
        kernel = "k"
        tolerance = { rel = 0.0 }
        small = { global = [4, 2], local = [2, 1], args = [
            { name = "a", buffer = "f32", len = 7, role = "out", init = "uniform", lo = -1, hi = 3.0 },
            { name = "b", buffer = "u8", len = 7, role = "in", init = "range", lo = 3, hi = 200 },
            { name = "c", buffer = "i32", len = 7, role = "inout", init = "iota", step = 5, jitter = 3 },
            { name = "d", buffer = "f64", len = 7, role = "in", init = "band", per = 7, width = 9, modulo = 10 },
            { name = "e", buffer = "u8", len = 8, role = "in", init = "zero", image = { order = "r", type = "unorm_int8", size = [4, 2] } },
            { local = 2 }, { scalar = "u32", value = [5, 6.0] },
        ] }"#;

    #[test]
    fn mutated_manifests_are_read_or_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        crate::mutate::fuzz(&[EVERY_KEY], move |bytes| {
            std::fs::write(&file, bytes).unwrap();
            let Ok(workloads) = load(file.path(), "small", &[]) else { return false };
            workloads.iter().flat_map(|workload| &workload.args).all(|arg| {
                let Arg::Buffer(buffer) = arg else { return true };
                buffer.init.fill(buffer.element, 0, &mut [0; 64]);
                buffer.image.as_ref().is_none_or(|entry| entry.image().is_ok())
            })
        });
    }
}
