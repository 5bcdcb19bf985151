//! Reads the lane IR's text form, so that tests can state a kernel directly.

use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::names::{self, find};
use super::{
    Access, Block, Break, Check, Collective, Def, Failure, Fault, If, Intent, Kernel, Location,
    Loop, LoopNotes, Region, RegionId, Space, Stmt, Suspect, Type, Value, ValueInfo, Values,
};
use crate::binary::block::{self, Slots};
use crate::binary::{Bounds, DataType, Param, ParamKind, Shape, Signature, SiteKind};

type Result<T> = std::result::Result<T, String>;

/// The kernel that prints as `text`, with a parameter for each region that has a slot. It is not validated.
pub fn parse(text: &str) -> Result<Kernel> {
    let code = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or(""))
        .collect::<Vec<&str>>()
        .join(" ");
    let spaced = "(){}[]"
        .chars()
        .fold(code.replace(',', " "), |code, mark| code.replace(mark, &format!(" {mark} ")));
    let mut parser = Parser {
        words: spaced.split_whitespace().rev().collect(),
        kernel: Kernel::new(Signature::default()),
        named: FxHashMap::default(),
    };
    parser.expect("kernel")?;
    parser.kernel.signature.name = parser.next()?.to_owned();
    if parser.accept("group") {
        parser.kernel.group = Some([parser.number()?, parser.number()?, parser.number()?]);
    }
    let flags = ["distinct", "aligned", "small", "waits"].map(|flag| parser.accept(flag));
    let facts = &mut parser.kernel.facts;
    [facts.distinct, facts.aligned, facts.small, parser.kernel.waits] = flags;
    while parser.accept("word") {
        let (offset, value) = parser.next()?.split_once('=').ok_or("a word has no value")?;
        parser.kernel.facts.words.insert(number(offset)?, number(value)?);
    }
    while parser.accept("bounds") {
        let offset = parser.number()?;
        let bounds = Bounds { lo: parser.number()?, hi: parser.number()?, zeros: parser.number()? };
        parser.kernel.facts.bounds.insert(offset, bounds);
    }
    while parser.accept("region") {
        parser.region()?;
    }
    parser.kernel.body = parser.block()?;
    Ok(parser.kernel)
}

struct Parser<'a> {
    /// What is left to read, last first.
    words: Vec<&'a str>,
    kernel: Kernel,
    named: FxHashMap<&'a str, Value>,
}

fn number<T: FromStr>(word: &str) -> Result<T> {
    word.trim_start_matches('@')
        .parse()
        .map_err(|_| format!("`{word}` is not a number that fits here"))
}

fn typed(word: &str) -> Result<(&str, Type)> {
    word.split_once(':')
        .and_then(|(name, ty)| Some((name, find(ty)?)))
        .ok_or(format!("`{word}` has no type"))
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Result<&'a str> {
        self.words.pop().ok_or("the text ends early".to_owned())
    }

    fn accept(&mut self, wanted: &str) -> bool {
        self.words.pop_if(|word| *word == wanted).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        self.accept(wanted)
            .then_some(())
            .ok_or_else(|| format!("expected `{wanted}` before {:?}", self.words.last()))
    }

    fn number<T: FromStr>(&mut self) -> Result<T> {
        number(self.next()?)
    }

    fn field<T: FromStr>(&mut self, key: &str) -> Result<T> {
        self.expect(key).and_then(|()| self.number())
    }

    fn option<T: FromStr>(&mut self, key: &str) -> Result<Option<T>> {
        self.accept(key).then(|| self.number()).transpose()
    }

    fn region(&mut self) -> Result<()> {
        let id: u16 = self.number()?;
        let space = find(self.next()?).ok_or("no such space")?;
        let (offset, align) = (self.field("offset")?, self.field("align")?);
        let (slot, size, writable) =
            (self.option("slot")?, self.option("size")?, self.accept("writable"));
        let mut region =
            Region { offset, slot, size, writable, ..Region::array("", space, 0, align) };
        if let Some(slot @ block::HEADER_BYTES..block::MAX_BYTES) = slot {
            let kind = match (space, writable) {
                (Space::Local, _) => ParamKind::Local,
                (_, true) => ParamKind::Buffer { written: true },
                (_, false) => ParamKind::ReadOnly,
            };
            let param = Param {
                name: String::new(),
                kind,
                data: DataType::new("void", 1, align, Shape::Opaque),
            };
            let signature = &mut self.kernel.signature;
            while Slots::of(signature).offsets.last().is_none_or(|&last| last < slot) {
                signature.params.push(param.clone());
            }
            region.param = Some(signature.params.len() as u32 - 1);
        }
        let id = usize::from(id);
        let unnamed = Region::array("", Space::Private, 0, 1);
        self.kernel.regions.resize(self.kernel.regions.len().max(id + 1), unnamed);
        self.kernel.regions[id] = region;
        Ok(())
    }

    fn add(&mut self, ty: Type, def: Def) -> Value {
        let info = ValueInfo { ty, def };
        let known =
            self.kernel.values.iter().position(|other| *other == info && info.def != Def::Result);
        self.kernel.values.extend(known.is_none().then_some(info));
        Value(known.unwrap_or(self.kernel.values.len() - 1) as u32)
    }

    fn value(&mut self) -> Result<Value> {
        let word = self.next()?;
        if word.starts_with('%') {
            return self.named.get(word).copied().ok_or(format!("`{word}` is not defined"));
        }
        let def = match typed(word)? {
            ("_", _) => Def::Unused,
            (text, Type::F32) => Def::Const(number::<f32>(text)?.to_bits().into()),
            (text, Type::F64) => Def::Const(number::<f64>(text)?.to_bits()),
            (text, ty) => Def::Const(number::<i64>(text)? as u64 & ty.mask()),
        };
        Ok(self.add(typed(word)?.1, def))
    }

    fn values(&mut self) -> Result<Values> {
        self.expect("(")?;
        std::iter::from_fn(|| (!self.accept(")")).then(|| self.value())).collect()
    }

    /// Reads `%name:type` up to and including `end`.
    fn definitions(&mut self, end: &str) -> Result<Values> {
        let mut defined = Values::new();
        while !self.accept(end) {
            let (name, ty) = typed(self.next()?)?;
            let value = self.add(ty, Def::Result);
            self.named.insert(name, value);
            defined.push(value);
        }
        Ok(defined)
    }

    fn block(&mut self) -> Result<Block> {
        self.expect("{")?;
        let mut block = Block::default();
        while !self.accept("}") {
            if self.accept("yield") {
                block.yields = self.values()?;
            } else {
                block.stmts.push(self.stmt()?);
            }
        }
        Ok(block)
    }

    fn stmt(&mut self) -> Result<Stmt> {
        let has_results = self.words.last().is_some_and(|word| word.starts_with('%'));
        let results = if has_results { self.definitions("=")? } else { Values::new() };
        let (name, location) = (self.next()?, Location::default());
        match name {
            "barrier" | "barrier.global" => {
                return Ok(Stmt::Barrier { global: name != "barrier", location });
            }
            "fence" => return Ok(Stmt::Fence),
            _ if let Some(kind) = find(name) => {
                return self.access(Access {
                    results,
                    ..Access::new(kind, RegionId::NOWHERE, Value::FALSE, 0)
                });
            }
            _ => {}
        }
        let operands = self.values()?;
        Ok(match (name, &operands[..], &results[..]) {
            ("if" | "if.cold", &[condition], _) => {
                let then = self.block()?;
                let otherwise = if self.accept("else") { self.block()? } else { Block::default() };
                Stmt::If(If { condition, then, otherwise, results, cold: name != "if" })
            }
            ("check", &[holds], &[token]) => {
                Stmt::Check(Check { holds, token, failure: self.failure()? })
            }
            ("loop", ..) => {
                self.expect("as").and_then(|()| self.expect("("))?;
                let (params, max_trips) = (self.definitions(")")?, self.option("trips")?);
                Stmt::Loop(Loop {
                    params,
                    initial: operands,
                    body: self.block()?,
                    results,
                    notes: LoopNotes { max_trips, unroll: false },
                })
            }
            ("break", ..) => Stmt::Break(Break {
                condition: self.expect("if").and_then(|()| self.value())?,
                values: operands,
            }),
            _ if let Some((size, kind)) =
                name.strip_prefix("sub_group.").and_then(|rest| rest.split_once('.'))
                && let (Ok(size), Some(kind)) = (size.parse(), names::sub_group(kind, '.')) =>
            {
                Stmt::SubGroup(super::SubGroup { kind, size, operands, results })
            }
            (_, &[operand], &[result])
                if let Some((kind, combine)) = names::collective(name, '.') =>
            {
                Stmt::Collective(Collective { kind, combine, operand, result, location })
            }
            (_, _, &[result]) if let Some(op) = find(name) => {
                self.kernel.values[result.index()].def = Def::Op(op, operands);
                Stmt::Let(result)
            }
            _ => return Err(format!("`{name}` is no statement with these operands and results")),
        })
    }

    fn access(&mut self, mut access: Access) -> Result<Stmt> {
        access.region = RegionId(self.number()?);
        self.expect("[")?;
        (access.index, access.scale, access.displacement) =
            (self.value()?, self.field("*")?, self.field("+")?);
        self.expect("]")?;
        (access.data, access.width, access.align) =
            (self.values()?, self.field("width")?, self.field("align")?);
        access.volatile = self.accept("volatile");
        let mut intents = [Intent::Speculative, Intent::Probe].into_iter();
        access.intent = intents.find(|it| self.accept(&names::word(it))).unwrap_or(Intent::Needed);
        if self.accept("where") {
            access.mask = self.value()?;
        }
        if self.accept("after") {
            access.tokens = self.values()?;
        }
        Ok(Stmt::Access(access))
    }

    fn triple(&mut self) -> Result<[Value; 3]> {
        self.values()?[..].try_into().map_err(|_| "expected three values".into())
    }

    fn failure(&mut self) -> Result<Failure> {
        self.expect("else")?;
        if let Some(plain) =
            [Failure::Stop, Failure::Skip].into_iter().find(|it| self.accept(&names::word(it)))
        {
            return Ok(plain);
        }
        let (site, scale, displacement): (u8, _, _) =
            (self.field("fault")?, self.field("*")?, self.field("+")?);
        while self.kernel.sites.len() <= site.into() {
            let location = Location { file: 0, line: self.kernel.sites.len() as u32 };
            let site = self.kernel.site(SiteKind::LoadOutOfBounds, location, RegionId::NOWHERE);
            std::sync::Arc::make_mut(&mut self.kernel.sites).push(site);
        }
        let (item, mut suspects) = (self.expect("item").and_then(|()| self.triple())?, Vec::new());
        while self.accept("suspect") {
            let [active, holds, index] = self.triple()?;
            suspects.push(Suspect {
                active,
                holds,
                index,
                offset: [self.number()?, self.number()?, self.number()?],
            });
        }
        let fault =
            Fault { site: site.into(), scale, displacement, item, suspects: suspects.into() };
        Ok(Failure::Fault(fault.into()))
    }
}
