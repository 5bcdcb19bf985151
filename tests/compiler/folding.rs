//! An operation gives the same bits whether or not a variant knows its operands.
//!
//! Known operands are integer arguments, which a specialised variant takes as constants. They then
//! meet our folding, LLVM's and that of NVIDIA's driver.

#[expect(dead_code)]
#[path = "../../src/compiler/lanes/ir/eval.rs"]
mod eval;
#[expect(dead_code)]
#[path = "../../src/compiler/lanes/ir/op.rs"]
mod op;

use cruller::{Compilation, Context, Listing, Program, Target};
use op::{Compare, Op, Type};

use crate::scalars::{self, DOUBLE, FLOAT, INT, LONG, Scalar, Words};

/// How many values each operand takes.
const VALUES: usize = 24;
/// The first values of a type are also known to a variant in every pair.
const PAIRED: usize = 4;

/// An operation on certain types, as an expression in `a`, `b` and `c`.
struct Form {
    op: Op,
    operands: Vec<Scalar>,
    result: Scalar,
    expression: &'static str,
}

/// The types of the operands and of the result.
type Signature = (Vec<Scalar>, Scalar);

/// Lists each operation with its expressions and their signatures. One that is missing here does not
/// compile.
macro_rules! operations {
    ($($op:ident $(($test:ident))?: $($expression:literal, $signatures:expr);+,)* @except $others:pat) => {{
        let _ = |op| match op {
            $(Op::$op $((Compare::$test))? => (),)*
            $others => (),
        };
        [$((Op::$op $((Compare::$test))?, vec![$(($expression, $signatures)),+]),)*]
    }};
}

fn forms(target: Target) -> Vec<Form> {
    let (signed, floats) = (&[INT, LONG][..], &[FLOAT, DOUBLE][..]);
    let (unsigned, both) = (&[INT.unsigned(), LONG.unsigned()][..], &[signed, floats].concat()[..]);
    let on = |count: usize, types: &[Scalar]| -> Vec<Signature> {
        types.iter().map(|&ty| (vec![ty; count], ty)).collect()
    };
    let only_if = |is_there: bool, signatures| if is_there { signatures } else { Vec::new() };
    let (on_cpu, on_gpu) = (|it| only_if(target.is_cpu(), it), |it| only_if(!target.is_cpu(), it));
    let test = |types: &[Scalar]| types.iter().map(|&ty| (vec![ty; 2], INT)).collect();
    let between = |sources: &[Scalar], results: &[Scalar]| -> Vec<Signature> {
        let pairs =
            sources.iter().flat_map(|&from| results.iter().map(move |&to| (vec![from], to)));
        pairs.filter(|(from, to)| from[0] != *to).collect()
    };
    let has_halves = matches!(target, Target::Nvidia | Target::X86V3 | Target::X86V4);
    let has_dots = target != Target::Gen9;
    let operations = operations! {
        Add: "a + b", on(2, both),
        Sub: "a - b", on(2, both),
        Mul: "a * b", on(2, both),
        MulHigh: "mul_hi(a, b)", on(2, signed),
        MulHighUnsigned: "mul_hi(a, b)", on(2, unsigned),
        Div: "a / b", on(2, both),
        DivUnsigned: "a / b", on(2, unsigned),
        Rem: "a % b", on(2, signed),
        RemUnsigned: "a % b", on(2, unsigned),
        Min: "min(a, b)", on(2, signed); "fmin(a, b)", on_gpu(on(2, floats)),
        Max: "max(a, b)", on(2, signed); "fmax(a, b)", on_gpu(on(2, floats)),
        MinOrSecond: "fmin(a, b)", on_cpu(on(2, floats)),
        MaxOrSecond: "fmax(a, b)", on_cpu(on(2, floats)),
        MinUnsigned: "min(a, b)", on(2, unsigned),
        MaxUnsigned: "max(a, b)", on(2, unsigned),
        Abs: "abs(a)", on(1, signed); "fabs(a)", on(1, floats),
        Neg: "-a", on(1, floats),
        And: "a & b", on(2, signed),
        Or: "a | b", on(2, signed),
        Xor: "a ^ b", on(2, signed),
        Not: "~a", on(1, signed),
        Shl: "a << b", on(2, signed),
        Shr: "a >> b", on(2, signed),
        ShrUnsigned: "a >> b", on(2, unsigned),
        RotateLeft: "rotate(a, b)", on(2, signed),
        LeadingZeros: "clz(a)", on(1, &[INT]),
        PopCount: "popcount(a)", on(1, &[INT]),
        DotSigned: "dot_4x8packed_ss_int(a, b)", only_if(has_dots, on(2, &[INT])),
        DotUnsigned: "dot_4x8packed_uu_uint(a, b)", only_if(has_dots, on(2, &[INT])),
        DotMixed: "dot_4x8packed_su_int(a, b)", only_if(has_dots, on(2, &[INT])),
        Fma: "fma(a, b, c)", on(3, floats),
        Sqrt: "sqrt(a)", on(1, floats),
        Rsqrt: "rsqrt(a)", on(1, &[FLOAT]),
        Floor: "floor(a)", on(1, floats),
        Ceil: "ceil(a)", on(1, floats),
        Trunc: "trunc(a)", on(1, floats),
        Round: "rint(a)", on(1, floats),
        NativeExp2: "native_exp2(a)", on_gpu(on(1, &[FLOAT])),
        NativeLog2: "native_log2(a)", on_gpu(on(1, &[FLOAT])),
        NativeSin: "native_sin(a)", on_gpu(on(1, &[FLOAT])),
        NativeCos: "native_cos(a)", on_gpu(on(1, &[FLOAT])),
        Cmp(Eq): "a == b", test(both),
        Cmp(Ne): "a != b", test(both),
        Cmp(Lt): "a < b", test(both),
        Cmp(Le): "a <= b", test(both),
        Cmp(Below): "a < b", test(unsigned),
        Cmp(BelowEq): "a <= b", test(unsigned),
        Select: "a ? b : c", both.iter().map(|&ty| (vec![INT, ty, ty], ty)).collect(),
        Convert: "a", between(both, both),
        ConvertUnsigned: "a", between(unsigned, floats); "a", between(floats, unsigned);
            "a", between(&unsigned[..1], unsigned),
        Bitcast: "as_float(a)", between(&[INT], &[FLOAT]); "as_int(a)", between(&[FLOAT], &[INT]);
            "as_double(a)", between(&[LONG], &[DOUBLE]); "as_long(a)", between(&[DOUBLE], &[LONG]),
        FromHalf: "vload_half(0, (half *)(ushort[]){a})", only_if(has_halves, between(&[INT], &[FLOAT])),
        // These have no operands, or are not in any source and never reach a device as they are.
        @except Op::Launch(_) | Op::LocalId(_) | Op::GroupId(_) | Op::GlobalId(_) | Op::Address
            | Op::RegionOf | Op::OffsetOf | Op::AnyLane | Op::Opaque(_) | Op::OpensRun | Op::ClosesRun
    };
    let mut forms = Vec::new();
    for (op, expressions) in operations {
        for (expression, signatures) in expressions {
            let form = |(operands, result)| Form { op, operands, result, expression };
            forms.extend(signatures.into_iter().map(form));
        }
    }
    let has_double = |form: &Form| form.result == DOUBLE || form.operands.contains(&DOUBLE);
    forms.retain(|form| target.has_double() || !has_double(form));
    forms
}

/// The edges of a type, and then random numbers.
fn values(ty: Scalar) -> Vec<u64> {
    let mut words: Vec<u64> = if ty.is_float() {
        let (infinity, tiny, most) = (f64::INFINITY, ty.ulp(0.0), ty.most());
        let zeros_first = [0.0, -0.0, f64::NAN, infinity, -infinity, 1.0, -1.0, 2.0, 0.5, -2.5];
        let edges = zeros_first.into_iter().chain([tiny, -most, 2f64.powi(31), 2f64.powi(63)]);
        let signalling = ty.encode(infinity) + 1;
        edges.map(|value| ty.encode(value)).chain([signalling]).collect()
    } else {
        let (top, width) = (1 << (ty.bits - 1), u64::from(ty.bits));
        let small = [2, 7, 255, width - 1, width, 7u64.wrapping_neg(), (1 << 24) + 1];
        [0, u64::MAX, top, 1, top - 1, u32::MAX.into()].into_iter().chain(small).collect()
    };
    let mut random = fastrand::Rng::with_seed(ty.bits.into());
    while words.len() < VALUES {
        let ordinary = ty.encode(200.0 * random.f64() - 50.0);
        words.push(if words.len().is_multiple_of(3) { random.u64(..) } else { ordinary });
    }
    words.iter().map(|word| word & ty.mask()).collect()
}

#[derive(Clone, Copy, Debug)]
enum Operand {
    /// The argument that holds this value of its type.
    Known(usize),
    /// What the item loaded for the operand in this position.
    Loaded(usize),
}

impl Form {
    /// Each way to know some of the operands, with each value; and a loaded one used throughout.
    fn statements(&self) -> Vec<Vec<Operand>> {
        let count = self.operands.len();
        let choices =
            (1..1 << count).flat_map(|known| (0..VALUES).map(move |value| (known, value)));
        let statement = |(known, value): (u32, usize)| {
            let operand = |position: usize| match known >> position & 1 {
                1 => Operand::Known(mixed(value, position)),
                _ => Operand::Loaded(position),
            };
            (0..count).map(operand).collect()
        };
        let mut statements: Vec<Vec<Operand>> = choices.map(statement).collect();
        if count == 2 {
            let pair = |at: usize| [at / PAIRED, at % PAIRED].map(Operand::Known).to_vec();
            statements.extend((0..PAIRED * PAIRED).map(pair));
            statements.push(vec![Operand::Loaded(0); 2]);
        }
        statements
    }

    /// The place of a value among the arguments, which hold those of each type that is used.
    fn argument(&self, position: usize, value: usize) -> usize {
        value + VALUES * usize::from(self.operands[position] != self.operands[0])
    }

    fn block(&self, words: impl Iterator<Item = String>, place: &str) -> String {
        let declare = |((ty, name), word): ((&Scalar, char), String)| {
            format!("{ty} {name} = {}; ", ty.assemble([word]))
        };
        let operands: String = self.operands.iter().zip('a'..).zip(words).map(declare).collect();
        format!("{{ {operands}{} }}", self.result.store(1, self.expression, place))
    }

    /// A kernel that loads all its operands.
    fn loading_kernel(&self, number: usize) -> String {
        let count = self.operands.len();
        let loads = (0..count).map(|position| format!("in[{count} * i + {position}]"));
        scalars::kernel(&format!("loading{number}"), "", &self.block(loads, "i"))
    }

    /// A kernel that has the [statements](Self::statements), each with a row of results.
    fn knowing_kernel(&self, number: usize) -> String {
        let block = |(row, statement): (usize, Vec<Operand>)| {
            let word = |(position, operand)| match operand {
                Operand::Known(value) => format!("known{}", self.argument(position, value)),
                Operand::Loaded(position) => format!("loaded{position}"),
            };
            self.block(
                statement.into_iter().enumerate().map(word),
                &format!("{} + i", row * VALUES),
            )
        };
        let load = |position| format!("ulong loaded{position} = in[{} + i];\n", position * VALUES);
        let loads = (0..self.operands.len()).map(load);
        let body: String =
            loads.chain(self.statements().into_iter().enumerate().map(block)).collect();
        let params: String = (0..2 * VALUES).map(|at| format!(", ulong known{at}")).collect();
        scalars::kernel(&format!("knowing{number}"), &params, &body)
    }

    /// What folding gives, unless the operation is one that variants leave to the device.
    fn folded(&self, operands: &[u64]) -> Option<u64> {
        let [ty, from] = [self.result, self.operands[0]].map(|ty| match (ty.is_float(), ty.bits) {
            (true, 32) => Type::F32,
            (true, _) => Type::F64,
            (false, 32) => Type::I32,
            (false, _) => Type::I64,
        });
        (!self.op.is_approximate(ty)).then(|| eval::evaluate(self.op, ty, from, operands).unwrap())
    }

    fn complaint(&self, ctx: &Context, programs: [&Program; 2], number: usize) -> Option<String> {
        let values: Vec<Vec<u64>> = self.operands.iter().map(|&ty| values(ty)).collect();
        let (count, statements) = (values.len(), self.statements());
        let loaded = |position: usize, item: usize| values[position][mixed(item, position)];
        let case = |at: usize| {
            let word = |(position, &operand): (usize, &Operand)| match operand {
                Operand::Known(value) => values[position][value],
                Operand::Loaded(position) => loaded(position, at % VALUES),
            };
            statements[at / VALUES].iter().enumerate().map(word).collect::<Vec<u64>>()
        };
        let outputs = statements.len() * VALUES;
        let cases: Vec<Vec<u64>> = (0..outputs).map(case).collect();
        let words = Words { items: outputs, input: &cases.concat(), outputs, more: &[] };
        let from_memory = scalars::run(ctx, programs[0], &format!("loading{number}"), words);

        let input: Vec<u64> =
            (0..count * VALUES).map(|at| loaded(at / VALUES, at % VALUES)).collect();
        let more = [&values[0][..], &values[count - 1]].concat();
        let words = Words { items: VALUES, input: &input, more: &more, outputs };
        let from_variant = scalars::run(ctx, programs[1], &format!("knowing{number}"), words);
        (0..outputs).find_map(|at| {
            let (expected, folded) = (from_memory[at], self.folded(&cases[at]));
            let results = [from_variant[at], folded.unwrap_or(expected)];
            results.iter().any(|&result| !self.result.same(result, expected)).then(|| {
                format!(
                    "{:?} on {} of {:#x?} is {expected:#x} from memory, {:#x} as {:?}, and folds to {folded:x?}",
                    self.op, self.operands[count - 1], cases[at], from_variant[at], statements[at / VALUES]
                )
            })
        })
    }
}

/// Goes through the values in another order for each position.
fn mixed(value: usize, position: usize) -> usize {
    (value * [1, 5, 7][position] + position) % VALUES
}

fn loading_kernels(forms: &[Form]) -> String {
    forms.iter().zip(0..).map(|(form, number)| form.loading_kernel(number)).collect()
}

fn check(device: &str, shapes: &[&str]) {
    let ctx = Context::open(device).unwrap();
    let forms = forms(ctx.info().target);
    let loading = scalars::build(&ctx, &loading_kernels(&forms), "generic,tile1x1");
    let source: String = forms.iter().zip(0..).map(|(form, at)| form.knowing_kernel(at)).collect();
    for shape in shapes {
        let knowing = scalars::build(&ctx, &source, &format!("specialised,tile1x1,{shape}"));
        let complaint =
            |(number, form): (usize, &Form)| form.complaint(&ctx, [&loading, &knowing], number);
        let all: Vec<String> = forms.iter().enumerate().filter_map(complaint).collect();
        assert!(all.is_empty(), "on {device} {shape}:\n{}", all.join("\n"));
    }
}

#[test]
fn each_expression_is_its_operation() {
    let letters = |text: &str| text.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
    for target in [Target::X86V3, Target::Nvidia] {
        let forms = forms(target);
        let compilation = Compilation::new(loading_kernels(&forms), target).unwrap().unchecked();
        // A kernel's own loads and stores cancel a bitcast.
        for (number, form) in forms.iter().enumerate().filter(|(_, it)| it.op != Op::Bitcast) {
            let listing = compilation.listing(&format!("loading{number}"), Listing::Lanes).unwrap();
            let name = letters(&format!("{:?}", form.op));
            assert!(listing.split(' ').any(|word| letters(word) == name), "{name} in {listing}");
        }
    }
}

/// Without a GPU, this is as near as a test can get to what NVIDIA's driver would fold.
#[test]
fn nvidia_is_shown_no_constant_that_it_folds_wrongly() {
    let ptx = |body: &str| {
        let source = format!("kernel void run(global float *x) {{ {body} }}");
        Compilation::new(source, Target::Nvidia).unwrap().listing("run", Listing::Assembly).unwrap()
    };
    let constant = ptx("float divisors[] = {3, 7}; x[0] /= divisors[1];");
    let counter = ptx("for (int k = 1; k < 10000; k++) x[0] += sqrt((float)k);");
    assert!(constant.contains("rcp.approx") && constant.contains("xor.b32"), "{constant}");
    assert!(counter.contains("sqrt.approx") && counter.contains("xor.b32"), "{counter}");
    let floored = ptx("x[0] = fmax(fmin(x[0], 1.0f), 0.0f);");
    let maximum = floored.lines().find(|line| line.contains("max.f32")).unwrap();
    assert!(!maximum.contains("0f0"), "{floored}");
    for body in [
        "global double *wide = (global double *)x; *wide = clamp(*wide, -0.0, 1.0);",
        "float2 v = vload2(0, x); v = v < 1 ? v : 1; vstore2(v > 0 ? v : 0, 0, x);",
    ] {
        assert!(ptx(body).contains("shr.u32"), "{}", ptx(body));
    }
    // A literal divisor, an operand from memory and a true saturation cost nothing.
    let plain = ptx("x[0] = clamp(rsqrt(x[1] / 7), 0.0f, 1.0f) + normalize(vload3(1, x)).x;");
    assert!(!["xor.b32", "rcp.", "div."].iter().any(|word| plain.contains(word)), "{plain}");
}

#[test]
fn on_the_cpu() {
    check("cpu", &["lanes8", "lanes1"]);
}

#[test]
fn on_gen9() {
    check("sim-gen9", &[""]);
}

#[test]
fn on_gen12() {
    check("sim-gen12", &[""]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia() {
    check("nvidia", &[""]);
}
