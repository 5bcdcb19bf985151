//! The Rust spelling of OpenCL C's types.

use std::fmt::Write;

use super::names::Names;
use crate::binary::{DataType, Scalar, Shape};

/// A Rust type, and its alignment there.
#[derive(Clone)]
pub struct Twin {
    pub spelling: String,
    align: u32,
}

/// The structs that have been declared so far.
#[derive(Default)]
pub struct Twins<'a> {
    /// Their Rust source.
    pub declarations: String,
    known: Vec<(&'a DataType, Twin)>,
    names: Names,
}

impl<'a> Twins<'a> {
    /// The twin of `data`, if it can have one: a packed struct may not. A struct with no name of
    /// its own is called `place`.
    pub fn of(&mut self, data: &'a DataType, place: &str) -> Option<Twin> {
        let twin = |spelling, align| Some(Twin { spelling, align });
        match &data.shape {
            Shape::Vector(Scalar::F16, 1) => twin("::cruller::f16".into(), data.size),
            Shape::Vector(scalar, 1) => twin(format!("{scalar:?}").to_lowercase(), data.size),
            Shape::Vector(scalar, width @ (2 | 3 | 4 | 8 | 16)) => {
                let (first, rest) = scalar.name().split_at(1);
                let alias = format!("::cruller::vector::{}{rest}{width}", first.to_uppercase());
                twin(alias, scalar.size())
            }
            Shape::Vector(..) | Shape::Array(_, 0) => None,
            Shape::Array(element, length) => {
                let element = self.of(element, place)?;
                twin(format!("[{}; {length}]", element.spelling), element.align)
            }
            Shape::Struct(fields) => self.of_struct(data, fields, place),
            Shape::Opaque => twin(format!("[u8; {}]", data.size), 1),
            Shape::Image(_) => twin("::cruller::Image".into(), 1),
            Shape::Sampler => twin("::cruller::Sampler".into(), 1),
        }
    }

    fn of_struct(
        &mut self,
        data: &'a DataType,
        fields: &'a [(u32, DataType)],
        place: &str,
    ) -> Option<Twin> {
        // A parameter may state another alignment than a field of the same type has.
        let identity = |it: &'a DataType| (&it.name, it.size, &it.shape, &it.field_names);
        if let Some((_, twin)) = self.known.iter().find(|(it, _)| identity(it) == identity(data)) {
            return Some(twin.clone());
        }
        let name = if data.name.is_empty() { place } else { &data.name };
        let mut body = Body::default();
        for ((offset, field), field_name) in fields.iter().zip(&data.field_names) {
            let twin = self.of(field, &format!("{name}_{field_name}"))?;
            body.pad_to(*offset, twin.align)?;
            body.add(field_name, &format!("`{} {field_name}`", field.name), &twin, field.size);
        }
        body.pad_to(data.size, body.align)?;
        let (name, text) = (self.names.claim(name), body.text);
        let about = format!("The twin of the C struct `{}`.", data.name);
        _ = write!(
            self.declarations,
            "
::cruller::c_struct! {{
    #[doc = {about:?}]
    #[derive(Debug, PartialEq)]
    #[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic)]
    pub struct {name} {{
{text}    }}
}}

impl ::core::default::Default for {name} {{
    fn default() -> Self {{
        ::cruller::bytemuck::Zeroable::zeroed()
    }}
}}
"
        );
        let twin = Twin { spelling: name, align: body.align };
        self.known.push((data, twin.clone()));
        Some(twin)
    }
}

/// The fields of a struct so far.
#[derive(Default)]
struct Body {
    text: String,
    names: Names,
    end: u32,
    align: u32,
}

impl Body {
    fn add(&mut self, name: &str, about: &str, twin: &Twin, size: u32) {
        let name = self.names.claim(name);
        _ = writeln!(
            self.text,
            "        #[doc = {about:?}]\n        pub {name}: {},",
            twin.spelling
        );
        self.end = self.end.saturating_add(size);
        self.align = self.align.max(twin.align);
    }

    /// Fails if Rust could not put something with this alignment there.
    fn pad_to(&mut self, offset: u32, align: u32) -> Option<()> {
        let gap = offset.checked_sub(self.end).filter(|_| offset.is_multiple_of(align))?;
        if gap > 0 {
            let bytes = Twin { spelling: format!("[u8; {gap}]"), align: 1 };
            self.add(&format!("_padding_{}", self.end), "Unused.", &bytes, gap);
        }
        Some(())
    }
}
